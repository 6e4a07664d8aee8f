"""Three ways to find the nearest vectors, which trade recall for time or memory.

The vectors are [count, dimensions] and of length 1, so an inner product is a cosine. Recall is the share of
the true nearest neighbours that a search finds.

Flat compares the query with every vector. It is exact, and its time grows with their number.

HNSW links each vector to its near neighbours, in layers like a skip list's. A search starts in the sparse top
layer and walks towards the query, so it reads few vectors. It keeps them all, and the links as well.

IVF-PQ saves memory too. The inverted file (IVF) clusters the vectors, and a search opens only the nearest few
clusters. Product quantization (PQ) cuts a vector into parts, and stores for each part only the number of the
nearest entry in a learned codebook. So 384 floats, 1,536 bytes, become 48 bytes or fewer, and every score is
an estimate.
"""

import math

import faiss
import numpy as np

KINDS = ("flat", "hnsw", "ivf-pq")
_LINKS = 16  # HNSW's M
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
            # The clusters and the codebooks are learned by k-means: here briefly, and from a sample.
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
        """Rows, nearest first. More `effort` buys recall with time: a wider walk, or more clusters.

        `allowed` is a mask, [count]. It applies inside the search: applied after, it could leave no rows.
        """
        options = {}
        if allowed is not None:
            options["sel"] = faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))
        if self.kind == "hnsw":
            parameters = faiss.SearchParametersHNSW(efSearch=max(k, 4 * effort), **options)
        elif self.kind == "ivf-pq":
            parameters = faiss.SearchParametersIVF(nprobe=effort, **options)
        else:
            parameters = faiss.SearchParameters(**options)
        _scores, rows = self._index.search(vector[None], k, params=parameters)  # each [1, k]
        return [row for row in rows[0].tolist() if row >= 0]  # FAISS pads with -1 if it finds fewer
