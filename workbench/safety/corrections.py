"""Learn from reviewers' decisions, without forgetting what the shipped classifier knows.

The shipped logit stays as it is, and each decided text adds a bump around its own embedding. The bumps
are fitted afresh from all the decisions, so their order does not matter and one can be taken back. Far
from every decided text, nothing changes.

    logit(x) = shipped(x) + sum over decisions i of height[i] * bump(x, centre[i])

Bumps overlap, so their heights are found together: with N decisions, one N x N linear system asks that
each decided text land on its own side. This is kernel ridge regression, and it needs no training run.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.core.similarity import dot_products

_NARROWNESS = 7.0  # a bump falls to half at a cosine of 0.9, and to 3% at 0.5
_MARGIN = 2.0  # the logit that a decided text should reach, on its own side
_SAME_TEXT = 0.99  # of a bump's height
_SLACK = 0.05  # lets two decisions that contradict each other meet in the middle


class Lesson(NamedTuple):
    embedding: np.ndarray
    shipped_logit: float
    positive: bool


class Correction:
    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self._centres = np.stack([lesson.embedding for lesson in lessons])  # [N, D]
        self._shipped = np.array([lesson.shipped_logit for lesson in lessons])  # [N]
        positive = np.array([lesson.positive for lesson in lessons])
        # A text that is already well on its own side is asked to stay where it is.
        wanted = np.where(positive, np.maximum(self._shipped, _MARGIN), np.minimum(self._shipped, -_MARGIN))
        overlap = self._bumps(self._centres) + _SLACK * np.eye(len(lessons))  # [N, N]
        self._heights = np.linalg.solve(overlap, wanted - self._shipped)  # [N]

    def applied(self, embeddings: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """A decided text starts from the logit that it had then, so its decision outlives newer weights."""
        bumps = self._bumps(embeddings)  # [P, N], for P passages
        was_decided = bumps.max(axis=1) > _SAME_TEXT
        nearest = bumps.argmax(axis=1)
        shipped = np.where(was_decided, self._shipped[nearest], logits)
        return np.asarray(shipped + bumps @ self._heights)

    def _bumps(self, embeddings: np.ndarray) -> np.ndarray:
        cosines = dot_products(embeddings, self._centres)
        return np.asarray(np.exp(_NARROWNESS * (cosines - 1)))
