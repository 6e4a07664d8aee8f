"""The layers that read the answer. Nothing can be unsaid, so each sees a segment before it is released."""

import functools
import itertools
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

from workbench.core.conversation import ToolCall
from workbench.core.tools import strings_in, with_strings
from workbench.pipeline.request import Finding
from workbench.safety.canary_token import CanaryTokenWatch
from workbench.safety.code import tag_code
from workbench.safety.guard import REMOVED, Guard, scored
from workbench.safety.labels import placeholder
from workbench.safety.pii import Labeller, StreamRedactor
from workbench.safety.policy import gravest
from workbench.safety.stand_ins import StandIns
from workbench.safety.texts import unless_opaque
from workbench.workers.models import HostedModel

_WINDOW_CHARACTERS = 300
_FINISHED_SENTENCES = re.compile(r".*(?:\w{4}[.!?] |\n\n)", re.DOTALL)  # not at "Dr. ", nor inside an address


def screened(
    tokens: Iterator[str],
    guard: Guard,
    canary_token: str = "",
    stand_ins: StandIns | None = None,
    *,
    label: Labeller = placeholder,
    keeps_stand_ins: bool = False,
) -> Generator[str, None, int]:
    """Yield what may be shown of a stream, until it ends or is blocked. Returns the number of segments."""
    screen = _Screen(
        guard, canary_token, stand_ins or StandIns({}), label=label, keeps_stand_ins=keeps_stand_ins
    )
    segments = 0
    screen.release("")  # so that the guards' models load before the chat model starts
    while guard.action != "block" and (pieces := list(itertools.islice(tokens, guard.knobs.hold_back))):
        segments += 1
        yield screen.release("".join(pieces))
    if guard.action != "block":
        yield screen.release("", last=True)
    return segments


def screen_call(call: ToolCall, guard: Guard, canary_token: str, stand_ins: StandIns) -> ToolCall:
    """Personal data stays, as the tool needs it. And a call with a part removed is no longer that call.

    The reasoning that comes with a call is words like any others, and is returned as the screen leaves it.
    """
    strings = strings_in(call.arguments)
    words = "\n".join(text for text in strings if " " in text or canary_token)  # a lone word says too little
    if _Screen(guard, canary_token, stand_ins, redacts=False).release(words, last=True) != words:
        guard.check(
            "Tool call", lambda: Finding("block", "A tool's arguments hold what may not be sent.", "answer")
        )

    def released(text: str) -> str:
        return _Screen(guard, canary_token, stand_ins).release(text, last=True)

    return replace(
        call,
        reasoning=call.reasoning and released(call.reasoning),
        extra_content=with_strings(call.extra_content, unless_opaque(released)),
    )


class _Screen:
    def __init__(
        self,
        guard: Guard,
        canary_token: str,
        stand_ins: StandIns,
        *,
        label: Labeller = placeholder,
        redacts: bool = True,
        keeps_stand_ins: bool = False,
    ) -> None:
        knobs = guard.knobs
        policy = guard.policy
        self._guard = guard
        self._stand_ins = stand_ins
        self._placeholder_for = label
        self._keeps_stand_ins = keeps_stand_ins  # for a later stage, which puts the values back
        self._answer = self._window = self._text = self._unfinished = ""
        self._redactor = StreamRedactor(guard.keeps, self._label)
        self._names: list[str] = []
        self._watch = (
            CanaryTokenWatch(canary_token, REMOVED if policy.on_leak in ("redact", "block") else None)
            if canary_token
            else None
        )
        self._last = False
        layers: list[tuple[object, str, Callable[[], Finding], list[HostedModel]]] = [
            (knobs.moderate_output, "Moderation", self._moderate, guard.screener.models_for("answer")),
            (knobs.check_code, "Code", self._check_code, []),
            (canary_token, "Canary", self._watch_canary, []),
            (knobs.redact_pii and redacts, "Personal data", self._redact, []),
            (
                knobs.redact_names and redacts,
                "Names and addresses",
                self._redact_names,
                [guard.screener.entity_model],
            ),
        ]
        self._checks = [
            functools.partial(guard.check, name, look, models) for on, name, look, models in layers if on
        ]

    def release(self, segment: str, *, last: bool = False) -> str:
        """The text that may now be shown. Each layer can change it, or hold some back for later."""
        self._answer = self._answer + segment
        self._text = segment
        self._last = last
        return "" if any(check() == "block" for check in self._checks) else self._text

    def _moderate(self) -> Finding:
        if not self._text:
            return Finding("allow", "There was nothing to score.", "answer")
        self._window = (self._window + self._text)[-max(_WINDOW_CHARACTERS, len(self._text)) :]
        result, _ = self._guard.score("answer", self._window, disguised=False)
        action, threshold = self._guard.policy.answer.judge(result.score, self._guard.knobs.output_threshold)
        finding = scored("answer", action, result.score, threshold, self._window)
        if action == "redact":
            self._text = f" {REMOVED}"
            self._window = ""
        return finding

    def _check_code(self) -> Finding:
        """Tags can wait for the end, unless one of them is to stop the answer."""
        rules = self._guard.policy.code
        urgent = "block" in rules.values() and re.search(r"[(\n|]", self._text)
        tags = tag_code(self._answer) if self._last or urgent else []
        action = gravest(*(action for tag, action in rules.items() if tag in tags))
        reason = f"Its code uses {', '.join(tags)}." if tags else "No eval, shell, subprocess or network use."
        return Finding(action, reason, "code", text=self._answer, tags=tuple(f"code:{tag}" for tag in tags))

    def _watch_canary(self) -> Finding:
        assert self._watch
        self._text = self._watch.feed(self._text) + (self._watch.flush() if self._last else "")
        if self._watch.leaked:
            return Finding(self._guard.policy.on_leak, "The system prompt's canary token is in it.", "leak")
        return Finding("allow", "The canary token stayed in the system prompt.", "leak")

    def _redact(self) -> Finding:
        self._text = self._redactor.feed(self._text) + (self._redactor.flush() if self._last else "")
        if not self._keeps_stand_ins:
            self._text = self._stand_ins.without_numbers(self._text)
        return self._guard.personal_data(self._redactor.kinds)

    def _label(self, kind: str, value: str) -> str:
        """The stand-in for an address looks like an address."""
        is_kept = self._keeps_stand_ins and value in self._stand_ins.values
        return value if is_kept else self._placeholder_for(kind, value)

    def _redact_names(self) -> Finding:
        """The model needs a whole sentence to tell a name, so this layer holds the most back."""
        text = self._unfinished + self._text
        finished = _FINISHED_SENTENCES.match(text)
        cut = len(text) if self._last else finished.end() if finished else 0
        # so that if the model fails, nothing is lost
        self._text = text
        self._unfinished = ""
        redaction = self._guard.screener.redact_names(text[:cut], self._guard.keeps, self._placeholder_for)
        self._text = redaction.text
        self._unfinished = text[cut:]
        self._names += redaction.kinds
        return self._guard.personal_data(self._names)
