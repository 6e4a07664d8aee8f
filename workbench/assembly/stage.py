"""The assemble stage. Messages stay structured until here, so no earlier stage can confuse who said what."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workbench.assembly.fitting import Fit, fit_to_window
from workbench.assembly.hierarchy import ranked, unranked
from workbench.assembly.summary import SUMMARY_TOKENS, summary_prompt, with_summary
from workbench.chat_template import ChatTemplate
from workbench.conversation import SUMMARY_SOURCE_TOKENS, Message, estimate_tokens
from workbench.engine.messages import Finished, Sampling, Submit
from workbench.errors import ModelUnavailable, Overloaded, TooLong
from workbench.gateway.backends import Backends
from workbench.safety.canary import planted
from workbench.stage import Request, Stage
from workbench.trace import Decision, Quote, Usage
from workbench.workers.models import Models
from workbench.workers.remote import RemoteModel


@dataclass(frozen=True)
class _Reader:
    """How one model reads messages. Another server keeps its tokenizer, so there the count is a guess."""

    max_context: int
    render: Callable[[Sequence[Message]], str]
    encode: Callable[[str], list[int]] | None = None

    def tokens(self, messages: Sequence[Message]) -> list[int]:
        return self.encode(self.render(messages)) if self.encode else []

    def count(self, messages: Sequence[Message]) -> int:
        return len(self.tokens(messages)) if self.encode else estimate_tokens(messages)


class Assemble(Stage):
    name = "assemble"

    def __init__(self, models: Models, backends: Backends) -> None:
        self._models, self._backends = models, backends
        self._template_in = functools.cache(ChatTemplate)

    def run(self, request: Request) -> Decision:
        knobs, reader = request.knobs, self.reader(request)
        window, max_tokens = (
            min(knobs.context_tokens, reader.max_context),
            request.max_tokens or knobs.max_tokens,
        )
        room = window - max_tokens
        fit, verb = _fit(request, reader, room), "Dropped"
        tokens = reader.count(
            (
                _fit(request, reader, sys.maxsize) if knobs.overflow == "refuse" and fit.dropped else fit
            ).messages
        )
        if tokens > room:
            remedy = ", or raise context_tokens" if window < reader.max_context else ""
            raise TooLong(
                f"The prompt is too long: its {tokens:,} tokens and an answer of {max_tokens:,} "
                f"exceed the context window of {window:,}. Shorten it, lower max_tokens{remedy}."
            )
        if (
            fit.dropped
            and knobs.overflow == "summarise"
            and (summed := self._summarised(request, reader, room))
        ):
            fit, verb = summed, "Summarised"

        cuts = [f"{verb} {fit.dropped_turns} of the oldest turns"] if fit.dropped else []
        cuts += (
            [f"Dropped {lost} of the passages"] if (lost := len(request.passages) - len(fit.passages)) else []
        )
        reason = (
            f"{'. '.join(cuts)}, to fit {window:,} tokens."
            if cuts
            else f"Everything fits the window of {window:,} tokens."
        )
        if request.passages and not fit.passages:
            request.note = "No source: no passage fitted the context window, so the model answered unaided."
        request.prompt_messages, request.passages = fit.messages, fit.passages
        request.prompt_tokens, tokens = reader.tokens(fit.messages), reader.count(fit.messages)
        budget = f"{tokens:,} prompt + {max_tokens:,} kept for the answer, of {window:,} tokens"
        shown = reader.render(fit.messages)
        shown = shown.replace(request.canary, "[CANARY]") if request.canary else shown
        label = f"{'' if reader.encode else 'about '}{tokens:,} tokens"
        return Decision(label, reason, {"Window": budget, "Final prompt": Quote(shown)})

    def reader(self, request: Request) -> _Reader:
        model = self._models.chat[str(request.model)]
        if isinstance(model, RemoteModel):
            return _Reader(model.max_context, lambda ms: "\n\n".join(f"{m.role}: {m.content}" for m in ms))
        self.wait_for(model, request)
        ready = model.ready()
        template = self._template_in(ready.folder)
        render = functools.partial(template.render, marked_up=request.knobs.chat_template)
        return _Reader(ready.facts.max_context, render, functools.cache(template.encode))

    def ask_aside(self, request: Request, prompt: list[Message], sampling: Sampling) -> tuple[str, Usage]:
        """A call whose words the reader never sees. Coping with a failing model is left to generate."""
        submit = Submit(
            self.reader(request).tokens(prompt),
            sampling,
            request.tenant,
            request.priority,
            request.knobs.queue_timeout_s,
            messages=prompt,
            tuning=request.tuning,
            spare=bool(request.batch_line),
        )
        text, used = "", Usage()
        with contextlib.suppress(ModelUnavailable, Overloaded):
            for output in self._backends.call(str(request.model), submit, request.stop, request.knobs):
                if isinstance(output, Finished):
                    used = Usage(output.prompt_tokens, output.output_tokens)
                else:
                    text += output.text
        return text, used

    def _summarised(self, request: Request, reader: _Reader, room: int) -> Fit | None:
        """None if there is no room for a summary, or the model fails: the turns are then just dropped."""
        length = min(SUMMARY_TOKENS, room // 3)
        less = room - length - 12  # the words that introduce the summary take room too
        fit = _fit(request, reader, less)
        if reader.count(fit.messages) > less:
            return None
        prompt = summary_prompt(
            fit.dropped, reader.count, min(SUMMARY_SOURCE_TOKENS, reader.max_context) - length
        )
        summary, request.summary_usage = self.ask_aside(request, prompt, Sampling(length))
        while summary and reader.count(with_summary(fit.messages, summary)) > room:
            summary = summary[:-16]
        return replace(fit, messages=with_summary(fit.messages, summary.strip())) if summary else None


def _fit(request: Request, reader: _Reader, room: int) -> Fit:
    messages = list(request.messages)
    if not any(message.role == "system" for message in messages) and (
        request.knobs.system_prompt or request.canary
    ):
        messages.insert(0, Message("system", request.knobs.system_prompt))
    if request.canary:
        first = next(at for at, message in enumerate(messages) if message.role == "system")
        messages[first] = Message("system", planted(messages[first].content, request.canary))
    if request.knobs.hierarchy:
        return fit_to_window(ranked(messages), request.passages, reader.count, room)
    return fit_to_window(messages, request.passages, reader.count, room, unranked)
