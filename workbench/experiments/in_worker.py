"""An experiment that needs torch, and so runs in the lab worker.

There it is a generator, which yields a string to say what it is doing, or its results so far.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.experiments.running import Experiment, is_wanted, note_progress, stop_signal
from workbench.workers.protocol import Progress

if TYPE_CHECKING:
    from workbench.bench import Workbench


def in_lab_worker(bench: "Workbench", function: str, *arguments: object) -> Experiment[Any]:
    """Start `function`, which is "module:name" under `workbench`."""
    return Experiment(lambda: worker_results(bench, function, *arguments))


def worker_results(bench: "Workbench", function: str, *arguments: object) -> Iterator[Any]:
    """Its results as they come, for an experiment that does more with them."""
    worker = bench.instruments.models.lab
    # After a stop this reads on, since the worker is free for the next experiment only once it has ended.
    for update in worker.run(f"workbench.{function}", arguments, stop_signal()):
        if isinstance(update, Progress):
            note_progress(update.message)
        else:
            note_progress("Measuring")
        if is_wanted() and not isinstance(update, Progress):
            yield update
