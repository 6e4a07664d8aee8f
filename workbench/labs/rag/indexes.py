"""Approximate indexes against the exact one: recall, time and memory, all measured here."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.formatting import duration
from workbench.core.takeaway import Takeaway
from workbench.labs.background import experiment, for_tab, report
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
        pull = chance.random((count, 1), np.float32)
        others = vectors[chance.integers(len(vectors), size=count)]
        mixed += pull * others
    return np.asarray(mixed / np.linalg.norm(mixed, axis=1, keepdims=True))


@for_tab("Indexes")
@experiment
def race_indexes(real: np.ndarray, knobs: RagKnobs) -> Iterator[list[IndexReport]]:
    """`real` is the passages' own vectors, [passages, dimensions], from which many more are blended."""
    vectors = blends(real, knobs.vectors, seed=0)
    queries = blends(real, _QUERIES, seed=1)
    # A hit is judged by its score, not its row, so that a vector which ties with a true neighbour counts.
    least_scores = [np.partition(vectors @ query, -NEIGHBOURS)[-NEIGHBOURS] - 1e-6 for query in queries]

    def try_effort(index: VectorIndex, effort: int) -> Trial:
        began = time.perf_counter()
        found = [index.search(query, NEIGHBOURS, effort) for query in queries]
        seconds = (time.perf_counter() - began) / _QUERIES
        right = 0
        for rows, query, least in zip(found, queries, least_scores, strict=True):
            right += int((vectors[rows] @ query >= least).sum())
        return Trial(effort, right / (NEIGHBOURS * _QUERIES), seconds)

    reports: list[IndexReport] = []
    for kind in KINDS:
        report(f"Building the {kind} index")
        began = time.perf_counter()
        index = VectorIndex(kind, vectors)
        build_s = time.perf_counter() - began
        efforts = _EFFORTS[:1] if kind == "flat" else _EFFORTS  # a flat index always reads every vector
        trials = [try_effort(index, effort) for effort in efforts]
        reports.append(IndexReport(kind, index.bytes / 1e6, build_s, trials))
        yield list(reports)


def about_indexes(reports: list[IndexReport]) -> Takeaway:
    flat, hnsw, ivf = reports
    return Takeaway(
        f"The exact, flat index takes {duration(flat.usual.seconds)} per query. HNSW is "
        f"{flat.usual.seconds / hnsw.usual.seconds:.1f} times as fast at {hnsw.usual.recall:.0%} recall, "
        f"and IVF-PQ {flat.megabytes / ivf.megabytes:.0f} times smaller at {ivf.usual.recall:.0%}.",
        "Use exact search until it is too slow. Then choose HNSW for speed if the vectors fit in memory, "
        "or IVF-PQ, which compresses them and misses more, if they do not.",
        hnsw.usual.recall,
    )
