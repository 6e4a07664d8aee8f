"""Four ways to allow so much per period, behind one interface. `limits.lua` is their twin on Redis.

They agree on the long-run rate, and differ in what they do with a burst:

    token bucket    lets a whole period's allowance through at once, and refills steadily
    leaky bucket    queues the burst, and lets it out evenly
    fixed window    counts from zero in each period, so two bursts can meet at a boundary
    sliding window  counts the latest period, wherever that began

An ordinary API knows what a call costs when it arrives. Here the cost is in tokens, and nobody knows an
answer's length in advance. So a request reserves the most that it could use, and settlement gives back the
difference. Settling at zero undoes a reservation altogether.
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
    """A level that use raises, and that falls steadily by one limit per period.

    No timer lowers it. Each call works out how far it has fallen since the last, so an idle tenant costs
    nothing. The level is what has been used: a token bucket's tokens are the room above it.
    """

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
        if granted:
            self._level += amount
        remaining = self._limit - self._level
        reset_s = self._level / self._rate
        return Reservation(granted, amount, now, remaining, wait_s, reset_s)


class TokenBucket(_Bucket):
    """Lets a whole period's allowance through at once, then only as fast as it refills."""

    def reserve(self, amount: int, now: float) -> Reservation:
        self._drain(now)
        excess = self._level + amount - self._limit
        if excess <= 0:
            return self._answer(True, amount, now, wait_s=0.0)
        return self._answer(False, amount, now, wait_s=excess / self._rate)


class LeakyBucket(_Bucket):
    """Allows no burst: requests queue, for up to a sixth of the period, and leave at an even rate."""

    def reserve(self, amount: int, now: float) -> Reservation:
        self._drain(now)
        queue_s = self._level / self._rate  # until those ahead of it have left
        longest_s = self._period_s / 6
        if queue_s <= longest_s:
            return self._answer(True, amount, now, wait_s=queue_s)
        return self._answer(False, amount, now, wait_s=queue_s - longest_s)


class _Window:
    """Counts use in slots of time, and forgets a slot when `slots_kept` have begun since."""

    slots_per_period: int
    slots_kept: int

    def __init__(self, limit: int, period_s: float = 60) -> None:
        self._limit = limit
        self._slot_s = period_s / self.slots_per_period
        self._used: dict[int, int] = {}

    def reserve(self, amount: int, now: float) -> Reservation:
        # Forget the slots that have left the window.
        self._used = {slot: used for slot, used in self._used.items() if self._ends(slot) > now}

        remaining = self._limit - sum(self._used.values())
        granted = amount <= remaining
        if granted:
            slot = self._slot(now)
            self._used[slot] = self._used.get(slot, 0) + amount
            remaining -= amount
            wait_s = 0.0
        else:
            wait_s = self._frees_at(amount - remaining) - now
        reset_s = self._ends(max(self._used)) - now
        return Reservation(granted, amount, now, remaining, wait_s, reset_s)

    def settle(self, reservation: Reservation, used: int, now: float) -> None:
        """The difference goes to the slot that was charged, never to a later one."""
        slot = self._slot(reservation.at)
        if slot in self._used:
            self._used[slot] = max(0, self._used[slot] + used - reservation.amount)

    def _frees_at(self, lacking: int) -> float:
        """When enough of the oldest slots will have left the window."""
        for slot in sorted(self._used):
            lacking -= self._used[slot]
            if lacking <= 0:
                break
        return self._ends(slot)

    def _slot(self, at: float) -> int:
        return math.floor(at / self._slot_s)

    def _ends(self, slot: int) -> float:
        return (slot + self.slots_kept) * self._slot_s


class FixedWindow(_Window):
    """One counter per period. Cheap, but twice the limit can pass in a moment, either side of a boundary."""

    slots_per_period = 1
    slots_kept = 1


class SlidingWindow(_Window):
    """No period, wherever it starts, holds more than the limit. Sixty counters stand in for a full log."""

    slots_per_period = 60
    slots_kept = 61  # the oldest is partly inside the window, so it still counts


class ConcurrencyLimit:
    """Concurrency: a limit with no period, since what is taken comes back when the request ends."""

    def __init__(self, limit: int, period_s: float = 0) -> None:
        self._free = limit

    def reserve(self, amount: int, now: float) -> Reservation:
        if amount > self._free:
            # Nobody knows when a running request will end, so the wait is only a suggestion.
            return Reservation(False, amount, now, self._free, wait_s=1.0)
        self._free -= amount
        return Reservation(True, amount, now, self._free)

    def settle(self, reservation: Reservation, used: int, now: float) -> None:
        self._free += reservation.amount


LIMITERS: dict[str, LimiterFactory] = {
    "token bucket": TokenBucket,
    "leaky bucket": LeakyBucket,
    "fixed window": FixedWindow,
    "sliding window": SlidingWindow,
}
