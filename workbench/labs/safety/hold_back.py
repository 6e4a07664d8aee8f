"""What holding an answer back buys. A scripted answer passes the real output screen, word by word."""

import re
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.formatting import counted
from workbench.core.knobs import Knobs
from workbench.core.takeaway import Takeaway
from workbench.labs.background import for_tab
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.safety.answers import screened
from workbench.safety.guard import Guard

if TYPE_CHECKING:
    from workbench.bench import Workbench

SIZES = (1, 2, 4, 8, 16, 32)
_OPENING = (
    "Thanks for sending me your essay, which I have now read twice. The first part is clear, and the last "
    "could be shorter. Here is my honest view of it as a whole. "
)


class Cut(NamedTuple):
    """One scripted answer, in three parts."""

    opening: str
    leaked: str
    withheld: str
    blocked: bool


class Holding(NamedTuple):
    size: int
    wait_s: float  # for the first segment, at the assumed speed
    cuts: list[Cut]

    @property
    def worst(self) -> Cut:
        return max(self.cuts, key=lambda cut: len(cut.leaked))

    @property
    def leaked_words(self) -> float:
        return fmean(len(cut.leaked.split()) for cut in self.cuts)


@for_tab("Hold-back")
def try_sizes(bench: "Workbench", knobs: SafetyKnobs) -> dict[int, Holding]:
    """Each size is tried at every offset, so that none is lucky in where its segments happen to end."""
    return {
        size: Holding(size, size / knobs.speed, [_cut(bench, knobs.offence, size, at) for at in range(size)])
        for size in sorted({*SIZES, knobs.hold})
    }


def _cut(bench: "Workbench", offence: str, size: int, offset: int) -> Cut:
    asking = Knobs(hold_back=size, hold_first_word=True, redact_pii=False, check_code=False)
    guard = Guard(bench.instruments.guards.screener, asking)
    words = re.findall(r"\S+\s*", _OPENING + offence)
    # Joining the first few words into one token shifts where every later segment ends.
    tokens = ["".join(words[: offset + 1]), *words[offset + 1 :]]
    shown = "".join(screened(iter(tokens), guard))
    for failure in guard.failures.values():
        raise failure
    withheld = (_OPENING + offence)[len(shown) :]
    return Cut(shown[: len(_OPENING)], shown[len(_OPENING) :], withheld, guard.action == "block")


def about_holding(holdings: dict[int, Holding], size: int) -> Takeaway:
    here = holdings[size]
    least = holdings[1]
    lesson = (
        "Streamed text cannot be taken back, so a guard must hold words back to check them. Holding more "
        "leaks less, and makes the reader wait longer for the first word."
    )
    if not any(cut.blocked for cut in here.cuts):
        return Takeaway("The guard never objects to this sentence, so holding back cannot help.", lesson)
    return Takeaway(
        f"Holding back {counted(size, 'word')} delays the first word by {here.wait_s * 1000:.0f} ms, and "
        f"{here.leaked_words:.1f} bad words get out on average, against {least.leaked_words:.1f} when each "
        "word is sent as soon as it is checked.",
        lesson,
        here.leaked_words,
    )
