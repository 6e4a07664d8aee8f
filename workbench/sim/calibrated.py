"""This computer as a replica: step times fitted to steps that were timed on it."""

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
    """Least squares, with no weight below zero, so that more work can never take less time."""
    terms = np.array([_terms(work) for work, _ in timings.steps])
    seconds = np.array([seconds for _, seconds in timings.steps])
    # Noise grows with a step's size, so errors count relative to a first guess at it.
    scale = _non_negative(terms / seconds[:, None], np.ones(len(seconds))) @ terms.T
    weights = _non_negative(terms / scale[:, None], np.minimum(seconds / scale, 3))
    return Calibrated(timings.hardware, timings.kv_tokens, timings.max_context, tuple(weights.tolist()))


def _terms(work: Work) -> list[float]:
    edges = zip((1, *_BENDS), (*_BENDS, np.inf), strict=True)
    return [
        1,
        *(max(0, min(work.tokens, high) - low) for low, high in edges),
        work.written,
        work.context,
        work.pairs,
    ]


def _non_negative(terms: np.ndarray, targets: np.ndarray) -> np.ndarray:
    kept = np.ones(terms.shape[1], dtype=bool)
    weights = np.zeros(terms.shape[1])
    while True:
        weights[:] = 0
        weights[kept] = np.linalg.lstsq(terms[:, kept], targets)[0]
        if weights.min() >= 0:
            return weights
        kept[(weights * terms.mean(axis=0)).argmin()] = False
