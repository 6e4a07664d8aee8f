"""What must happen about once a second, off the request path.

Each lane has a thread of its own. A hold or a lease lapses unless it is renewed, so a renewal must never
queue behind slow work such as writing the log.
"""

import logging
import threading
import time
from collections.abc import Callable

from workbench.core.errors import StoreUnavailable

Tick = Callable[[float], object]  # given the time

_EVERY_S = 1.0


class Upkeep:
    def __init__(self, lanes: dict[str, list[Tick]], at_the_end: Callable[[], None]) -> None:
        self.lanes = lanes
        self._at_the_end = at_the_end
        self._locks = {lane: threading.Lock() for lane in lanes}
        self._closing = threading.Event()
        self._threads = [
            threading.Thread(target=self._loop, args=(lane,), name=lane, daemon=True) for lane in lanes
        ]
        for thread in self._threads:
            thread.start()

    def run_now(self) -> None:
        for lane in self.lanes:
            self._run(lane)

    def close(self) -> None:
        self._closing.set()
        if threading.current_thread() not in self._threads:  # the collector may close a workbench anywhere
            self._threads[-1].join(timeout=10)

    def _loop(self, lane: str) -> None:
        while not self._closing.wait(_EVERY_S):
            self._run(lane)
        # The last lane's thread waits for the others, and then shuts everything down.
        if threading.current_thread() is self._threads[-1]:
            for thread in self._threads[:-1]:
                thread.join()
            self._at_the_end()

    def _run(self, lane: str) -> None:
        with self._locks[lane]:
            for tick in self.lanes[lane]:
                try:
                    tick(time.time())
                except StoreUnavailable:
                    pass  # logged where it was raised, and tried again next time
                except Exception:
                    logging.getLogger("workbench").exception("Upkeep failed")
