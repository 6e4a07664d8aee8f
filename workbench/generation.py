"""The generate stage: hand the prompt to a model, pass on what it writes, and cope when it fails."""

import random
import threading
import uuid
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from cachetools import LRUCache

from workbench.conversation import estimate_tokens
from workbench.engine.messages import Finished, Piece, Sampling, Submit
from workbench.errors import InvalidInput, ModelUnavailable, Overloaded, Stalled, WorkerDied
from workbench.gateway.backends import Backends
from workbench.gateway.breaker import backoff_s
from workbench.gateway.routing import may_fall_back
from workbench.stage import Cancelled, Request, Stage, Streaming, digest_of
from workbench.trace import (
    BATCH_SIZES,
    TOKEN_GAPS,
    TOKENS_WRITTEN,
    AttemptFailed,
    Decision,
    Evidence,
    Series,
    Usage,
)
from workbench.workers.models import ChatModel, Models
from workbench.workers.remote import RemoteModel

_WHY_IT_ENDED = {
    "stop": "it had finished or met a stop string",
    "length": "it reached the longest answer allowed",
}


class PrefixOwners:
    """A tenant and scope reuses only its own prefixes: a quick answer would reveal another's prompt."""

    def __init__(self) -> None:
        self._owners: LRUCache[tuple[str, str], str] = LRUCache(maxsize=100_000)
        self._lock = threading.Lock()

    def of(self, request: Request) -> str:
        with self._lock:
            return self._owners.setdefault((request.tenant, request.scope), uuid.uuid4().hex)

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        """Under a new name, an owner finds none of its old blocks."""
        with self._lock:
            for key in [key for key in self._owners if belongs(*key)]:
                del self._owners[key]


class Generate(Stage):
    name = "generate"

    def __init__(self, models: Models, backends: Backends, prefixes: PrefixOwners, assemble: Stage) -> None:
        self._models, self._backends, self._prefixes, self._assemble = models, backends, prefixes, assemble
        self._dice = random.Random()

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
        request.odds.clear()
        if request.beginning and request.beginning.read != digest_of(submit.prompt):
            request.beginning = None
            about_model = {"Stored beginning": "not used, as the prompt has changed", **about_model}
        if beginning := request.beginning:
            written = len(beginning.tokens)
            rest = replace(submit.sampling, max_tokens=submit.sampling.max_tokens - written)
            submit = replace(
                submit, prompt=[*submit.prompt, *beginning.tokens], sampling=rest, written=written
            )
            pieces += map(Piece, beginning.tokens, beginning.pieces, [None] * written)
            yield from beginning.pieces
        for output in self._backends.call(str(request.model), submit, request.stop, request.knobs):
            if isinstance(output, Finished):
                finished = output
            else:
                pieces.append(output)
                request.odds += output.odds
                yield output.text
        return _conclude(request, pieces, finished, about_model)

    def _recover(self, request: Request, error: ModelUnavailable | Overloaded) -> None:
        """Wait to retry, or move to the small model, or raise the error."""
        model, knobs = str(request.model), request.knobs
        failures = 1 + sum(isinstance(e, AttemptFailed) and e.model == model for e in request.events)
        can_step_down = model == "large" and may_fall_back(knobs)
        # Asking a slow or crowded model again only adds to its load.
        hopeless = isinstance(error, Stalled | Overloaded) or (
            isinstance(error, WorkerDied) and can_step_down
        )
        if failures <= knobs.retries and not hopeless:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "retry"))
            request.stop.wait(backoff_s(failures, self._dice))
        elif can_step_down:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "fall back"))
            request.model = "small"
            request.degraded.append("The large model failed, so the small one answered.")
            self._assemble.run(request)  # its template and tokenizer may differ
        else:
            request.emit(AttemptFailed(request.elapsed(), model, str(error), "give up"))
            raise error
        if request.stop.is_set():
            raise Cancelled

    def _prepare(self, request: Request) -> tuple[Submit, Evidence]:
        knobs, model = request.knobs, self._models.chat[str(request.model)]
        sampling = Sampling(
            request.max_tokens or knobs.max_tokens,
            knobs.temperature,
            knobs.top_p,
            knobs.seed,
            knobs.stop,
            json_schema=knobs.json_schema,
            top_logprobs=request.top_logprobs,
        )
        if isinstance(model, RemoteModel):
            submit = Submit([], sampling, messages=request.prompt_messages)
            return submit, {"Model": model.source, "Runs on": model.address}

        self.wait_for(model, request)
        small, speculation = self._models.chat["small"], knobs.speculation
        evidence = {"Model": model.source, "Runs on": str(model.ready().facts)}
        evidence |= {"Adapter": request.tuning.id} if request.tuning else {}
        if speculation == "draft" and isinstance(small, ChatModel) and model is not small:
            self.wait_for(small, request)  # so that its download shows, and does not stall the large model
        elif speculation == "draft":
            speculation = "off"
            evidence["Speculation"] = "none: there is no smaller local model to draft with"
        # A batch's line can always reuse its own blocks, or each live request would make it start again.
        alone = request.id if request.batch_line else None
        submit = Submit(
            request.prompt_tokens,
            sampling,
            tenant=request.tenant,
            priority=request.priority,
            queue_timeout_s=knobs.queue_timeout_s,
            prefix_owner=self._prefixes.of(request) if knobs.prefix_reuse and not request.no_log else alone,
            speculation=speculation,
            guesses=knobs.guesses,
            tuning=request.tuning,
            spare=bool(request.batch_line),
        )
        return submit, evidence


def _conclude(request: Request, pieces: list[Piece], finished: Finished, about_model: Evidence) -> Decision:
    if finished.reason == "expired":
        raise Overloaded(f"The request waited {finished.queued_s:.0f} s in the queue, past its deadline.")

    request.usage = Usage(finished.prompt_tokens, finished.output_tokens, finished.cached_tokens)
    request.finish_reason, request.generated = finished.reason, tuple(pieces)
    fresh = pieces[len(request.beginning.tokens) if request.beginning else 0 :]
    kept = [piece.token == piece.guess for piece in pieces if piece.guess is not None]
    evidence: Evidence = {
        BATCH_SIZES: Series(tuple(piece.batch_size for piece in pieces if piece.batch_size)),
        TOKEN_GAPS: Series(tuple(round(1000 * (b.at - a.at)) for a, b in pairwise(fresh))),
        TOKENS_WRITTEN: finished.output_tokens,
        "Prefix reused": f"{finished.cached_tokens:,} of {finished.prompt_tokens:,} prompt tokens",
        **({"Speculation": f"{sum(kept)} of {len(kept)} checked guesses were right"} if kept else {}),
        **({"Times pre-empted": finished.preemptions} if finished.preemptions else {}),
        **({"Token counts": "estimated, as the server reported none"} if finished.estimated else {}),
        **about_model,
    }
    phases = {"queue": finished.queued_s, "prefill": finished.prefill_s, "decode": finished.decode_s}
    if finished.reason == "cancelled":
        why = request.why_cancelled or f"The {request.model} model was told to stop."
        return Decision("cancelled", why, evidence, outcome="cancelled", phases=phases)
    return Decision(
        f"{finished.output_tokens:,} tokens",
        " ".join(request.degraded)
        or f"The {request.model} model wrote until {_WHY_IT_ENDED[finished.reason]}.",
        evidence,
        outcome="degraded" if request.degraded else "generated",
        phases=phases,
    )


def _keep_partial_answer(request: Request, pieces: list[Piece], stall: Stalled) -> Decision:
    if pieces:
        request.usage = Usage(
            len(request.prompt_tokens) or estimate_tokens(request.prompt_messages), len(pieces)
        )
    if request.stop.is_set():
        raise Cancelled
    request.finish_reason = "timeout"
    reason = f"{stall} The answer stops where it had got to."
    return Decision("timed out", reason, {TOKENS_WRITTEN: len(pieces)}, outcome="degraded")
