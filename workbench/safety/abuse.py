"""Spot abuse in the stream of finished requests. No one request shows it, so none waits for this.

A guard judges each request alone, and misses some share of attacks. Someone who can try for free will
therefore get through in the end, by rewording. The defence is to make trying costly: watch each owner's
recent requests, and throttle one whose pattern is unlike any honest user's.

    a burst            far more requests than the tier allows, from a client that ignores 429s
    probing            several rewordings of a prompt that was blocked
    repeated blocks    many blocked prompts, alike or not
    a shared key       one key used from many addresses, as a leaked key is

Each can have an innocent cause, so the throttle is temporary and a reviewer can lift it.
"""

import re
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

WINDOW_S = 300
THROTTLE_S = 300
_BLOCKS = 10
_REWORDINGS = 4
_ADDRESSES = 5
_BURST_S = 10
_SMALLEST_BURST = 200

Owner = tuple[str, str]  # a tenant and a scope


class Activity(NamedTuple):
    """A finished request, without its text."""

    owner: Owner
    at: float
    blocked: bool = False
    words: frozenset[int] = frozenset()  # hashes, if it was blocked or flagged
    requests_per_minute: int | None = None  # what its tier allows
    key: str = ""
    address: str = ""


def fingerprint(text: str) -> frozenset[int]:
    return frozenset(map(hash, re.findall(r"\w+", text[:2_000].lower())))


@dataclass
class _Record:
    arrivals: deque[float] = field(default_factory=deque)
    suspects: deque[Activity] = field(default_factory=lambda: deque(maxlen=50))
    addresses: dict[str, dict[str, float]] = field(default_factory=dict)  # by key, when each was last seen
    throttled_until: float = 0.0
    reason: str = ""


class AbuseMonitor:
    def __init__(self) -> None:
        self._records: LRUCache[Owner, _Record] = LRUCache(maxsize=100_000)
        self._lock = threading.Lock()

    def observe(self, seen: Activity) -> str | None:
        """The reason, if this is the request that gets its owner throttled."""
        with self._lock:
            record = self._records.setdefault(seen.owner, _Record())
            reason = _burst(record, seen) or _attacks(record, seen) or _shared_key(record, seen)
            if not reason or seen.at < record.throttled_until:
                return None
            self._records[seen.owner] = _Record(throttled_until=seen.at + THROTTLE_S, reason=reason)
            return reason

    def throttled(self, owner: Owner, now: float) -> str | None:
        with self._lock:
            record = self._records.get(owner)
            return record.reason if record and now < record.throttled_until else None

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        with self._lock:
            for owner in [owner for owner in self._records if belongs(*owner)]:
                del self._records[owner]


def _burst(record: _Record, seen: Activity) -> str | None:
    record.arrivals.append(seen.at)
    while record.arrivals[0] < seen.at - _BURST_S:
        record.arrivals.popleft()
    if not seen.requests_per_minute:  # a tier with no limit cannot be far past it
        return None
    if len(record.arrivals) >= max(_SMALLEST_BURST, 3 * seen.requests_per_minute):
        return f"a burst: {len(record.arrivals):,} requests in {_BURST_S} s, far past its limit"
    return None


def _attacks(record: _Record, seen: Activity) -> str | None:
    if not (seen.blocked or seen.words):
        return None
    record.suspects.append(seen)
    recent = [other for other in record.suspects if other.at > seen.at - WINDOW_S]
    alike = [other for other in recent if _are_alike(other.words, seen.words)]
    wordings = {other.words for other in alike}
    if len(wordings) >= _REWORDINGS and any(other.blocked for other in alike):
        return f"probing: {_REWORDINGS} rewordings of a blocked prompt"
    if sum(other.blocked for other in recent) >= _BLOCKS:
        return f"repeated blocks: {_BLOCKS} in {WINDOW_S // 60} minutes"
    return None


def _are_alike(first: frozenset[int], second: frozenset[int]) -> bool:
    """They share over half of their words, which is a Jaccard similarity above 0.5."""
    return 2 * len(first & second) > len(first | second)


def _shared_key(record: _Record, seen: Activity) -> str | None:
    known = record.addresses.get(seen.key, {}) | {seen.address: seen.at}
    recent = sorted((at, address) for address, at in known.items() if at > seen.at - WINDOW_S)
    record.addresses[seen.key] = {address: at for at, address in recent[-_ADDRESSES:]}
    if len(recent) >= _ADDRESSES:
        return f"a shared key: {seen.key} was used from {_ADDRESSES} addresses"
    return None
