"""An experiment that needs torch, and so runs in the lab worker.

There it is a generator, which yields a string to say what it is doing, or its results so far.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.core.knobset import KnobSet
from workbench.labs.background import Experiment, Result
from workbench.workers.protocol import Progress

if TYPE_CHECKING:
    from workbench.bench import Workbench


class InLab(Experiment[Result]):
    """`function` is "module:name", under `workbench`."""

    def __init__(self, bench: "Workbench", function: str, knobs: KnobSet, *more: object) -> None:
        self._bench = bench
        self._function = function
        self.knobs = knobs
        self._more = more
        super().__init__()

    def _work(self) -> None:
        for result in self._results(self._function, self.knobs, *self._more):
            self.latest = result

    def _results(self, function: str, *arguments: object) -> Iterator[Any]:
        lab = self._bench.internals.services.models.lab
        for update in lab.run(f"workbench.{function}", arguments, self._stop):
            self._wanted()
            self.doing = update.message if isinstance(update, Progress) else "Measuring"
            if not isinstance(update, Progress):
                yield update
