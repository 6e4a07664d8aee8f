"""Which entry leaves a full cache. Every step takes constant time.

A policy is a bet on which entry will be asked for again. LRU bets on the recent past, and LFU on the whole
past. Both rest on an OrderedDict, a hash table threaded on a linked list, which can move a key to its end
or give up its oldest key with no search. LFU keeps one such list for each count of uses.
"""

from collections import OrderedDict, defaultdict
from typing import Protocol


class Eviction(Protocol):
    def use(self, key: int) -> None: ...
    def remove(self, key: int) -> None: ...
    def victim(self) -> int: ...


class LeastRecentlyUsed:
    """Follows fashion quickly, but a stream of one-off prompts pushes the favourites out."""

    def __init__(self) -> None:
        self._oldest_first: OrderedDict[int, None] = OrderedDict()

    def use(self, key: int) -> None:
        self._oldest_first[key] = None
        self._oldest_first.move_to_end(key)

    def remove(self, key: int) -> None:
        del self._oldest_first[key]

    def victim(self) -> int:
        return next(iter(self._oldest_first))


class LeastFrequentlyUsed:
    """Shrugs off one-off prompts, but yesterday's favourites stay until they expire."""

    _MOST_USES = 64  # so that there are few counts to look through

    def __init__(self) -> None:
        self._uses: dict[int, int] = {}
        self._by_uses: dict[int, OrderedDict[int, None]] = defaultdict(OrderedDict)

    def use(self, key: int) -> None:
        before = self._uses.get(key, 0)
        if before:
            self.remove(key)
        uses = min(before + 1, self._MOST_USES)
        self._uses[key] = uses
        self._by_uses[uses][key] = None

    def remove(self, key: int) -> None:
        uses = self._uses.pop(key)
        del self._by_uses[uses][key]
        if not self._by_uses[uses]:
            del self._by_uses[uses]

    def victim(self) -> int:
        least_used = self._by_uses[min(self._by_uses)]
        return next(iter(least_used))  # of those, the least recently used


EVICTIONS: dict[str, type[Eviction]] = {"lru": LeastRecentlyUsed, "lfu": LeastFrequentlyUsed}
