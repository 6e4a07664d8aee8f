"""Start a race between batching policies."""

from typing import TYPE_CHECKING

from workbench.experiments.in_worker import in_lab_worker
from workbench.labs.background import Experiment
from workbench.labs.batching.knobs import BatchingKnobs
from workbench.labs.batching.results import Race

if TYPE_CHECKING:
    from workbench.bench import Workbench


def race(bench: "Workbench", knobs: BatchingKnobs | None = None) -> Experiment[Race]:
    return in_lab_worker(bench, "labs.batching.race:race", knobs or BatchingKnobs())
