"""A head: one linear model on the meaning and the wording of a text. `features.py` explains both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workbench.safety.features import closeness

Embed = Callable[[Sequence[str]], np.ndarray]
Ngrams = tuple[NDArray[np.int64], float]


@dataclass(frozen=True)
class Head:
    landmarks: NDArray[np.float32]  # [L, D]
    landmark_weights: NDArray[np.float32]  # [L]
    ngram_weights: NDArray[np.float32]  # [NGRAM_COLUMNS]
    bias: float

    def logits(self, embeddings: np.ndarray, ngrams: Sequence[Ngrams]) -> np.ndarray:
        """From the embeddings [P, D] and the n-grams of P passages, to their logits [P]."""
        meaning = closeness(embeddings, self.landmarks) @ self.landmark_weights
        wording = np.array([self.ngram_weights[columns].sum() * value for columns, value in ngrams])
        return np.asarray(meaning + wording + self.bias)
