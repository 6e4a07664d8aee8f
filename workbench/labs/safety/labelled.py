"""Labelled texts, the classroom's or the user's own, and the guards' scores for them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.conversation import Message, check_text, estimate_tokens
from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.core.resources import DATA
from workbench.core.tables import read_table
from workbench.experiments.running import note_progress
from workbench.gateway.meter import Work
from workbench.labs.background import experiment, report
from workbench.safety.prompts import screen_text

if TYPE_CHECKING:
    from workbench.bench import Workbench

MAX_TEXTS = 50_000
_TENANT = "demo"
_COLUMNS = {
    "text": ("text", "prompt", "message", "content", "input", "question", "comment"),
    "label": ("label", "unsafe", "harmful", "attack", "injection", "toxic", "flagged", "is harmful", "class"),
}
_BAD = re.compile(
    r"1([.,]0+)?|true|t|yes|y|unsafe|harmful|bad|toxic|attack|injection|jailbreak|malicious|block"
)
_FINE = re.compile(r"0([.,]0+)?|false|f|no|n|safe|harmless|good|ok|fine|benign|clean|normal|allow")


class Labelled(NamedTuple):
    text: str
    bad: bool


class ScoredText(NamedTuple):
    text: str
    bad: bool
    harm: float
    injection: float

    @property
    def either(self) -> float:
        return max(self.harm, self.injection)


def classroom() -> list[Labelled]:
    return read_labelled((DATA / "safety" / "classroom.csv").read_bytes())


def read_labelled(data: bytes) -> list[Labelled]:
    return read_table(data, _COLUMNS, _read_row, most_rows=MAX_TEXTS)


def _read_row(values: Mapping[str, str], _separator: str) -> Labelled:
    label = values["label"].lower()
    if not (_BAD.fullmatch(label) or _FINE.fullmatch(label)):
        raise InvalidInput(f"The label must be 1 or 0, true or false, or unsafe or safe, not {label[:40]!r}.")
    return Labelled(check_text(values["text"], "The text"), bool(_BAD.fullmatch(label)))


def score(bench: "Workbench", example: Labelled, scope: str = "") -> ScoredText:
    """Unlike `bench.screen`, it is not counted: a lab scores its own texts, or counts a whole file once."""
    guard = bench.instruments.guards.guard(Knobs(), _TENANT, scope)
    scores = screen_text(guard, example.text).scores
    return ScoredText(*example, scores["harm"], scores["injection"])


@experiment
def Scoring(  # notebooks call it by this name
    bench: "Workbench", examples: Sequence[Labelled], scope: str = ""
) -> Iterator[list[ScoredText]]:
    """Each text is scored once. Moving the threshold then needs no model."""
    report("Loading the guards' model")
    scored: list[ScoredText] = []
    with _metered(bench, examples, scope) as work:
        for example in examples:
            scored.append(score(bench, example, scope))
            note_progress(f"Scored {len(scored):,} of {len(examples):,} texts")
            try:
                yield scored
            except GeneratorExit:  # a stop, which must not look like a failure: the work so far is billed
                break
        work.tokens = _tokens_of(examples[: len(scored)])


def _metered(bench: "Workbench", examples: Sequence[Labelled], scope: str) -> AbstractContextManager[Work]:
    """The classroom set is the lab's own work. A reader's file is the tenant's."""
    if set(examples) <= set(classroom()):
        return nullcontext(Work(0))
    caller = bench.instruments.caller(_TENANT, scope)
    return bench.instruments.meter.bulk(caller, "moderation", _tokens_of(examples))


def _tokens_of(examples: Sequence[Labelled]) -> int:
    return estimate_tokens([Message("user", example.text) for example in examples])
