"""When to try a failed call again, and when to stop calling a model at all. Both are given the time."""

import random
from typing import Literal


def backoff_s(failures: int, rng: random.Random, first_s: float = 0.25, longest_s: float = 4.0) -> float:
    """Anywhere up to a doubling ceiling, so that callers who failed together do not return together."""
    return rng.uniform(0, min(longest_s, first_s * 2 ** (failures - 1)))


class CircuitBreaker:
    """After a run of failures it opens, and refuses at once. After each cool-down one call may probe."""

    def __init__(self, failures: int = 5, cooldown_s: float = 10) -> None:
        self._most_failures = failures
        self._cooldown_s = cooldown_s
        self._failures = 0
        self._next_probe_at = 0.0
        self._probing = False

    def state(self, now: float) -> Literal["closed", "open", "half-open"]:
        if self._failures < self._most_failures:
            return "closed"
        return "half-open" if self._probing or now >= self._next_probe_at else "open"

    def wait_s(self, now: float) -> float:
        """How long until a call would be let through."""
        return 0.0 if self._failures < self._most_failures else max(0.0, self._next_probe_at - now)

    def admit(self, now: float) -> bool:
        if self.wait_s(now):
            return False
        if self._failures >= self._most_failures:
            # The next probe is booked now, so one that is cancelled and never reports cannot jam it.
            self._next_probe_at = now + self._cooldown_s
            self._probing = True
        return True

    def record(self, succeeded: bool, now: float) -> None:
        self._failures = 0 if succeeded else self._failures + 1
        self._next_probe_at = now + self._cooldown_s
        self._probing = False
