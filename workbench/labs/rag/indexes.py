"""Approximate indexes against the exact one: recall, time and memory, all measured here."""

import time
from typing import NamedTuple

import numpy as np

from workbench.core.formatting import duration
from workbench.core.takeaway import Takeaway
from workbench.labs.background import Experiment
from workbench.labs.rag.knobs import RagKnobs
from workbench.rag.vectors import KINDS, VectorIndex

NEIGHBOURS = 10
_QUERIES = 100
_EFFORTS = (1, 4, 8, 16, 32, 64)


class Trial(NamedTuple):
    effort: int
    recall: float
    seconds: float


class IndexReport(NamedTuple):
    kind: str
    megabytes: float
    build_s: float
    trials: list[Trial]

    @property
    def usual(self) -> Trial:
        """At the effort that the pipeline uses."""
        return min(self.trials, key=lambda trial: abs(trial.effort - 16))


def blends(vectors: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Synthetic, but clustered like the real ones: each is one of them, pulled towards two others."""
    chance = np.random.default_rng(seed)
    mixed = vectors[chance.integers(len(vectors), size=count)]
    for _ in range(2):
        mixed = (
            mixed + chance.random((count, 1), np.float32) * vectors[chance.integers(len(vectors), size=count)]
        )
    return np.asarray(mixed / np.linalg.norm(mixed, axis=1, keepdims=True))


class IndexRace(Experiment[list[IndexReport]]):
    def __init__(self, vectors: np.ndarray, knobs: RagKnobs) -> None:
        self._real = vectors
        self._count = knobs.vectors
        self.knobs = knobs
        super().__init__()

    def _work(self) -> None:
        vectors = blends(self._real, self._count, 0)
        queries = blends(self._real, _QUERIES, 1)
        # By score, not by row, so that a vector which ties with a true neighbour counts as one.
        enough = [np.partition(vectors @ query, -NEIGHBOURS)[-NEIGHBOURS] - 1e-6 for query in queries]
        for kind in KINDS:
            if not self._wanted():
                return
            self.doing = f"Building the {kind} index"
            began = time.perf_counter()
            index = VectorIndex(kind, vectors)
            report = IndexReport(kind, index.bytes / 1e6, time.perf_counter() - began, [])
            for effort in _EFFORTS[:1] if kind == "flat" else _EFFORTS:
                began = time.perf_counter()
                found = [index.search(query, NEIGHBOURS, effort) for query in queries]
                seconds = (time.perf_counter() - began) / _QUERIES
                right = sum(
                    (vectors[rows] @ q >= least).sum()
                    for rows, q, least in zip(found, queries, enough, strict=True)
                )
                report.trials.append(Trial(effort, right / (NEIGHBOURS * _QUERIES), seconds))
            self.latest = [*(self.latest or ()), report]


def about_indexes(reports: list[IndexReport]) -> Takeaway:
    flat, hnsw, ivf = reports
    return Takeaway(
        f"Flat takes {duration(flat.usual.seconds)}. HNSW is {flat.usual.seconds / hnsw.usual.seconds:.1f} "
        f"times as fast at {hnsw.usual.recall:.0%} recall, and IVF-PQ {flat.megabytes / ivf.megabytes:.0f} "
        f"times smaller at {ivf.usual.recall:.0%}.",
        "Stay exact until it hurts. Then pay in memory for speed, or in recall for size.",
        hnsw.usual.recall,
    )
