"""Start one of the engine's experiments. Call `.result()` on it to wait for the end."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.experiments.knobs import BatchingKnobs, DecodingKnobs, ThroughputKnobs
from workbench.experiments.results import PrecisionRun, PrefixRun, Race, Roofline, SpeculationRun, Throughput
from workbench.knobset import KnobSet
from workbench.study.background import Experiment, Result
from workbench.workers.protocol import Progress

if TYPE_CHECKING:
    from workbench.bench import Workbench


class InLab(Experiment[Result]):
    package = "experiments"

    def __init__(self, bench: "Workbench", function: str, knobs: KnobSet, *more: object) -> None:
        self._bench, self._function, self.knobs, self._more = bench, function, knobs, more
        super().__init__()

    def _work(self) -> None:
        for result in self._results(self._function, self.knobs, *self._more):
            self.latest = result

    def _results(self, function: str, *arguments: object) -> Iterator[Any]:
        lab = self._bench.internals.parts.models.lab
        for update in lab.run(f"workbench.{self.package}.{function}", arguments, self._stop):
            self._wanted()
            self.doing = update.message if isinstance(update, Progress) else "Measuring"
            if not isinstance(update, Progress):
                yield update


def race(bench: "Workbench", knobs: BatchingKnobs | None = None) -> Experiment[Race]:
    return InLab(bench, "race:race", knobs or BatchingKnobs())


def roofline(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[Roofline]:
    return InLab(bench, "speed:roofline", knobs or DecodingKnobs())


def prefix_reuse(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[list[PrefixRun]]:
    return InLab(bench, "shortcuts:prefix_reuse", knobs or DecodingKnobs())


def speculation(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[list[SpeculationRun]]:
    return InLab(bench, "shortcuts:speculation", knobs or DecodingKnobs())


def precision(bench: "Workbench", knobs: DecodingKnobs | None = None) -> Experiment[list[PrecisionRun]]:
    return InLab(bench, "shortcuts:precision", knobs or DecodingKnobs())


def throughput(bench: "Workbench", knobs: ThroughputKnobs | None = None) -> Experiment[Throughput]:
    return InLab(bench, "speed:throughput", knobs or ThroughputKnobs())
