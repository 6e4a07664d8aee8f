"""Counters on Redis. Each reservation and each settlement is one run of `limits.lua`."""

import json
import threading
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any
from urllib.parse import quote, unquote

from workbench.gateway.counters import CONCURRENCY, Counter, Taken
from workbench.gateway.limits import Reservation
from workbench.store.redis import connect, reaching

_PREFIX = "workbench:limit:"


class RedisCounters:
    def __init__(self, url: str, lapse_s: float) -> None:
        self._redis = connect(url)
        self._script = self._redis.register_script(files(__package__).joinpath("limits.lua").read_bytes())
        self._lapse_s = lapse_s
        self._holders: set[tuple[str, str]] = set()  # key and holder
        self._lock = threading.Lock()

    def reserve(self, holder: str, wanted: dict[Counter, int], now: float) -> list[Taken]:
        asked = [(counter, {"amount": amount}) for counter, amount in wanted.items()]
        rows = self._run("reserve", holder, now, asked)
        answers = []
        for (counter, amount), (fits, wait_s, left, reset_s) in zip(wanted.items(), rows, strict=True):
            reservation = Reservation(bool(fits), amount, now, float(left), float(wait_s), float(reset_s))
            answers.append(Taken(counter, reservation))
        if all(answer.reservation.granted for answer in answers):
            with self._lock:
                self._holders |= {
                    (_key(counter), holder) for counter in wanted if counter.algorithm == CONCURRENCY
                }
        return answers

    def settle(self, holder: str, used: Sequence[tuple[Taken, int]], now: float) -> None:
        with self._lock:
            self._holders -= {(_key(taken.counter), holder) for taken, _ in used}
        rules = [
            (counter, {"amount": reservation.amount, "at": repr(reservation.at), "used": amount})
            for (counter, reservation), amount in used
        ]
        self._run("settle", holder, now, rules)

    def keep_alive(self, now: float) -> None:
        with self._lock:
            holders = list(self._holders)
        with reaching(), self._redis.pipeline(transaction=False) as batch:
            for key, holder in holders:
                batch.zadd(key, {holder: now + self._lapse_s}, xx=True)  # never revives a settled slot
                batch.expire(key, int(self._lapse_s) + 60)
            batch.execute()

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        with reaching():
            for key in self._redis.scan_iter(f"{_PREFIX}*", count=1_000):
                tenant, scope, _model, _name, algorithm, *_ = _parts_of(key)
                if belongs(tenant, scope) and algorithm != CONCURRENCY:
                    self._redis.delete(key)

    def ping(self) -> None:
        with reaching():
            self._redis.ping()

    def close(self) -> None:
        self._redis.close()

    def _run(self, action: str, holder: str, now: float, rules: list[tuple[Counter, dict[str, Any]]]) -> Any:
        limits = [
            {"algorithm": c.algorithm, "limit": c.limit, "period_s": c.period_s} | more for c, more in rules
        ]
        call = {
            "action": action,
            "now": repr(now),
            "holder": holder,
            "lapse_s": self._lapse_s,
            "limits": limits,
        }
        with reaching():
            return self._script([_key(counter) for counter, _ in rules], [json.dumps(call)])


def _key(counter: Counter) -> str:
    """The terms are part of the key, so a limit that is edited starts afresh."""
    owner = (counter.tenant, counter.scope, counter.model)
    terms = (counter.name, counter.algorithm, counter.limit, counter.period_s)
    return _PREFIX + ":".join(quote(str(part), safe="") for part in (*owner, *terms))


def _parts_of(key: str) -> list[str]:
    return [unquote(part) for part in key.removeprefix(_PREFIX).split(":")]
