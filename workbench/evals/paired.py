"""Compare two pass rates on the same cases.

A case that both versions pass, or both fail, says nothing about which is better. The evidence is in the
cases that changed, and that makes a paired test far sharper than two separate error bars. If the
versions were equally good, each changed case would be a coin toss between a gain and a loss, which is the
idea of McNemar's test. So 9 lost and none gained is strong evidence, and 9 against 7 is hardly any.

The result is an interval for the true change in pass rate: every change that the counts do not rule out.
Only an interval that lies wholly below zero is called a regression.
"""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal


@dataclass(frozen=True)
class Comparison:
    name: str
    cases: int
    baseline: int  # cases passed
    gained: int
    lost: int
    low: float  # the interval for the change in pass rate
    high: float

    @property
    def candidate(self) -> int:
        return self.baseline + self.gained - self.lost

    @property
    def change(self) -> float:
        return (self.gained - self.lost) / self.cases

    @property
    def verdict(self) -> Literal["regression", "improvement", "no evidence"]:
        if self.high < 0:
            return "regression"
        if self.low > 0:
            return "improvement"
        return "no evidence"


def compare(name: str, pairs: Iterable[tuple[bool, bool]], confidence: float) -> Comparison:
    """Each pair is whether the baseline passed a case, and whether the candidate did."""
    marks = list(pairs)
    baseline_passed = sum(before for before, _ in marks)
    gained = marks.count((False, True))
    lost = marks.count((True, False))
    z = NormalDist().inv_cdf((1 + confidence) / 2)  # 1.96 for 95%
    low = -_upper_bound(lost, gained, len(marks), z)  # the upper bound, with the versions swapped
    high = _upper_bound(gained, lost, len(marks), z)
    return Comparison(name, len(marks), baseline_passed, gained, lost, low, high)


@functools.lru_cache(maxsize=1024)
def _upper_bound(gained: int, lost: int, cases: int, z: float) -> float:
    """The largest true change that the counts do not rule out: Tango's score interval (1998).

    Unlike a bootstrap, it keeps its width when no case changed. The 1 is a continuity correction, without
    which small suites raise false alarms above the stated rate.
    """
    # Bisect between the change that was seen, which is never ruled out, and the largest that there can be.
    inside = (gained - lost) / cases
    outside = 1.0
    for _ in range(30):
        change = (inside + outside) / 2
        shortfall = cases * change - (gained - lost) - 1  # in cases, if the true change were this one
        if shortfall > z * _spread(gained, lost, cases, change):
            outside = change
        else:
            inside = change
    return outside


def _spread(gained: int, lost: int, cases: int, change: float) -> float:
    """The standard deviation of gained - lost, if the true change were `change`."""
    # That depends on how likely a case is to be lost. The likeliest value is the root of a quadratic.
    b = (2 * cases - gained + lost) * change - gained - lost
    discriminant = max(0, b * b + 8 * cases * lost * change * (1 - change))
    chance_of_loss = (math.sqrt(discriminant) - b) / (4 * cases)
    variance = cases * (2 * chance_of_loss + change * (1 - change))
    return math.sqrt(max(0, variance))
