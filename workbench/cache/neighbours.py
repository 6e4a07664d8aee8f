"""The nearest of a changing set of vectors, in time that hardly grows with their number.

HNSW links each vector to a few near ones, and a search walks the links towards the query, so it reads only a
small share of the vectors. They have the shape [dimensions] and length 1, so an inner product is a cosine.

Such a graph is quick, but cannot forget: paths run through a removed vector, so it is only marked, and still
takes room. When half of a graph is dead, a new one is begun, and each later change carries a few survivors
across. So there is never a pause to rebuild. Redis grows its hash tables in the same way.
"""

import faiss
import numpy as np

_LINKS = 16  # HNSW's M
_BREADTH = 32  # its efSearch: how many candidates a walk keeps in hand
_CARRIED_EACH_TIME = 4
_WORTH_REPLACING = 64  # rows


class _Graph:
    def __init__(self, dimensions: int) -> None:
        self.index = faiss.IndexHNSWFlat(dimensions, _LINKS, faiss.METRIC_INNER_PRODUCT)
        self.rows: dict[int, int] = {}  # of the living, by key
        self._keys: list[int] = []
        self._alive = bytearray()  # a bit for each row

    def add(self, key: int, vector: np.ndarray) -> None:
        row = len(self._keys)
        self.rows[key] = row
        self._keys.append(key)
        if row % 8 == 0:
            self._alive.append(0)
        self._alive[row // 8] |= 1 << (row % 8)
        self.index.add(vector[None])

    def bury(self, row: int) -> None:
        self._alive[row // 8] &= ~(1 << (row % 8))

    def search(self, vector: np.ndarray, k: int) -> list[tuple[float, int]]:
        alive = faiss.IDSelectorBitmap(np.frombuffer(bytes(self._alive), np.uint8))
        parameters = faiss.SearchParametersHNSW(sel=alive, efSearch=_BREADTH)
        (cosines,), (rows,) = self.index.search(vector[None], k, params=parameters)  # a batch of one query
        # FAISS pads its answer with row -1 when it finds fewer than k.
        return [
            (float(cosine), self._keys[row]) for cosine, row in zip(cosines, rows, strict=True) if row >= 0
        ]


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
        """Up to k cosines with their keys, the nearest first."""
        found = [pair for graph in self._graphs for pair in graph.search(vector, k)]
        found.sort(reverse=True)
        return found[:k]

    def _tidy(self) -> None:
        old = self._graphs[0]
        if len(self._graphs) == 1:
            is_mostly_dead = old.index.ntotal > max(_WORTH_REPLACING, 2 * len(old.rows))
            if not is_mostly_dead:
                return
            self._graphs.append(_Graph(old.index.d))

        new = self._graphs[1]
        for _ in range(min(_CARRIED_EACH_TIME, len(old.rows))):
            key, row = old.rows.popitem()
            old.bury(row)
            new.add(key, old.index.reconstruct(row))
        if not old.rows:
            self._graphs = [new]
