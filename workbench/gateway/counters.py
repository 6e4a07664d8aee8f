"""Where use is counted against limits: in this process, or on a Redis that gateways share.

A request meets several limits at once. It takes from all of them or from none.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from cachetools import LRUCache

from workbench.gateway.limits import LIMITERS, ConcurrencyLimit, Limiter, LimiterFactory, Reservation
from workbench.gateway.tiers import CONCURRENCY, MINUTE_S, Unit

__all__ = ["CONCURRENCY", "Counter", "Counters", "LocalCounters", "Taken"]


class Counter(NamedTuple):
    """One limit of one caller's."""

    tenant: str
    scope: str
    model: str  # empty if it counts every model together
    name: str  # such as "tokens_per_minute"
    algorithm: str
    limit: int
    period_s: float
    unit: Unit = "requests"
    title: str = ""  # for a reader, such as "tokens a minute"

    @property
    def counts_tokens(self) -> bool:
        return self.unit == "tokens"


class Taken(NamedTuple):
    counter: Counter
    reservation: Reservation


class Counters(Protocol):
    def reserve(self, holder: str, wanted: dict[Counter, int], now: float) -> list[Taken]:
        """Each counter's answer. Unless all are granted, nothing was taken."""

    def settle(self, holder: str, used: Sequence[tuple[Taken, int]], now: float) -> None: ...

    def keep_alive(self, now: float) -> None:
        """Show that this gateway still lives, so that its requests keep their slots."""

    def clear(self, belongs: Callable[[str, str], bool]) -> None: ...

    def ping(self) -> None: ...

    def close(self) -> None: ...


class LocalCounters:
    def __init__(self, per_minute: LimiterFactory | None = None) -> None:
        self._per_minute = per_minute  # a user's own, in place of the built-in algorithms
        self._limiters: LRUCache[Counter, Limiter] = LRUCache(maxsize=500_000)
        self._lock = threading.Lock()

    def reserve(self, holder: str, wanted: dict[Counter, int], now: float) -> list[Taken]:
        """An ExitStack runs every callback even if one raises, as a user's limiter may."""
        answers = []
        with self._lock, contextlib.ExitStack() as undo:
            for counter, amount in wanted.items():
                reservation = self._limiter(counter).reserve(amount, now)
                answers.append(Taken(counter, reservation))
                if reservation.granted:
                    undo.callback(self._settle, counter, reservation, 0, now)
            if all(answer.reservation.granted for answer in answers):
                undo.pop_all()  # every limit agreed, so the reservations stand
                return answers
        return [_undone(answer) for answer in answers]

    def settle(self, holder: str, used: Sequence[tuple[Taken, int]], now: float) -> None:
        with self._lock, contextlib.ExitStack() as each:
            for (counter, reservation), amount in used:
                each.callback(self._settle, counter, reservation, amount, now)

    def keep_alive(self, now: float) -> None:
        """These slots end with the process."""

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        """Concurrency slots stay, as their requests are still running."""
        with self._lock:
            for counter in list(self._limiters):
                if belongs(counter.tenant, counter.scope) and counter.algorithm != CONCURRENCY:
                    del self._limiters[counter]

    def ping(self) -> None:
        """They cannot be away."""

    def close(self) -> None:
        """There is no connection."""

    def _limiter(self, counter: Counter) -> Limiter:
        if counter not in self._limiters:
            make = self._factory_for(counter)
            self._limiters[counter] = make(counter.limit, counter.period_s)
        return self._limiters[counter]

    def _factory_for(self, counter: Counter) -> LimiterFactory:
        if counter.algorithm == CONCURRENCY:
            return ConcurrencyLimit
        if self._per_minute and counter.period_s == MINUTE_S:
            return self._per_minute
        return LIMITERS[counter.algorithm]

    def _settle(self, counter: Counter, reservation: Reservation, used: int, now: float) -> None:
        self._limiter(counter).settle(reservation, used, now)


def _undone(answer: Taken) -> Taken:
    """A limit's answer once another limit has refused: what it granted is free again."""
    counter, reservation = answer
    if not reservation.granted:
        return answer
    return Taken(counter, replace(reservation, remaining=reservation.remaining + reservation.amount))
