"""The nearest of a changing set of vectors, in time that hardly grows with their number.

An HNSW graph is quick, but cannot forget: a removed vector is only marked, and still takes room. When
half of a graph is dead, a new one is begun, and each later change carries a few survivors across. So
there is never a pause to rebuild.
"""

import faiss
import numpy as np

_LINKS = 16
_BREADTH = 32
_CARRIED_EACH_TIME = 4
_WORTH_REPLACING = 64


class _Graph:
    def __init__(self, dimensions: int) -> None:
        self.index = faiss.IndexHNSWFlat(dimensions, _LINKS, faiss.METRIC_INNER_PRODUCT)
        self.rows: dict[int, int] = {}  # of the living, by key
        self._keys: list[int] = []
        self._alive = bytearray()  # a bit for each row

    def add(self, key: int, vector: np.ndarray) -> None:
        row = self.rows[key] = len(self._keys)
        self._keys.append(key)
        self._alive += bytes(row % 8 == 0)
        self._alive[row // 8] |= 1 << row % 8
        self.index.add(vector[None])

    def bury(self, row: int) -> None:
        self._alive[row // 8] &= ~(1 << row % 8)

    def search(self, vector: np.ndarray, k: int) -> list[tuple[float, int]]:
        alive = faiss.IDSelectorBitmap(np.frombuffer(bytes(self._alive), np.uint8))
        cosines, rows = self.index.search(
            vector[None], k, params=faiss.SearchParametersHNSW(sel=alive, efSearch=_BREADTH)
        )
        return [(float(c), self._keys[row]) for c, row in zip(cosines[0], rows[0], strict=True) if row >= 0]


class Neighbours:
    def __init__(self, dimensions: int) -> None:
        self._graphs = [_Graph(dimensions)]  # the newest last

    def __len__(self) -> int:
        return sum(len(graph.rows) for graph in self._graphs)

    def add(self, key: int, vector: np.ndarray) -> None:
        self._graphs[-1].add(key, vector)
        self._tidy()

    def remove(self, key: int) -> None:
        for graph in self._graphs:
            if key in graph.rows:
                graph.bury(graph.rows.pop(key))
        self._tidy()

    def search(self, vector: np.ndarray, k: int) -> list[tuple[float, int]]:
        return sorted((found for graph in self._graphs for found in graph.search(vector, k)), reverse=True)[
            :k
        ]

    def _tidy(self) -> None:
        old = self._graphs[0]
        if len(self._graphs) == 1 and old.index.ntotal > max(_WORTH_REPLACING, 2 * len(old.rows)):
            self._graphs.append(_Graph(old.index.d))
        if len(self._graphs) == 2:
            for _ in range(min(_CARRIED_EACH_TIME, len(old.rows))):
                key, row = old.rows.popitem()
                old.bury(row)
                self._graphs[1].add(key, old.index.reconstruct(row))
            self._graphs = self._graphs if old.rows else self._graphs[1:]
