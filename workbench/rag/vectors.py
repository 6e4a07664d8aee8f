"""Three ways to find the nearest vectors, which trade recall for time or memory.

Flat compares the query with every vector. HNSW walks a graph of neighbours. IVF-PQ looks only in the
nearest few clusters, and keeps each vector as a short code.
"""

import math

import faiss
import numpy as np

KINDS = ("flat", "hnsw", "ivf-pq")
_LINKS = 16
_CODE_PARTS = 48
_FEWEST_TO_TRAIN = 64


class VectorIndex:
    def __init__(self, kind: str, vectors: np.ndarray) -> None:
        count, dimensions = vectors.shape
        self.kind = "flat" if kind == "ivf-pq" and count < _FEWEST_TO_TRAIN else kind
        bits = 8 if count >= 10_000 else 4  # each of a part's 2**bits codes needs vectors to be learned from
        recipes = {
            "flat": "Flat",
            "hnsw": f"HNSW{_LINKS}",
            "ivf-pq": f"IVF{math.isqrt(count)},PQ{_CODE_PARTS}x{bits}np",
        }
        self._index = faiss.index_factory(dimensions, recipes[self.kind], faiss.METRIC_INNER_PRODUCT)
        if self.kind == "ivf-pq":
            for clustering in (self._index.cp, self._index.pq.cp):
                clustering.min_points_per_centroid = 1
                clustering.max_points_per_centroid = 40
                clustering.niter = 6
            self._index.train(vectors)
        self._index.add(vectors)

    @property
    def bytes(self) -> int:
        return int(faiss.serialize_index(self._index).nbytes)

    def search(
        self, vector: np.ndarray, k: int, effort: int = 16, allowed: np.ndarray | None = None
    ) -> list[int]:
        """Rows, nearest first. The filter applies inside the search: applied after, it could leave none."""
        options = (
            {}
            if allowed is None
            else {"sel": faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))}
        )
        if self.kind == "hnsw":
            parameters = faiss.SearchParametersHNSW(efSearch=max(k, 4 * effort), **options)
        elif self.kind == "ivf-pq":
            parameters = faiss.SearchParametersIVF(nprobe=effort, **options)
        else:
            parameters = faiss.SearchParameters(**options)
        return [
            row for row in self._index.search(vector[None], k, params=parameters)[1][0].tolist() if row >= 0
        ]
