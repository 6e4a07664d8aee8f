"""The worker for experiments. They get engines of their own, so engine-wide knobs touch no live request."""

import threading
from collections.abc import Generator
from typing import Any

from workbench.core.errors import ModelUnavailable
from workbench.engine.messages import Cancel
from workbench.settings import Settings
from workbench.workers.client import POLL_S, Worker
from workbench.workers.protocol import Load, Progress

_IDLE_S = 90


class Lab:
    """Runs one experiment at a time, since two would spoil each other's timings."""

    def __init__(self, settings: Settings) -> None:
        self._load = Load("workbench.workers.lab_service:LabService", None, settings, {})
        self._worker: Worker | None = None
        self._in_use = threading.Lock()
        self._idle: threading.Timer | None = None
        self._closed = False

    def run(
        self, experiment: str, arguments: tuple[object, ...], stop: threading.Event
    ) -> Generator[Any, None, None]:
        """Progress and ever fuller results of "module:function", until it ends or `stop` is set."""
        while not self._in_use.acquire(timeout=POLL_S):
            if stop.is_set():
                return
            yield Progress("Waiting for another experiment to finish")
        try:
            if self._closed:
                raise ModelUnavailable("This workbench is closed. Make a new one.")
            if self._idle:
                self._idle.cancel()
            self._worker = self._worker or Worker("lab", {"lab": self._load})
            yield Progress("Starting the lab's worker")
            with self._worker.call("lab") as call:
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
            self._idle = threading.Timer(_IDLE_S, self._give_memory_back)
            self._idle.daemon = True
            self._idle.start()
            self._in_use.release()

    def close(self) -> None:
        self._closed = True
        if worker := self._worker:
            worker.close()

    def _give_memory_back(self) -> None:
        if self._in_use.acquire(blocking=False):
            if self._worker:
                self._worker.close()
            self._worker = None
            self._in_use.release()
