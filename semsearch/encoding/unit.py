"""Vectors of length one, on which all the rest relies."""

import numpy as np


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length one, so that inner product equals cosine. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths == 0, 1, lengths), dtype=np.float32)


def are_finite(vectors: np.ndarray) -> bool:
    """For numbers far too small to overflow when squared. One product is several times faster than a test of each."""
    return bool(np.isfinite(np.vdot(vectors, vectors)))
