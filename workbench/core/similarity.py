"""Compare vectors on the request's own thread.

For `a @ b.T`, NumPy's BLAS library starts a thread on every core, and those threads then spin for a tenth of
a second in case more work comes. That is just when a model's worker wants the cores: it made reranking take
twice as long. Our products take under a millisecond on one thread.
"""

import numpy as np


def dot_products(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of each vector with each of the others, which for unit vectors are cosines.

    [count, dimensions] and [others, dimensions] give [count, others]. One vector alone gives [others].
    """
    return np.asarray(np.vecdot(vectors[..., None, :], others))
