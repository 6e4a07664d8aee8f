"""A logistic regression from the entailment model's state to the chance of each verdict.

The model's own last layer asks whether a passage strictly implies a statement, so it refuses most
paraphrases, and it has never seen an imperative. Its states know more than that layer lets out. This head
takes the layer's place, and `scripts/fit_marker.py` fits it to marked answers.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.core.resources import DATA
from workbench.marking.marks import Verdict

HEAD_FILE = DATA / "marking" / "head.npz"

# Chosen from the cross-validation that the fitting script prints.
_MADE_FROM = 0.6
_NOT_MADE_BELOW = 0.3
_MADE_PER_CONTRADICTED = 6  # crediting an opposite is the worst mistake, so these odds are asked for too
_CONTRADICTED_FROM = 0.65


class Chances(NamedTuple):
    made: float
    contradicted: float
    missing: float

    @property
    def verdict(self) -> Verdict:
        if self.made >= _MADE_FROM and self.made >= _MADE_PER_CONTRADICTED * self.contradicted:
            return "made"
        if self.made >= _NOT_MADE_BELOW:
            return "unsure"
        return "contradicted" if self.contradicted >= _CONTRADICTED_FROM else "missing"


@dataclass(frozen=True)
class Head:
    weights: np.ndarray  # a row for each of the Chances
    biases: np.ndarray

    def chances(self, state: np.ndarray) -> Chances:
        logits = self.weights @ state + self.biases
        odds = np.exp(logits - logits.max())
        return Chances(*(odds / odds.sum()).tolist())

    def save(self, path: Path) -> None:
        np.savez(path, weights=self.weights.astype(np.float32), biases=self.biases.astype(np.float32))


@functools.cache
def fitted_head() -> Head:
    with np.load(HEAD_FILE, allow_pickle=False) as stored:
        return Head(stored["weights"], stored["biases"])
