"""Runs one job of each kind at a time, on a thread, and keeps its lease alive."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

from workbench.core.errors import StoreUnavailable, WorkbenchError
from workbench.jobs.queue import JobQueue, Lease, LeaseLost, ending

Work = Callable[[Lease], None]  # ends the job, or returns early to leave it for later


class _Running(NamedTuple):
    lease: Lease
    thread: threading.Thread


class JobWorker:
    """It takes on no work until asked, so that a short-lived command never picks up an hour's job."""

    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._closed = False
        self._work: dict[str, Work] = {}
        self._running: dict[str, _Running] = {}
        self._lock = threading.RLock()

    def take_on(self, kind: str, work: Work) -> None:
        self._work.setdefault(kind, work)

    def tick(self, now: float = 0.0) -> None:
        with self._lock:
            if self._closed:
                return
            for kind, work in list(self._work.items()):
                running = self._running.get(kind)
                if running and running.thread.is_alive():
                    with contextlib.suppress(LeaseLost):
                        running.lease.save()  # which renews it
                elif lease := self._queue.claim(kind):
                    thread = threading.Thread(target=_run, args=(work, lease), name=kind, daemon=True)
                    self._running[kind] = _Running(lease, thread)
                    thread.start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for lease, _ in self._running.values():
            lease.stop.set()
        for _, thread in self._running.values():
            if thread is not threading.current_thread():  # the collector may close a workbench anywhere
                thread.join(timeout=5)


def _run(work: Work, lease: Lease) -> None:
    with contextlib.suppress(LeaseLost, StoreUnavailable):  # the job is then someone else's, or lapses
        try:
            work(lease)
        except (LeaseLost, StoreUnavailable):
            raise
        except Exception as error:
            if not isinstance(error, WorkbenchError):
                logging.getLogger("workbench").exception("A job failed")
            if not lease.stop.is_set():
                lease.save(**ending("failed"), error=str(error) or type(error).__name__)
        lease.release()
