"""A claim, a measurement under several conditions, and the verdict that follows from the figures alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from workbench.errors import WorkbenchError
from workbench.knobset import KnobSet
from workbench.stream import Stream
from workbench.study.background import Experiment, Result
from workbench.trace import Reply

if TYPE_CHECKING:
    from workbench.bench import Workbench

Verdict = Literal["It holds", "It depends", "It does not hold"]


class Case(NamedTuple):
    condition: str
    value: float
    note: str = ""
    spoiled: bool = False  # the figure may be in range, but the claim's other half is not met


@dataclass(frozen=True, kw_only=True)
class Rule:
    claim: str
    measure: str
    unit: str
    low: float = -math.inf  # the claim holds for figures from `low` to `high`
    high: float = math.inf
    proviso: str = ""  # the claim's other half, if it has one
    simulated: bool = False
    method: str
    mechanism: str  # what decides it, whatever this machine's figures turn out to be
    link: str
    cases: "Callable[[Testing], Iterator[Case]]"

    def holds(self, case: Case) -> bool:
        return self.low <= case.value <= self.high and not case.spoiled

    def verdict(self, cases: Sequence[Case]) -> Verdict:
        held = sum(map(self.holds, cases))
        return "It holds" if held == len(cases) else "It depends" if held else "It does not hold"

    def figure(self, value: float) -> str:
        return f"{value:,.0f}{self.unit}" if abs(value) >= 100 else f"{round(value, 2):.3g}{self.unit}"

    def conclusion(self, cases: Sequence[Case]) -> str:
        def told(case: Case) -> str:
            but = f", but {case.note[0].lower()}{case.note[1:]}" if case.spoiled and case.note else ""
            return f"{case.condition} ({self.figure(case.value)}{but})"

        sides = {
            title: "; ".join(told(c) for c in cases if self.holds(c) == held)
            for title, held in (("True", True), ("False", False))
        }
        return " ".join([f"{self.verdict(cases)}.", *(f"{t} here for: {s}." for t, s in sides.items() if s)])


class Testing(Experiment[list[Case]]):
    __test__ = False  # not one of pytest's

    def __init__(self, bench: "Workbench", rule: Rule) -> None:
        self.bench, self._rule, self.knobs = bench, rule, KnobSet()
        super().__init__()

    def finish(self, experiment: Experiment[Result]) -> Result:
        """Wait for one of the labs' experiments, and stop it if this one is stopped."""
        try:
            while experiment.running:
                self.report(experiment.doing)
                experiment.wait(0.1)
        finally:
            experiment.stop()
        return experiment.result()

    def reply(self, stream: Stream) -> Reply:
        self._see_out([stream])
        self.report("Sending requests")
        if (reply := stream.result()).outcome != "generated":
            raise WorkbenchError(reply.reason)
        return reply

    def report(self, doing: str, share: float = 0) -> None:
        """Say what is happening. It is also where a stopped run ends."""
        self.doing = doing
        self._end_if_unwanted()

    def _work(self) -> None:
        for case in self._rule.cases(self):
            self.latest = [*(self.latest or ()), case]
