"""The generate stage: hand the prompt to a model, pass on what it writes, and cope when it fails."""

import json
import random
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from cachetools import LRUCache

from workbench.core.conversation import digest_of, estimate_tokens
from workbench.core.errors import Disobeyed, InvalidInput, ModelUnavailable, Overloaded, Stalled, WorkerDied
from workbench.core.formatting import counted
from workbench.core.knobs import Knobs
from workbench.core.tools import CALL_MARKER, CHOICES, Tool
from workbench.core.trace import (
    BATCH_SIZES,
    TOKEN_GAPS,
    TOKENS_WRITTEN,
    AttemptFailed,
    Decision,
    Evidence,
    Series,
    Usage,
)
from workbench.engine.messages import Finished, Piece, Refusing, Sampling, Submit, TokenLogprob
from workbench.gateway.backends import Backends
from workbench.gateway.breaker import backoff_s
from workbench.gateway.routing import may_fall_back
from workbench.generation.assembly import Assemble
from workbench.generation.hierarchy import TEMPLATE_ECHOES
from workbench.generation.quoting import why_not_quote
from workbench.generation.thoughts import Thoughts
from workbench.generation.tool_grammar import tool_grammar
from workbench.pipeline.request import Cached, Output, PartialHit, Request
from workbench.pipeline.stage import Cancelled, Stage, Streaming, cancelled
from workbench.safety.stand_in_schemas import admitting
from workbench.workers.models import ChatModel, Models
from workbench.workers.remote import RemoteModel

_WHY_IT_ENDED = {
    "stop": "it had finished or met a stop string",
    "length": "it reached the longest answer allowed",
}
_LOOPED = "The model began to repeat itself, so it was stopped. Switch off Stop loops to let it go on."


class PrefixOwners:
    """A tenant and scope reuses only its own prefixes: a quick answer would reveal another's prompt."""

    def __init__(self) -> None:
        self._owners: LRUCache[tuple[str, str], str] = LRUCache(maxsize=100_000)
        self._lock = threading.Lock()

    def of(self, request: Request) -> str:
        with self._lock:
            return self._owners.setdefault((request.tenant, request.caller.scope), uuid.uuid4().hex)

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        """Under a new name, an owner finds none of its old blocks."""
        with self._lock:
            for key in [key for key in self._owners if belongs(*key)]:
                del self._owners[key]


class Generate(Stage):
    name = "generate"
    writes = ("output", "cached", "routing", "context", "passages", "grounding")

    def __init__(
        self, models: Models, backends: Backends, prefixes: PrefixOwners, assemble: Assemble
    ) -> None:
        self._models = models
        self._backends = backends
        self._prefixes = prefixes
        self._assemble = assemble
        self._rng = random.Random()

    def run(self, request: Request) -> Streaming:
        """Once a word has been passed on there is no second try: the reader would get two beginnings."""
        if not request.knobs.generate:
            raise InvalidInput("Generation is switched off, and nothing was cached.")
        while True:
            pieces: list[Piece] = []
            try:
                return (yield from self._attempt(request, pieces))
            except (ModelUnavailable, Overloaded) as error:
                begun = any(piece.text for piece in pieces)
                if isinstance(error, Stalled) and (begun or request.stop.is_set()):
                    return _keep_partial_answer(request, pieces, error)
                if begun:
                    raise
                self._recover(request, error)

    def _attempt(self, request: Request, pieces: list[Piece]) -> Streaming:
        submit, about_model = self._prepare(request)
        logprobs: list[TokenLogprob] = []
        request.output = Output(logprobs=logprobs, so_far=pieces)
        if (partial := request.cached.partial) and not _can_continue(partial, submit):
            request.cached = Cached()
            partial = None
            about_model = {"Stored beginning": "not used, as the prompt has changed", **about_model}
        if partial:
            written = len(partial.tokens)
            rest = replace(submit.sampling, max_tokens=submit.sampling.max_tokens - written)
            submit = replace(submit, prompt=[*submit.prompt, *partial.tokens], sampling=rest, written=written)
            pieces += map(Piece, partial.tokens, partial.pieces, [None] * written)
            yield from partial.pieces
        thoughts = Thoughts(request.context.template_end)
        unread = 0
        for output in self._backends.call(request.model, submit, request.stop, request.knobs):
            if isinstance(output, Finished):
                finished = output
            elif isinstance(output, Refusing):
                request.output = request.output._replace(refused=True)
            elif request.lifecycle.why_cancelled:
                unread += 1
            else:
                text = (
                    output.text if partial or not request.knobs.chat_template else thoughts.shown(output.text)
                )
                pieces.append(output if text == output.text else replace(output, text=text))
                logprobs += output.logprobs if text or not thoughts.tokens else ()
                yield text
        if held := thoughts.rest():
            pieces[-1] = replace(pieces[-1], text=held)
            yield held
        if thoughts.tokens:  # such an answer cannot be cut or continued at any token
            pieces[:] = [replace(piece, token=None) for piece in pieces]
            finished = replace(finished, reasoning_tokens=min(thoughts.tokens, finished.output_tokens))
        if unread:  # the model ran ahead of the screens, and a caller who has gone does not pay for that
            read = len(pieces) - submit.written
            finished = replace(
                finished,
                reason="cancelled",
                output_tokens=read,
                reasoning_tokens=min(read, finished.reasoning_tokens),
            )
        return _conclude(request, pieces, finished, about_model)

    def _recover(self, request: Request, error: ModelUnavailable | Overloaded) -> None:
        """Wait to retry, or move to the small model, or raise the error."""
        model = request.model
        knobs = request.knobs
        failures = 1 + sum(
            isinstance(e, AttemptFailed) and e.model == model for e in request.lifecycle.events
        )
        can_step_down = model == "large" and may_fall_back(knobs)
        # Asking a slow or crowded model again only adds to its load.
        hopeless = isinstance(error, Stalled | Overloaded | Disobeyed) or (
            isinstance(error, WorkerDied) and can_step_down
        )
        if failures <= knobs.retries and not hopeless:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "retry"))
            request.stop.wait(backoff_s(failures, self._rng))
        elif can_step_down:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "fall back"))
            why = "The large model failed, so the small one answered."
            request.routing = request.routing.lowered(why, model="small")
            self._assemble.refit(request)
        else:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "give up"))
            raise error
        if request.stop.is_set():
            raise Cancelled

    def _prepare(self, request: Request) -> tuple[Submit, Evidence]:
        knobs = request.knobs
        model = self._models.chat[request.model]
        tools = request.tooling.offered
        if values := request.redacted:
            tools = tuple(tool._replace(parameters=admitting(tool.parameters, values)) for tool in tools)
        if values and knobs.json_schema:
            knobs = knobs.replace(json_schema=json.dumps(admitting(json.loads(knobs.json_schema), values)))
        sampling = Sampling(
            request.max_tokens,
            knobs.temperature,
            knobs.top_p,
            knobs.seed,
            knobs.stop,
            knobs.ignore_eos,
            json_schema=knobs.json_schema,
            top_logprobs=request.options.top_logprobs,
            strict=request.options.strict_schema,
            given=frozenset(knobs.model_fields_set),
            frequency_penalty=knobs.frequency_penalty,
            presence_penalty=knobs.presence_penalty,
        )
        if isinstance(model, RemoteModel):
            request.grounding = request.grounding._replace(wording="")
            submit = Submit(
                [],
                sampling,
                messages=list(request.context.messages),
                headers=request.trace_context.headers,
                tools=_tools_for_a_server(tools, knobs),
                raw=request.options.raw,
            )
            about_server = {"Model": model.source, "Runs on": model.address}
            if "temperature" not in sampling.given:
                about_server["Temperature"] = "the server's own, since none was set"
            return submit, about_server

        if tools:
            grammar = tool_grammar(tools, knobs)
            penalty = request.tooling.penalty
            sampling = replace(sampling, grammar=grammar, discouraged=CALL_MARKER, discouragement=penalty)
        self.wait_for(model, request)
        small = self._models.chat["small"]
        speculation = knobs.speculation
        evidence = {"Model": model.source, "Runs on": str(model.ready().facts)}
        sampling, how = self._worded(request, sampling)
        evidence |= how
        evidence |= {"Adapter": request.routing.adapter.id} if request.routing.adapter else {}
        if (
            speculation == "draft"
            and isinstance(small, ChatModel)
            and model is not small
            and request.model != "vision"
        ):
            self.wait_for(small, request)  # so that its download shows, and does not stall the large model
        elif speculation == "draft":
            speculation = "off"
            evidence["Speculation"] = "none: there is no smaller local model to draft with"
        # A batch's line can always reuse its own blocks, or each live request would make it start again.
        alone = request.id if request.options.batch_line else None
        submit = Submit(
            list(request.context.tokens),
            sampling,
            tenant=request.tenant,
            priority=request.admission.priority,
            queue_timeout_s=knobs.queue_timeout_s,
            prefix_owner=self._prefixes.of(request) if knobs.prefix_reuse and not request.no_log else alone,
            speculation=speculation,
            draft_tokens=knobs.draft_tokens,
            tuning=request.routing.adapter,
            spare=request.is_spare_work,
            images=request.context.embeddings_in(request.context.messages),
        )
        return submit, evidence

    def _worded(self, request: Request, sampling: Sampling) -> tuple[Sampling, dict[str, str]]:
        """Hold the model to a quotation, or else leave it free and watch it for loops."""
        quotes = request.context.quotes
        request.grounding = request.grounding._replace(wording="quoted" if quotes else "small model")
        if quotes and (template := self._assemble.reader(request).template):
            choices = tuple(tuple(template.encode_as_text(quote)) for quote in quotes)
            how = f"quoted: each token had to continue one of {counted(len(quotes), 'extract')}"
            return replace(sampling, choices=choices), {"Wording": how}

        knobs = request.knobs
        has_a_set_form = knobs.json_schema or request.tooling.offered or knobs.ignore_eos
        # With no chat template the model continues a text, and that may well be a repeating pattern.
        if knobs.stop_loops and knobs.chat_template and not has_a_set_form:
            echoes = TEMPLATE_ECHOES if request.passages else ()
            sampling = replace(sampling, stop_loops=True, echoes=echoes)
        if not request.passages:
            return sampling, {}
        why = why_not_quote(request, self._models) or "the prompt is a task rather than a question"
        return sampling, {"Wording": f"the model's own, since {why}"}


def _can_continue(partial: PartialHit, submit: Submit) -> bool:
    """Whether the model would have begun this answer just so."""
    beginnings = [choice[: len(partial.tokens)] for choice in submit.sampling.choices]
    is_allowed = not beginnings or partial.tokens in beginnings
    return is_allowed and partial.read == digest_of(submit.prompt)


def _tools_for_a_server(tools: Sequence[Tool], knobs: Knobs) -> dict[str, Any]:
    choice = knobs.tool_choice
    named = choice if choice in CHOICES else {"type": "function", "function": {"name": choice}}
    one_call = {} if knobs.parallel_tool_calls else {"parallel_tool_calls": False}
    return {"tools": [tool.to_dict() for tool in tools], "tool_choice": named, **one_call} if tools else {}


def _conclude(request: Request, pieces: list[Piece], finished: Finished, about_model: Evidence) -> Decision:
    if finished.reason == "expired":
        raise Overloaded(f"The request waited {finished.queued_s:.0f} s in the queue, past its deadline.")

    usage = Usage(
        finished.prompt_tokens, finished.output_tokens, finished.cached_tokens, finished.reasoning_tokens
    )
    # An answer that another stage cut short is finished, but is not the model's whole answer to store.
    whole, reason = ((), "stop") if finished.reason == "cancelled" else (tuple(pieces), finished.reason)
    request.output = request.output._replace(pieces=whole, finish_reason=reason, usage=usage)
    fresh = pieces[len(request.cached.partial.tokens) if request.cached.partial else 0 :]
    kept = [piece.token == piece.draft for piece in pieces if piece.draft is not None]
    evidence: Evidence = {
        BATCH_SIZES: Series(tuple(piece.batch_size for piece in pieces if piece.batch_size)),
        TOKEN_GAPS: Series(tuple(round(1000 * (b.at - a.at)) for a, b in pairwise(fresh))),
        TOKENS_WRITTEN: finished.output_tokens,
        "Prefix reused": f"{finished.cached_tokens:,} of {finished.prompt_tokens:,} prompt tokens",
        **({"Speculation": f"{sum(kept)} of {len(kept)} draft tokens were accepted"} if kept else {}),
        **({"Times pre-empted": finished.preemptions} if finished.preemptions else {}),
        **({"Token counts": "estimated, as the server reported none"} if finished.estimated else {}),
        **({"Reasoning tokens": finished.reasoning_tokens} if finished.reasoning_tokens else {}),
        **({"The server does not take": ", ".join(finished.left_out)} if finished.left_out else {}),
        **about_model,
    }
    phases = {"queue": finished.queued_s, "prefill": finished.prefill_s, "decode": finished.decode_s}
    if finished.reason == "cancelled":
        return replace(cancelled(request), evidence=evidence, phases=phases)
    if finished.reason == "content_filter":
        return Decision(
            "filtered",
            "The server's own content filter stopped the answer.",
            evidence,
            "blocked",
            phases=phases,
        )
    if finished.cut_prompt:
        request.routing = request.routing.lowered(finished.cut_prompt)
        request.grounding = request.grounding.noting(finished.cut_prompt)
    elif finished.looped:
        request.grounding = request.grounding.noting(_LOOPED)
    elif finished.reasoning_tokens and not any(piece.text for piece in pieces):
        note = "The model spent all of max_tokens on thinking. Raise it."
        request.grounding = request.grounding.noting(note)
    why = "it began to repeat itself" if finished.looped else _WHY_IT_ENDED[finished.reason]
    return Decision(
        counted(finished.output_tokens, "token"),
        " ".join(request.routing.degraded) or f"The {request.model} model wrote until {why}.",
        evidence,
        outcome="degraded" if request.routing.degraded else "generated",
        phases=phases,
    )


def _keep_partial_answer(request: Request, pieces: list[Piece], stall: Stalled) -> Decision:
    read = len(request.context.tokens) or estimate_tokens(request.context.messages)
    usage = Usage(read, len(pieces)) if pieces else Usage()
    request.output = request.output._replace(finish_reason="timeout", usage=usage)
    if request.stop.is_set():
        raise Cancelled
    reason = f"{stall} The answer stops where it had got to."
    return Decision("timed out", reason, {TOKENS_WRITTEN: len(pieces)}, outcome="degraded")
