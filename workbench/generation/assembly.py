"""The assemble stage: turn messages and passages into the one run of tokens that the model reads.

A model has no notion of a message. A chat template writes the conversation out as one text, with special
tokens that mark who is speaking, and the tokenizer turns that into ids. Messages stay structured until
here, so no earlier stage can confuse who said what.

The prompt and the answer share one context window, so the prompt's room is the window less max_tokens.
What does not fit is dropped, summarised or refused, as the overflow knob says.
"""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workbench.core.chat_template import ChatTemplate
from workbench.core.conversation import SUMMARY_SOURCE_TOKENS, Message, estimate_tokens
from workbench.core.errors import ModelUnavailable, Overloaded, TooLong
from workbench.core.trace import Decision, Quote, Usage
from workbench.engine.messages import Finished, Piece, Sampling, Submit
from workbench.gateway.backends import Backends
from workbench.generation.compression import compressed
from workbench.generation.fitting import Fit, fit_to_window
from workbench.generation.hierarchy import fenced, ranked, unranked
from workbench.generation.quoting import why_not_quote
from workbench.generation.summary import SUMMARY_TOKENS, summary_prompt, with_summary
from workbench.generation.thoughts import Thoughts
from workbench.pipeline.request import Context, Grounding, Request
from workbench.pipeline.stage import Stage
from workbench.safety.canary_token import canary_token_of, planted
from workbench.safety.guard import Guard
from workbench.safety.redaction import labels_for, redact_passages
from workbench.safety.screener import Screener
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel

_NO_PASSAGE_FITS = "No source: no passage fitted the context window, so the model answered unaided."


@dataclass(frozen=True)
class _Reader:
    """How one model reads messages. Another server keeps its tokenizer, so there the count is a guess."""

    max_context: int
    render: Callable[[Sequence[Message]], str]
    encode: Callable[[str], list[int]] | None = None
    tool_tokens: int = 0
    template: ChatTemplate | None = None

    def tokens(self, messages: Sequence[Message]) -> list[int]:
        return self.encode(self.render(messages)) if self.encode else []

    def count(self, messages: Sequence[Message]) -> int:
        return len(self.tokens(messages)) if self.encode else estimate_tokens(messages) + self.tool_tokens


class Assemble(Stage):
    name = "assemble"
    writes = ("context", "passages", "grounding")

    def __init__(self, models: Models, backends: Backends, screener: Screener, secret: bytes) -> None:
        self._models = models
        self._backends = backends
        self._screener = screener
        self._secret = secret
        self._template_in = functools.cache(ChatTemplate)

    def run(self, request: Request) -> Decision:
        """The model reads the passages redacted. The citations stay as the caller's documents have them."""
        cited = request.passages
        if not (cited and request.knobs.screen_input):
            return self._assemble(request)
        guard = Guard.of(request, self._screener, self)
        prompt_has_placeholders = bool(request.placeholders)
        redacted = redact_passages(guard, cited, labels_for(request))
        screened = guard.decide(request, "A passage", "")
        if screened.outcome:
            return screened
        request.passages = redacted
        try:
            decision = self._assemble(request)
        finally:
            request.passages = cited[: len(request.passages)]
        # The cache sees only labels. It cannot tell whether another caller's [EMAIL] is the passage's too,
        # and a hit retrieves no passage whose values it could put back.
        if redacted != cited and (prompt_has_placeholders or request.redacted):
            request.context = request.context._replace(rests_on_hidden_values=True)
        if guard.action == "allow":
            return decision
        return replace(decision, evidence={**decision.evidence, **guard.layers})

    def _assemble(self, request: Request) -> Decision:
        request.context = Context()
        quotes = self._quotes(request)
        if quotes:  # the model need not be told which sentence to copy, and the prompt is the shorter for it
            request.passages = [replace(passage, key_sentence="") for passage in request.passages]
        whole_passages = request.passages
        is_compressed = bool(quotes) and request.knobs.compress_passages
        if is_compressed:
            request.passages = compressed(whole_passages, request.question)

        # Fit the window.
        knobs = request.knobs
        reader = self.reader(request)
        window = min(knobs.context_tokens, reader.max_context)
        max_tokens = request.max_tokens
        room = window - max_tokens
        fit = self._fit_or_refuse(request, reader, window)
        is_summarised = False
        if fit.dropped and knobs.overflow == "summarise":
            summarised = self._summarised(request, reader, room)
            is_summarised = summarised is not None
            fit = summarised or fit

        # Tell the reader what the model will not see.
        lost_turns = fit.dropped_turns + request.admission.dropped_turns
        lost_passages = len(request.passages) - len(fit.passages)
        if request.passages and not fit.passages:
            request.grounding = Grounding(_NO_PASSAGE_FITS)
        if lost_turns and not is_summarised:
            note = f"The model did not read {lost_turns} of the oldest turns, for lack of room."
            request.grounding = request.grounding.noting(note)

        # Apply the template.
        text = reader.render(fit.messages)
        has_template = reader.encode and knobs.chat_template
        request.passages = whole_passages[: len(fit.passages)]  # to be cited
        request.context = request.context._replace(
            messages=fit.messages,
            tokens=reader.tokens(fit.messages),
            quotes=quotes if fit.passages else (),
            template_end=text[-40:] if has_template else "",
        )

        tokens = reader.count(fit.messages)
        label = f"{tokens:,} tokens" if reader.encode else f"about {tokens:,} tokens"
        reason = _what_was_cut(lost_turns, lost_passages, window, is_summarised=is_summarised)
        budget = f"{tokens:,} prompt + {max_tokens:,} kept for the answer, of {window:,} tokens"
        shown = _for_the_trace(text, canary_token_of(request, self._secret))
        if is_compressed and fit.passages:
            reason += " The passages were cut to the sentences that bear on the question."
        return Decision(label, reason, {"Window": budget, "Final prompt": Quote(shown)})

    def _fit_or_refuse(self, request: Request, reader: _Reader, window: int) -> Fit:
        room = window - request.max_tokens
        fit = self._fit(request, reader, room)
        if request.knobs.overflow == "refuse" and fit.dropped:
            needed = self._fit(request, reader, sys.maxsize)  # no turn may go, so all of them count
        else:
            needed = fit
        tokens = reader.count(needed.messages)
        if tokens > room:
            remedy = ", or raise context_tokens" if window < reader.max_context else ""
            raise TooLong(
                f"The prompt is too long: its {tokens:,} tokens and an answer of {request.max_tokens:,} "
                f"exceed the context window of {window:,}. Shorten it, lower max_tokens{remedy}."
            )
        return fit

    def _quotes(self, request: Request) -> tuple[str, ...]:
        if not request.passages or why_not_quote(request, self._models):
            return ()
        return request.passages[0].extracts

    def refit(self, request: Request) -> None:
        """For a fallback model, whose template and tokenizer may differ.

        A summary and thoughts have been paid for, so they stay. If they cannot fit, they are not billed.
        """
        context = request.context
        reader = self.reader(request)
        is_paid = (context.summary_usage + context.reasoning_usage).total_tokens
        if is_paid and reader.count(context.messages) + request.max_tokens <= reader.max_context:
            request.context = context._replace(tokens=reader.tokens(context.messages))
        else:
            self.run(request)

    def reader(self, request: Request, *, with_tools: bool = True) -> _Reader:
        model = self._models.chat[request.model]
        tools = request.tooling.offered if with_tools else ()
        if isinstance(model, RemoteModel):
            notes = [Message("user", passage.text) for passage in request.passages]
            window = model.window_for(request.max_tokens + estimate_tokens([*request.messages, *notes]))
            tool_tokens = len(request.knobs.tools) // 4 if tools else 0  # about four characters per token
            return _Reader(window, _as_transcript, tool_tokens=tool_tokens)
        self.wait_for(model, request)
        ready = model.ready()
        template = self._template_in(ready.folder)
        render = functools.partial(template.render, tools=tools, marked_up=request.knobs.chat_template)
        return _Reader(ready.facts.max_context, render, functools.cache(template.encode), template=template)

    def ask_aside(self, request: Request, prompt: list[Message], sampling: Sampling) -> tuple[str, Usage]:
        """A call whose words the reader never sees. Coping with a failing model is left to generate."""
        submit = Submit(
            self.reader(request, with_tools=False).tokens(prompt),
            sampling,
            request.tenant,
            request.admission.priority,
            request.knobs.queue_timeout_s,
            messages=prompt,
            tuning=request.routing.adapter,
            spare=request.is_spare_work,
            headers=request.trace_context.headers,
            images=request.context.embeddings_in(prompt),
        )
        text = ""
        used = Usage()
        with contextlib.suppress(ModelUnavailable, Overloaded):
            for output in self._backends.call(request.model, submit, request.stop, request.knobs):
                if isinstance(output, Finished):
                    used = Usage(output.prompt_tokens, output.output_tokens)
                elif isinstance(output, Piece):
                    text += output.text
        thoughts = Thoughts(request.context.template_end)
        return thoughts.shown(text) + thoughts.rest(), used

    def _summarised(self, request: Request, reader: _Reader, room: int) -> Fit | None:
        """None if there is no room for a summary, or the model fails: the turns are then just dropped."""
        length = min(SUMMARY_TOKENS, room // 3)
        less = room - length - 12  # the words that introduce the summary take room too
        fit = self._fit(request, reader, less)
        if reader.count(fit.messages) > less:
            return None
        source_room = min(SUMMARY_SOURCE_TOKENS, reader.max_context) - length
        prompt = summary_prompt(fit.dropped, reader.count, source_room)
        summary, usage = self.ask_aside(request, prompt, Sampling(length))
        request.context = Context(summary_usage=usage)
        while summary and reader.count(with_summary(fit.messages, summary)) > room:
            summary = summary[:-16]
        return replace(fit, messages=with_summary(fit.messages, summary.strip())) if summary else None

    def _fit(self, request: Request, reader: _Reader, room: int) -> Fit:
        messages = list(request.messages)
        code = canary_token_of(request, self._secret)
        has_system_message = any(message.role == "system" for message in messages)
        if not has_system_message and (request.knobs.system_prompt or code):
            messages.insert(0, Message("system", request.knobs.system_prompt))
        if code:
            first = next(at for at, message in enumerate(messages) if message.role == "system")
            messages[first] = Message("system", planted(messages[first].content, code))
        if request.knobs.mark_tool_results:
            messages = fenced(messages)
        if request.knobs.hierarchy:
            return fit_to_window(ranked(messages), request.passages, reader.count, room)
        return fit_to_window(messages, request.passages, reader.count, room, unranked)


def _as_transcript(messages: Sequence[Message]) -> str:
    """Only to show. Another server applies a template of its own."""
    return "\n\n".join(f"{message.role}: {message.text}" for message in messages)


def _what_was_cut(turns: int, passages: int, window: int, *, is_summarised: bool) -> str:
    cuts = []
    if turns:
        verb = "Summarised" if is_summarised else "Dropped"
        cuts.append(f"{verb} {turns} of the oldest turns")
    if passages:
        cuts.append(f"Dropped {passages} of the passages")
    if not cuts:
        return f"Everything fits the window of {window:,} tokens."
    return f"{'. '.join(cuts)}, to fit {window:,} tokens."


def _for_the_trace(prompt: str, canary_token: str) -> str:
    """The secret is hidden, and an image's long run of placeholder tokens is replaced by their number."""
    if canary_token:
        prompt = prompt.replace(canary_token, "[CANARY]")
    return re.sub(r"(?:<image>){2,}", lambda run: f"[{run[0].count('<image>')} embeddings]", prompt)
