"""What a lab needs in order to write an experiment. See docs/add-a-lab.md.

    @experiment
    def time_answers(bench, knobs):
        report("Loading the models")  # a run that was stopped ends here
        yield timings_so_far

A page passes `time_answers` to `experiment_view`, and a notebook calls `time_answers(bench, knobs).result()`.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, overload

from workbench.experiments.knob_use import for_tab
from workbench.experiments.running import Experiment, Result, is_wanted, pause, report, stop_signal
from workbench.experiments.traffic import await_streams

__all__ = [
    "Experiment",
    "await_streams",
    "experiment",
    "for_tab",
    "is_wanted",
    "pause",
    "report",
    "stop_signal",
]

Arguments = ParamSpec("Arguments")


@overload
def experiment(work: Callable[Arguments, Iterator[Result]]) -> Callable[Arguments, Experiment[Result]]: ...


@overload
def experiment(work: Callable[Arguments, Result]) -> Callable[Arguments, Experiment[Result]]: ...


def experiment(work: Callable[Arguments, Any]) -> Callable[Arguments, Experiment[Any]]:
    """Make a function, or a generator of results so far, start in the background when it is called."""

    @functools.wraps(work)
    def start(*arguments: Arguments.args, **named: Arguments.kwargs) -> Experiment[Any]:
        @functools.wraps(work)  # so that it is still known whose work it is
        def call() -> Any:
            return work(*arguments, **named)

        return Experiment(call)

    return start
