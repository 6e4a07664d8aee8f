"""The worker for experiments. They get engines of their own, so engine-wide knobs touch no live request."""

import contextlib
import threading
from collections.abc import Generator
from typing import Any

from workbench.core.cancellation import Cancelled
from workbench.engine.messages import Cancel
from workbench.settings import Settings
from workbench.workers.client import POLL_S, Worker
from workbench.workers.pool import WarmPool
from workbench.workers.protocol import Load, Progress

_KEEP_ALIVE_S = 90  # it holds second copies of models, which no request can use
_EXPECTED_BYTES = 500_000_000


class Lab:
    """Runs one experiment at a time, since two would spoil each other's timings."""

    def __init__(self, title: str, settings: Settings, pool: WarmPool) -> None:
        load = Load("workbench.workers.lab_service:LabService", None, settings, {}, _EXPECTED_BYTES)
        keep_alive_s = min(_KEEP_ALIVE_S, settings.keep_alive_s)
        self.worker = Worker(title, {title: load}, pool, keep_alive_s, starts_processes=True)
        self._in_use = threading.Lock()

    def run(
        self, experiment: str, arguments: tuple[object, ...], stop: threading.Event
    ) -> Generator[Any, None, None]:
        """Progress and ever fuller results of "module:function", until it ends or `stop` is set."""

        def give_up_if_stopped(_progress: Progress) -> None:
            if stop.is_set():
                raise Cancelled

        while not self._in_use.acquire(timeout=POLL_S):
            if stop.is_set():
                return
            yield Progress("Waiting for another experiment to finish")
        try:
            yield Progress("Starting the lab's worker")
            with (
                contextlib.suppress(Cancelled),
                self.worker.call(self.worker.title, give_up_if_stopped) as call,
            ):
                call.send((experiment, arguments))
                try:
                    while not stop.is_set():
                        update = call.receive(POLL_S)
                        if isinstance(update, Cancel):  # the experiment has ended
                            break
                        if update is not None:
                            yield update
                finally:
                    call.send(Cancel())
        finally:
            self._in_use.release()
