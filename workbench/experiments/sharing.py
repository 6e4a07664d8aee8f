"""Identical runs share one execution, so ten students with one design wait for one simulation.

This is single flight, as in the cache. Each visitor holds an experiment of their own, which only mirrors
the execution. So one visitor's Stop, or closed tab, ends nothing for the others: the execution stops when
the last of them has gone.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.core.notices import notice
from workbench.experiments.running import Experiment, Result, report

_MIRROR_S = 0.1


@dataclass(eq=False)
class _Execution:
    call: tuple[object, ...]  # the function and its arguments
    work: Experiment[Any]
    followers: int = 0


_executions: list[_Execution] = []  # a list, since arguments can be compared but not always hashed
_lock = threading.RLock()  # a `start` may itself begin a shared run


def shared(start: Callable[..., Experiment[Result]], *arguments: object) -> Experiment[Result]:
    """`start(*arguments)`, unless that very call is running already.

    What is a visitor's own, such as their tenant or their file, must be among the arguments or in a closure.
    Either way the calls then differ, so nothing of one visitor's reaches another.
    """
    call = (start, *arguments)
    with _lock:
        execution = next((one for one in _executions if one.call == call and not one.work.ended), None)
        if execution is None:
            execution = _Execution(call, start(*arguments))
            _executions.append(execution)
        execution.followers += 1
    return Experiment(lambda: _follow(execution))


def _follow(execution: _Execution) -> Iterator[Any]:
    work = execution.work
    try:
        while not work.ended:
            report(work.doing)
            if work.latest is not None:
                yield work.latest
            work.wait(_MIRROR_S)
        if work.latest is not None:
            yield work.latest
        for text in work.notices:
            notice(text)
        if work.failure:
            raise WorkbenchError(work.failure)
    finally:
        _leave(execution)


def _leave(execution: _Execution) -> None:
    with _lock:
        execution.followers -= 1
        if execution.followers > 0:
            return
        _executions.remove(execution)  # first, so that nobody joins a run that is stopping
    execution.work.stop()
