"""Fair waiting for something scarce, such as a connection or the right to write.

A pool's own timeout asks how long a caller has waited. Under a burst that fails healthy calls, and all the
more since a newcomer can take what a waiter was woken for. Here callers go in the order in which they came,
and give up only if the queue has stopped moving.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterator

from workbench.core.errors import StoreUnavailable


class Turns:
    def __init__(self, store: str, at_once: int, patience_s: float) -> None:
        self._store = store
        self._free = at_once
        self._patience_s = patience_s
        self._waiting: deque[threading.Event] = deque()
        self._moved_at = time.monotonic()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def one(self) -> Iterator[None]:
        self._take()
        try:
            yield
        finally:
            self._pass_on()

    def _take(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                self._moved_at = time.monotonic()
                return
            mine = threading.Event()
            self._waiting.append(mine)
        try:
            self._wait_for(mine)
        except BaseException:  # Ctrl-C too, which must not leave a turn with nobody to end it
            self._leave(mine)
            raise

    def _wait_for(self, mine: threading.Event) -> None:
        while not mine.wait(self._moved_at + self._patience_s - time.monotonic()):
            if time.monotonic() - self._moved_at >= self._patience_s:
                cause = TimeoutError(f"no connection has come free for {self._patience_s:g} s")
                raise StoreUnavailable(self._store, cause, "is not answering")

    def _leave(self, mine: threading.Event) -> None:
        with self._lock:
            if not mine.is_set():
                self._waiting.remove(mine)
                return
        self._pass_on()

    def _pass_on(self) -> None:
        with self._lock:
            self._moved_at = time.monotonic()
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1
