"""When to try a failed call again, and when to stop calling a model at all. Both are given the time.

A retry helps with a passing fault, and harms a model that is down or overloaded: every caller then sends
several calls in place of one, and waits for each to time out. Backoff spreads the retries out. A circuit
breaker stops them, so that callers fail at once and can fall back while the model recovers.

    closed      calls go through. A run of failures opens it.
    open        calls are refused, until the cool-down is over.
    half-open   one call goes through as a probe. Success closes it, and failure opens it again.
"""

import random
from typing import Literal


def backoff_s(failures: int, rng: random.Random, first_s: float = 0.25, longest_s: float = 4.0) -> float:
    """Anywhere up to a doubling ceiling, so that callers who failed together do not return together.

    This is exponential backoff with full jitter.
    """
    ceiling_s = min(longest_s, first_s * 2 ** (failures - 1))
    return rng.uniform(0, ceiling_s)


class CircuitBreaker:
    """After a run of failures it opens, and refuses at once. After each cool-down one call may probe."""

    def __init__(self, failures: int = 5, cooldown_s: float = 10) -> None:
        self._most_failures = failures
        self._cooldown_s = cooldown_s
        self._failures = 0  # in a row
        self._next_probe_at = 0.0
        self._probing = False

    @property
    def _is_closed(self) -> bool:
        return self._failures < self._most_failures

    def state(self, now: float) -> Literal["closed", "open", "half-open"]:
        if self._is_closed:
            return "closed"
        return "half-open" if self._probing or now >= self._next_probe_at else "open"

    def wait_s(self, now: float) -> float:
        """How long until a call would be let through."""
        return 0.0 if self._is_closed else max(0.0, self._next_probe_at - now)

    def admit(self, now: float) -> bool:
        if self.wait_s(now):
            return False
        if not self._is_closed:
            # The next probe is booked now, so one that is cancelled and never reports cannot jam it.
            self._next_probe_at = now + self._cooldown_s
            self._probing = True
        return True

    def record(self, succeeded: bool, now: float) -> None:
        self._failures = 0 if succeeded else self._failures + 1
        self._next_probe_at = now + self._cooldown_s
        self._probing = False
