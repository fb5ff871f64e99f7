"""Vectors of length one, on which all the rest relies."""

import numpy as np


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length one, so that inner product equals cosine. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths == 0, 1, lengths), dtype=np.float32)
