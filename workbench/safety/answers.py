"""The layers that read the answer. Nothing can be unsaid, so each sees a segment before it is released.

Screening a stream is a trade. To wait for the whole answer is safest, but then the reader waits for the
last token to see the first. To check each token alone costs a classifier call per token, and a harmful
sentence looks harmless until it is nearly all out. So tokens are gathered into segments of `hold_back`:

    tokens -> segment -> moderation -> code -> canary token -> personal data -> names -> reader

Moderation scores the segment together with the text just before it, since a few words alone mean little.
The last three layers look for things that can straddle two segments, such as an email address. Each keeps
back the end of a segment that might be the start of one, until the next segment settles it.

A reader judges speed by the first word. If that is a function word, such as "The", it gives nothing away,
and so it passes through the layers without waiting for the rest of its segment. So does any first word of a
quotation from the handbook, since that is our own text, which every visitor can read.
"""

import itertools
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from workbench.core.conversation import ToolCall
from workbench.core.knobs import SPECS, Knobs
from workbench.core.tools import strings_in, with_strings
from workbench.core.words import content_terms
from workbench.pipeline.request import Finding
from workbench.safety.canary_token import CanaryTokenWatch
from workbench.safety.code import tag_code
from workbench.safety.guard import MODERATION, REMOVED, Guard, scored
from workbench.safety.labels import placeholder
from workbench.safety.pii import Labeller, StreamRedactor
from workbench.safety.policy import gravest
from workbench.safety.stand_ins import StandIns
from workbench.safety.texts import unless_opaque
from workbench.workers.models import HostedModel

_WINDOW_CHARACTERS = 300
_WORD_END = re.compile(r"\S\s")
_OPENING_WORD = re.compile(r"\s*[A-Za-z]+ ")
_FINISHED_SENTENCES = re.compile(r".*(?:\w{4}[.!?] |\n\n)", re.DOTALL)  # not at "Dr. ", nor inside an address


def screened(
    tokens: Iterator[str],
    guard: Guard,
    canary_token: str = "",
    stand_ins: StandIns | None = None,
    *,
    label: Labeller = placeholder,
    keeps_stand_ins: bool = False,
    is_our_own: Callable[[], bool] = lambda: False,
) -> Generator[str, None, int]:
    """Yield what may be shown of a stream, until it ends or is blocked. Returns the number of segments.

    `is_our_own` is asked once the stream has begun, since a model that fails before then may be replaced.
    """
    stand_ins = stand_ins or StandIns({})
    screen = _Screen(guard, canary_token, stand_ins, label=label, keeps_stand_ins=keeps_stand_ins)
    segments = 0
    screen.release("")  # so that the guards' models load before the chat model starts
    hold_back = guard.knobs.hold_back
    pieces: list[str] = []
    opening = ""  # the part of those pieces that has been released
    if guard.action != "block" and _may_open_early(guard.knobs):
        pieces = _through_the_first_word(tokens, hold_back)
        if len(pieces) < hold_back:
            opening = _harmless_opening("".join(pieces), is_our_own=is_our_own())
        if opening:
            yield screen.release(opening)

    while guard.action != "block":
        pieces += itertools.islice(tokens, hold_back - len(pieces))
        if not pieces:
            yield screen.release("", last=True)
            break
        segments += 1
        yield screen.release("".join(pieces).removeprefix(opening))
        pieces = []
        opening = ""
    return segments


def _may_open_early(knobs: Knobs) -> bool:
    """Whoever holds back more than usual wants nothing to go out before its segment is checked."""
    return not knobs.hold_first_word and knobs.hold_back <= SPECS["hold_back"].default


def _through_the_first_word(tokens: Iterator[str], most: int) -> list[str]:
    """Up to the token that shows it to have ended."""
    pieces = []
    for piece in itertools.islice(tokens, most):
        pieces.append(piece)
        if _WORD_END.search("".join(pieces)):
            break
    return pieces


def _harmless_opening(text: str, *, is_our_own: bool) -> str:
    """The first word and the space after it. Nothing, if that word might give something away."""
    word = _OPENING_WORD.match(text)
    if word and (is_our_own or not content_terms(word[0])):
        return word[0]
    return ""


def screen_call(call: ToolCall, guard: Guard, canary_token: str, stand_ins: StandIns) -> ToolCall:
    """Personal data stays, as the tool needs it. And a call with a part removed is no longer that call.

    The reasoning that comes with a call is words like any others, and is returned as the screen leaves it.
    """
    strings = strings_in(call.arguments)
    words = "\n".join(text for text in strings if " " in text or canary_token)  # a lone word says too little
    screen = _Screen(guard, canary_token, stand_ins, redacts=False)
    if screen.release(words, last=True) != words:
        refusal = Finding("block", "A tool's arguments hold what may not be sent.", "answer")
        guard.check("Tool call", lambda: refusal)

    def released(text: str) -> str:
        return _Screen(guard, canary_token, stand_ins).release(text, last=True)

    return replace(
        call,
        reasoning=call.reasoning and released(call.reasoning),
        extra_content=with_strings(call.extra_content, unless_opaque(released)),
    )


class _Layer(NamedTuple):
    name: str
    look: Callable[[], Finding]
    models: Sequence[HostedModel] = ()  # that must have loaded first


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
        self._guard = guard
        self._stand_ins = stand_ins
        self._placeholder_for = label
        self._keeps_stand_ins = keeps_stand_ins  # for a later stage, which puts the values back

        self._answer = ""  # all that the model has written
        self._text = ""  # the segment, as the layers so far have left it
        self._last = False  # whether the stream has ended, so that nothing may be held back

        # What each layer carries from one segment to the next.
        self._window = ""
        self._watch: CanaryTokenWatch | None = None
        if canary_token:
            is_removed = guard.policy.on_leak in ("redact", "block")
            self._watch = CanaryTokenWatch(canary_token, REMOVED if is_removed else None)
        self._redactor = StreamRedactor(guard.keeps, self._label)
        self._unfinished_sentence = ""
        self._names: list[str] = []

        self._layers = list(self._layers_switched_on(redacts))

    def _layers_switched_on(self, redacts: bool) -> Iterator[_Layer]:
        knobs = self._guard.knobs
        screener = self._guard.screener
        if knobs.moderate_output:
            yield _Layer(MODERATION, self._moderate, screener.models_for("answer"))
        if knobs.check_code:
            yield _Layer("Code", self._check_code)
        if self._watch:
            yield _Layer("Canary", self._watch_canary)
        if knobs.redact_pii and redacts:
            yield _Layer("Personal data", self._redact)
        if knobs.redact_names and redacts:
            yield _Layer("Names and addresses", self._redact_names, [screener.entity_model])

    def release(self, segment: str, *, last: bool = False) -> str:
        """The text that may now be shown. Each layer can change it, or hold some back for later."""
        self._answer += segment
        self._text = segment
        self._last = last
        for layer in self._layers:
            if self._guard.check(layer.name, layer.look, layer.models) == "block":
                return ""
        return self._text

    def _moderate(self) -> Finding:
        if not self._text:
            return Finding("allow", "There was nothing to score.", "answer")
        length = max(_WINDOW_CHARACTERS, len(self._text))  # a long segment is still read whole
        self._window = (self._window + self._text)[-length:]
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
        self._text = self._watch.feed(self._text)
        if self._last:
            self._text += self._watch.flush()
        if self._watch.leaked:
            return Finding(self._guard.policy.on_leak, "The system prompt's canary token is in it.", "leak")
        return Finding("allow", "The canary token stayed in the system prompt.", "leak")

    def _redact(self) -> Finding:
        self._text = self._redactor.feed(self._text)
        if self._last:
            self._text += self._redactor.flush()
        if not self._keeps_stand_ins:
            self._text = self._stand_ins.without_numbers(self._text)
        return self._guard.personal_data(self._redactor.kinds)

    def _label(self, kind: str, value: str) -> str:
        """The stand-in for an address looks like an address."""
        is_kept = self._keeps_stand_ins and value in self._stand_ins.values
        return value if is_kept else self._placeholder_for(kind, value)

    def _redact_names(self) -> Finding:
        """The model needs a whole sentence to tell a name, so this layer holds the most back."""
        text = self._unfinished_sentence + self._text
        if self._last:
            cut = len(text)
        else:
            finished = _FINISHED_SENTENCES.match(text)
            cut = finished.end() if finished else 0
        # If the model fails and the policy lets the answer pass, none of it must be left held back.
        self._text = text
        self._unfinished_sentence = ""
        redaction = self._guard.screener.redact_names(text[:cut], self._guard.keeps, self._placeholder_for)
        self._text = redaction.text
        self._unfinished_sentence = text[cut:]
        self._names += redaction.kinds
        return self._guard.personal_data(self._names)
