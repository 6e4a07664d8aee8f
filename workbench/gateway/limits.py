"""Four ways to allow so much a period, behind one interface. `limits.lua` is their twin on Redis.

Nobody knows an answer's length in advance. So a request reserves the most that it could use, and
settlement gives back the difference. Settling at zero undoes a reservation altogether.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Reservation:
    granted: bool
    amount: int
    at: float
    remaining: float
    wait_s: float = 0.0  # if refused, until it would be granted; if granted, until it may start
    reset_s: float = 0.0  # until the whole limit is free again


class Limiter(Protocol):
    """One limit. It is given the time, in seconds, and is never called from two threads at once.

    It is never asked for more than its whole limit.
    """

    def reserve(self, amount: int, now: float) -> Reservation: ...

    def settle(self, reservation: Reservation, used: int, now: float) -> None: ...


LimiterFactory = Callable[[int, float], Limiter]  # given the limit, and its period in seconds


class _Bucket:
    """A level that use raises, and that falls steadily by one limit a period."""

    def __init__(self, limit: int, period_s: float = 60) -> None:
        self._limit = limit
        self._period_s = period_s
        self._rate = limit / period_s
        self._level = 0.0
        self._at = -math.inf

    def settle(self, reservation: Reservation, used: int, now: float) -> None:
        """An underestimate can overfill the bucket, and the tenant then waits that off."""
        self._drain(now)
        self._level = max(0.0, self._level + used - reservation.amount)

    def _drain(self, now: float) -> None:
        if now > self._at:
            self._level = max(0.0, self._level - (now - self._at) * self._rate)
            self._at = now

    def _answer(self, granted: bool, amount: int, now: float, wait_s: float) -> Reservation:
        self._level += amount if granted else 0
        return Reservation(granted, amount, now, self._limit - self._level, wait_s, self._level / self._rate)


class TokenBucket(_Bucket):
    """Lets a whole period's allowance through at once, then only as fast as it refills."""

    def reserve(self, amount: int, now: float) -> Reservation:
        self._drain(now)
        excess = self._level + amount - self._limit
        return self._answer(excess <= 0, amount, now, max(0.0, excess) / self._rate)


class LeakyBucket(_Bucket):
    """Allows no burst: requests queue, for up to a sixth of the period, and leave at an even rate."""

    def reserve(self, amount: int, now: float) -> Reservation:
        self._drain(now)
        queue_s = self._level / self._rate
        longest_s = self._period_s / 6
        granted = queue_s <= longest_s
        return self._answer(granted, amount, now, queue_s if granted else queue_s - longest_s)


class _Window:
    """Counts use in slots of time, and forgets a slot when `slots_kept` have begun since."""

    slots_a_period: int
    slots_kept: int

    def __init__(self, limit: int, period_s: float = 60) -> None:
        self._limit = limit
        self._slot_s = period_s / self.slots_a_period
        self._used: dict[int, int] = {}

    def reserve(self, amount: int, now: float) -> Reservation:
        self._used = {slot: used for slot, used in self._used.items() if self._ends(slot) > now}
        remaining = self._limit - sum(self._used.values())
        wait_s = 0.0
        if granted := amount <= remaining:
            self._used[self._slot(now)] = self._used.get(self._slot(now), 0) + amount
            remaining -= amount
        else:
            lacking = amount - remaining
            for slot in sorted(self._used):
                if lacking > 0:
                    lacking = lacking - self._used[slot]
                    wait_s = self._ends(slot) - now
        return Reservation(granted, amount, now, remaining, wait_s, self._ends(max(self._used)) - now)

    def settle(self, reservation: Reservation, used: int, now: float) -> None:
        """The difference goes to the slot that was charged, never to a later one."""
        if (slot := self._slot(reservation.at)) in self._used:
            self._used[slot] = max(0, self._used[slot] + used - reservation.amount)

    def _slot(self, at: float) -> int:
        return math.floor(at / self._slot_s)

    def _ends(self, slot: int) -> float:
        return (slot + self.slots_kept) * self._slot_s


class FixedWindow(_Window):
    """One counter a period. Cheap, but twice the limit can pass in a moment, either side of a boundary."""

    slots_a_period = slots_kept = 1


class SlidingWindow(_Window):
    """No period, wherever it starts, holds more than the limit. Sixty counters stand in for a full log."""

    slots_a_period = 60
    slots_kept = 61


class ConcurrencyLimit:
    """Concurrency: a limit with no period, since what is taken comes back when the request ends."""

    def __init__(self, limit: int, period_s: float = 0) -> None:
        self._free = limit

    def reserve(self, amount: int, now: float) -> Reservation:
        if granted := amount <= self._free:
            self._free -= amount
        return Reservation(granted, amount, now, self._free, 0.0 if granted else 1.0)

    def settle(self, reservation: Reservation, used: int, now: float) -> None:
        self._free += reservation.amount


LIMITERS: dict[str, LimiterFactory] = {
    "token bucket": TokenBucket,
    "leaky bucket": LeakyBucket,
    "fixed window": FixedWindow,
    "sliding window": SlidingWindow,
}
