"""Single flight: of identical requests that miss together, one generates and the rest wait for it.

An answer takes seconds to write, and reaches the cache only when it is whole. A popular prompt that arrives
a hundred times in those seconds would be generated a hundred times, which is a cache stampede.

So the first request for a key becomes its leader. The others wait until the leader is settled, and then look
in the cache again. They are handed nothing directly: if the leader failed or was cancelled, they miss, and
each generates its own answer.
"""

import threading
from collections.abc import Hashable

from workbench.pipeline.request import Request
from workbench.pipeline.stage import Cancelled


class SingleFlight:
    def __init__(self) -> None:
        self._leaders: dict[Hashable, threading.Event] = {}
        self._lock = threading.Lock()

    def lead_or_wait(self, key: Hashable, request: Request) -> bool:
        """True after waiting. A follower takes only a finished answer, so no leader's fate can spoil it."""
        with self._lock:
            done = self._leaders.get(key)
            if done is None:
                if not request.no_log:  # or its answer will not be stored
                    self._leaders[key] = threading.Event()
                    request.at_settlement(lambda: self._release(key))
                return False

        # A follower wakes often, to notice if its own caller has gone.
        while not done.wait(0.05):
            if request.stop.is_set():
                raise Cancelled
        return True

    def _release(self, key: Hashable) -> None:
        with self._lock:
            self._leaders.pop(key).set()
