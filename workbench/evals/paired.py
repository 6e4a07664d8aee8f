"""Compare two pass rates on the same cases.

A case that both versions pass, or both fail, says nothing about which is better. The evidence is in the
cases that changed, and that makes a paired test far sharper than two separate error bars.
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
        return "regression" if self.high < 0 else "improvement" if self.low > 0 else "no evidence"


def compare(name: str, pairs: Iterable[tuple[bool, bool]], confidence: float) -> Comparison:
    marks = list(pairs)
    gained = marks.count((False, True))
    lost = marks.count((True, False))
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    low = -_upper_bound(lost, gained, len(marks), z)
    high = _upper_bound(gained, lost, len(marks), z)
    return Comparison(name, len(marks), sum(before for before, _ in marks), gained, lost, low, high)


@functools.lru_cache(maxsize=1024)
def _upper_bound(gained: int, lost: int, cases: int, z: float) -> float:
    """The largest true change that the counts do not rule out: Tango's score interval (1998).

    Unlike a bootstrap, it keeps its width when no case changed. The 1 is a continuity correction, without
    which small suites raise false alarms above the stated rate.
    """
    inside = (gained - lost) / cases
    outside = 1.0
    for _ in range(30):
        change = (inside + outside) / 2
        b = (2 * cases - gained + lost) * change - gained - lost
        discriminant = max(0, b * b + 8 * cases * lost * change * (1 - change))
        likeliest_loss = (math.sqrt(discriminant) - b) / (4 * cases)
        spread = math.sqrt(max(0, cases * (2 * likeliest_loss + change * (1 - change))))
        ruled_out = cases * change - (gained - lost) - 1 > z * spread
        inside, outside = (inside, change) if ruled_out else (change, outside)
    return outside
