"""An evaluation's answers, and what they add up to. It is recorded, so a new field needs a default."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from workbench.evals.paired import Comparison, compare
from workbench.evals.suites import Case

ALL = "all together"


@dataclass(frozen=True)
class Answer:
    text: str
    passed: bool
    tokens: int
    dollars: float


@dataclass(frozen=True)
class Pair:
    case: Case
    baseline: Answer
    candidate: Answer


@dataclass(frozen=True)
class Report:
    baseline: str
    candidate: str
    confidence: float
    pairs: tuple[Pair, ...] = field(repr=False)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each suite, then all of them. Each is a chance of a false alarm, so they share the risk out."""
        groups: dict[str, list[tuple[bool, bool]]] = {}
        for pair in self.pairs:
            groups.setdefault(pair.case.suite, []).append((pair.baseline.passed, pair.candidate.passed))
        if len(groups) > 1:
            groups[ALL] = [marks for suite in groups.values() for marks in suite]
        confidence_of_each = 1 - (1 - self.confidence) / max(1, len(groups))  # Bonferroni's correction
        return [compare(name, marks, confidence_of_each) for name, marks in groups.items()]

    @property
    def regressed(self) -> bool:
        return any(comparison.verdict == "regression" for comparison in self.comparisons)

    @property
    def false_alarm_rate(self) -> float:
        """The most often that a version which is no worse is called a regression."""
        return round((1 - self.confidence) / 2, 10)

    def to_dict(self) -> dict[str, Any]:
        comparisons = [
            asdict(one) | {"candidate": one.candidate, "change": one.change, "verdict": one.verdict}
            for one in self.comparisons
        ]
        verdict = {"regressed": self.regressed, "false_alarm_rate": self.false_alarm_rate}
        return verdict | {"comparisons": comparisons} | asdict(self)
