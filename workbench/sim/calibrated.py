"""This computer as a replica: step times fitted to steps that were timed on it.

A laptop's CPU has no data sheet that a roofline could trust. But a step's time still follows the same few
counts, so it can be learned by timing steps of many sizes:

    seconds = fixed + f(tokens) + a * tokens sampled + b * context read + c * pairs attended

f is made of straight pieces, so that it can be flat while the step is memory-bound and steep after that. The
whole is linear in its weights, so least squares finds them. The simulator then runs on these step times
exactly as on a GPU's, and so it can be checked against the real engine.
"""

from dataclasses import dataclass

import numpy as np

from workbench.core.errors import InvalidInput
from workbench.engine.work import Work

# A step's time is taken to be straight between these sizes. It bends where memory gives way to arithmetic.
_BENDS = (2, 4, 8, 32)


@dataclass(frozen=True)
class Timings:
    hardware: str
    kv_tokens: int
    max_context: int
    steps: list[tuple[Work, float]]


@dataclass(frozen=True)
class Calibrated:
    hardware: str
    kv_tokens: int
    max_context: int
    weights: tuple[float, ...]
    dollars_per_hour: float = 0.1  # assumed
    gpus: int = 1

    def transfer_bytes(self, tokens: float) -> float:
        raise InvalidInput("Moving a KV cache is modelled only for GPUs. Take step times from the roofline.")

    def step_s(self, work: Work) -> float:
        return sum(weight * term for weight, term in zip(self.weights, _terms(work), strict=True))


def fit(timings: Timings) -> Calibrated:
    terms = np.array([_terms(work) for work, _ in timings.steps])  # [steps, terms]
    seconds = np.array([seconds for _, seconds in timings.steps])  # [steps]
    weights = fit_weights(terms, seconds, np.ones(len(seconds)))
    return Calibrated(timings.hardware, timings.kv_tokens, timings.max_context, tuple(weights.tolist()))


def fit_weights(terms: np.ndarray, seconds: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Least squares, with no weight below zero, so that more work can never take less time."""
    root = np.sqrt(importance)
    # Noise grows with a step's size, so errors count relative to a first guess at it.
    scale = _non_negative(terms * (root / seconds)[:, None], root) @ terms.T
    # A step that something else on the machine interrupted counts as at most three times that guess.
    return _non_negative(terms * (root / scale)[:, None], root * np.minimum(seconds / scale, 3))


def _terms(work: Work) -> list[float]:
    edges = zip((1, *_BENDS), (*_BENDS, np.inf), strict=True)
    tokens_in_each_piece = [max(0, min(work.tokens, high) - low) for low, high in edges]
    return [1, *tokens_in_each_piece, work.written, work.context, work.pairs]


def _non_negative(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Fit, leave out the term that takes away the most time, and fit again, until none takes any away."""
    kept = np.ones(terms.shape[1], dtype=bool)
    weights = np.zeros(terms.shape[1])
    while True:
        weights[:] = 0
        weights[kept] = np.linalg.lstsq(terms[:, kept], targets)[0]
        if weights.min() >= 0:
            return weights
        kept[(weights * terms.mean(axis=0)).argmin()] = False
