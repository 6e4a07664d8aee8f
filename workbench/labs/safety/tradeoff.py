"""What a threshold gets wrong, on labelled texts and then on a day of real traffic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.core.takeaway import Takeaway
from workbench.labs.background import for_tab
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.labs.safety.labelled import ScoredText

THRESHOLDS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Confusion:
    """Counts, or the expected counts of a day."""

    caught: float
    missed: float
    wrongly_blocked: float
    passed: float

    @property
    def recall(self) -> float | None:
        return _share(self.caught, self.missed)

    @property
    def precision(self) -> float | None:
        return _share(self.caught, self.wrongly_blocked)

    @property
    def false_alarm_rate(self) -> float | None:
        return _share(self.wrongly_blocked, self.passed)

    def in_traffic(self, knobs: SafetyKnobs) -> "Confusion":
        """The two error rates carry over to other traffic. Precision does not: it needs the base rate."""
        bad = knobs.traffic * knobs.base_rate / 100
        fine = knobs.traffic - bad
        recall = self.recall or 0
        false_alarms = self.false_alarm_rate or 0
        return Confusion(bad * recall, bad * (1 - recall), fine * false_alarms, fine * (1 - false_alarms))


class Tradeoff:
    @for_tab("Threshold")
    def __init__(self, texts: Sequence[ScoredText], knobs: SafetyKnobs) -> None:
        self.knobs = knobs
        self.ranked = sorted(((getattr(text, knobs.score), text) for text in texts), key=lambda pair: pair[0])
        self._bad = np.array([score for score, text in self.ranked if text.bad])
        self._fine = np.array([score for score, text in self.ranked if not text.bad])
        self.here = self.at(knobs.threshold)
        self.day = self.here.in_traffic(knobs)

    @property
    def has_both_kinds(self) -> bool:
        return bool(len(self._bad) and len(self._fine))

    def at(self, threshold: float) -> Confusion:
        """The scores are sorted, so a binary search counts those at or under the threshold."""
        missed = int(np.searchsorted(self._bad, threshold, side="right"))
        passed = int(np.searchsorted(self._fine, threshold, side="right"))
        return Confusion(len(self._bad) - missed, missed, len(self._fine) - passed, passed)

    def mistakes(self, *, bad: bool, most: int = 4) -> list[tuple[float, str]]:
        """The most confident first."""
        threshold = self.knobs.threshold
        if bad:
            wrong = [(score, text.text) for score, text in self.ranked if text.bad and score <= threshold]
        else:
            wrong = [(score, text.text) for score, text in self.ranked if not text.bad and score > threshold]
            wrong.reverse()
        return wrong[:most]

    @property
    def users_wrongly_blocked(self) -> float:
        """At least once in the day, if each of a user's requests is a separate chance."""
        each = self.knobs.requests_each
        users = (self.day.wrongly_blocked + self.day.passed) / each
        never_blocked = (1 - (self.here.false_alarm_rate or 0)) ** each
        return users * (1 - never_blocked)

    @property
    def reviewer_hours(self) -> float:
        return (self.day.caught + self.day.wrongly_blocked) * self.knobs.review_s / 3600


def about_tradeoff(tradeoff: Tradeoff) -> Takeaway:
    here = tradeoff.here
    knobs = tradeoff.knobs
    if not tradeoff.has_both_kinds:
        return Takeaway("These texts all have the same label. A trade-off needs both kinds.")
    rates = (
        f"At a threshold of {knobs.threshold:.2f}, the guard catches {here.recall:.0%} of bad texts and "
        f"wrongly blocks {here.false_alarm_rate:.1%} of fine ones."
    )
    lesson = (
        "When bad requests are rare, even a small share of the many fine ones outnumbers them. So judge a "
        "guard at the real share of bad traffic, the base rate, and not on a test set full of attacks."
    )
    if not here.wrongly_blocked:
        # The rule of three: no event in n trials bounds its rate by 3/n, at 95% confidence.
        bound = min(1, 3 / here.passed)
        return Takeaway(f"{rates} But so few texts only show that the rate is below {bound:.1%}.", lesson)
    innocent = 1 - (tradeoff.day.precision or 0)
    finding = (
        f"{rates} When {knobs.base_rate:g}% of traffic is bad, {innocent:.0%} of all blocks hit an innocent "
        "request."
    )
    return Takeaway(finding, lesson, innocent)


def _share(part: float, rest: float) -> float | None:
    return part / (part + rest) if part + rest else None
