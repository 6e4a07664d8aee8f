"""Fit the head that reads a prompt's opening: a support vector machine. `fit_safety.py` runs this.

Its kernel is closeness of meaning plus overlap of wording. The support vectors become the head's landmarks,
and the wording half, being linear, folds into one weight for each n-gram.
"""

from collections.abc import Sequence

import numpy as np
from safety_corpus import FOLDS, Example
from scipy import sparse
from sklearn.svm import SVC

from workbench.safety.features import NGRAM_COLUMNS, closeness, ngram_features
from workbench.safety.heads import Head

STRENGTH = 2.0
WORDING_SHARE = 0.5
LOGITS_PER_MARGIN = 4.0  # puts its scores on the scale of the other heads
_KEPT_DIMENSIONS = 256


def view_of(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre, and axes that scale each dimension and keep the principal components, for smaller weights."""
    centre = embeddings.mean(axis=0)
    spread = embeddings.std(axis=0)
    scaled = (embeddings - centre) / spread
    components = np.linalg.eigh(scaled.T @ scaled)[1][:, -_KEPT_DIMENSIONS:]
    return centre, (components / spread[:, None]).astype(np.float16)


def wording_matrix(ngrams: Sequence[tuple[np.ndarray, float]]) -> sparse.csr_matrix:
    columns, values = zip(*ngrams, strict=True)
    sizes = [len(row) for row in columns]
    cells = np.repeat(values, sizes), np.concatenate(columns), np.cumsum([0, *sizes])
    return sparse.csr_matrix(cells, shape=(len(ngrams), NGRAM_COLUMNS))


def fit_machines(
    texts: list[str], embeddings: np.ndarray, labels: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> tuple[Head, list[Head]]:
    """The head, and for each fold a head that never saw it."""
    wording = wording_matrix([ngram_features(text) for text in texts]).astype(np.float32)
    kernel = closeness(embeddings, embeddings) + WORDING_SHARE * (wording @ wording.T).toarray()

    def head_of(rows: np.ndarray) -> Head:
        machine = SVC(C=STRENGTH, kernel="precomputed")
        machine.fit(kernel[np.ix_(rows, rows)], labels[rows], weights[rows])
        pull = LOGITS_PER_MARGIN * machine.dual_coef_[0].astype(np.float32)
        support = np.flatnonzero(rows)[machine.support_]
        bias = LOGITS_PER_MARGIN * float(machine.intercept_[0])
        return Head(embeddings[support], pull, WORDING_SHARE * (wording[support].T @ pull), bias)

    learned = weights > 0
    return head_of(learned), [head_of(learned & (folds != fold)) for fold in range(FOLDS)]


def fit_opening(
    examples: list[Example], texts: list[str], embeddings: np.ndarray, folds: np.ndarray
) -> tuple[Head, np.ndarray]:
    """The head, and each example's logit from a head that never saw its fold."""
    labels = np.array([example.positive for example in examples])
    weights = np.array([example.weight for example in examples])
    head, blind_heads = fit_machines(texts, embeddings, labels, weights, folds)
    logits = np.zeros(len(examples))
    for fold, blind in enumerate(blind_heads):
        held = np.flatnonzero(folds == fold)
        logits[held] = blind.logits(embeddings[held], [ngram_features(texts[at]) for at in held])
    return head, logits
