"""A breaker that gateways share through Redis, so that only one has to find out that a server is down.

No request waits for Redis. Each gateway acts on its own copy, and they compare notes once a second.
"""

import threading
import time

import redis

from workbench.gateway.breaker import CircuitBreaker
from workbench.store.redis import reaching

_FORGOTTEN_S = 3_600


class SharedBreaker(CircuitBreaker):
    def __init__(self, client: redis.Redis, name: str, failures: int, cooldown_s: float) -> None:
        super().__init__(failures, cooldown_s)
        self._redis = client
        self._lock = threading.Lock()
        self._count = f"workbench:breaker:{name}:failures"
        self._rest = f"workbench:breaker:{name}:rest"  # a key that lives for as long as the cool-down

        # What this gateway has seen since the notes were last compared.
        self._succeeded = False
        self._failed_since = 0

    def record(self, succeeded: bool, now: float) -> None:
        with self._lock:
            super().record(succeeded, now)
            self._succeeded |= succeeded
            self._failed_since = 0 if succeeded else self._failed_since + 1

    def compare_notes(self, now: float) -> None:
        with self._lock:
            succeeded = self._succeeded
            failed = self._failed_since
            self._succeeded = False
            self._failed_since = 0
        with reaching(), self._redis.pipeline() as steps:
            if succeeded:
                steps.delete(self._count, self._rest)
            if failed:
                steps.incrby(self._count, failed)
                steps.expire(self._count, _FORGOTTEN_S)
                steps.set(self._rest, "", px=max(1, round(1000 * self._cooldown_s)))
            steps.get(self._count)
            steps.pttl(self._rest)
            *_, failures, rest_ms = steps.execute()
        with self._lock:
            if not (self._succeeded or self._failed_since):  # or this gateway's own news is newer
                self._failures = int(failures or 0)
                self._next_probe_at = max(self._next_probe_at, time.monotonic() + rest_ms / 1000)
