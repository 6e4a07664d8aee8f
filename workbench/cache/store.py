"""Stored answers, found by their exact prompt or by the nearest one. It is given the time.

Each entry is known to four structures, by its id: a hash table for exact prompts, a vector index for each
partition, the eviction policy, and a heap of expiry times.
"""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterable

import numpy as np

from workbench.cache.entry import Entry, Partition
from workbench.cache.eviction import EVICTIONS
from workbench.cache.neighbours import Neighbours


class AnswerCache:
    def __init__(self, max_entries: int = 10_000, eviction: str = "lru") -> None:
        self._max_entries = max_entries
        self._eviction = EVICTIONS[eviction]()
        self._entries: dict[int, Entry] = {}
        self._exact: dict[tuple[Partition, str], int] = {}
        self._neighbours: dict[Partition, Neighbours] = {}
        self._expiries: list[tuple[float, int]] = []  # a heap, which may name entries that have gone
        self._ids = itertools.count()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, partition: Partition, prompt: str, now: float) -> Entry | None:
        with self._lock:
            self.expire(now)
            entry_id = self._exact.get((partition, prompt))
            if entry_id is None:
                return None
            self._eviction.use(entry_id)
            return self._entries[entry_id]

    def nearest(
        self, partitions: Iterable[Partition], vector: np.ndarray, k: int
    ) -> list[tuple[float, Entry]]:
        """Up to k entries with their cosine similarity, best first."""
        with self._lock:
            indexes = filter(None, map(self._neighbours.get, partitions))
            found = sorted((pair for index in indexes for pair in index.search(vector, k)), reverse=True)
            return [(cosine, self._entries[entry_id]) for cosine, entry_id in found[:k]]

    def put(self, entry: Entry, vector: np.ndarray | None) -> None:
        """Without a vector, the entry is found only by its exact prompt."""
        with self._lock:
            # Make room.
            replaced = self._exact.get((entry.partition, entry.prompt))
            if replaced is not None:
                self._remove(replaced)
            if len(self._entries) >= self._max_entries:
                self._remove(self._eviction.victim())

            # Enter it in each structure.
            entry_id = next(self._ids)
            self._entries[entry_id] = entry
            self._exact[entry.partition, entry.prompt] = entry_id
            self._eviction.use(entry_id)
            heapq.heappush(self._expiries, (entry.expires_at, entry_id))
            if len(self._expiries) > 2 * self._max_entries:  # a sorted list is a heap too
                self._expiries = sorted(pair for pair in self._expiries if pair[1] in self._entries)
            if vector is not None:
                if entry.partition not in self._neighbours:
                    self._neighbours[entry.partition] = Neighbours(len(vector))
                self._neighbours[entry.partition].add(entry_id, vector)

    def expire(self, now: float) -> None:
        with self._lock:
            while self._expiries and self._expiries[0][0] <= now:
                _, entry_id = heapq.heappop(self._expiries)
                if entry_id in self._entries:
                    self._remove(entry_id)

    def tick(self, now: float) -> None:
        """An expired entry leaves memory even if nobody looks anything up."""
        self.expire(now)

    def catch_up(self, tenant: str, scope: str) -> None:
        """Learn what other gateways have stored. A cache on its own has none to learn from."""

    def clear(self, belongs: Callable[[str, str], bool]) -> None:
        with self._lock:
            for entry_id, entry in list(self._entries.items()):
                if belongs(entry.partition.tenant, entry.partition.scope):
                    self._neighbours.pop(entry.partition, None)
                    self._remove(entry_id)

    def _remove(self, entry_id: int) -> None:
        entry = self._entries.pop(entry_id)
        del self._exact[entry.partition, entry.prompt]
        self._eviction.remove(entry_id)
        index = self._neighbours.get(entry.partition)
        if index is not None:
            index.remove(entry_id)
            if not index:
                del self._neighbours[entry.partition]
