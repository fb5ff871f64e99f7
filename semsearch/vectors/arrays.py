"""Arithmetic on arrays of unit vectors, and the FAISS library that speeds it up."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.errors import SemsearchError, first_line

BLOCK_ROWS = 16_384
"""How many rows of a large file are held in memory at a time."""
_QUERIES_A_THREAD = 16
_RESCORED_AT_ONCE = 1024  # These rows stay in the processor's cache.
_MOST_SPARED, _spared = 30_000_000, 0


@cache
def load_faiss() -> Any:
    """Import FAISS on first use. It is slow to import, and breaks if faiss-cpu and faiss-gpu were both installed."""
    try:
        import faiss

        faiss.IndexFlat  # noqa: B018 (uninstalling one of two FAISS packages leaves an empty module)
    except (ImportError, RuntimeError, AttributeError) as error:
        raise SemsearchError(
            f"FAISS does not load: {first_line(error)}. faiss-cpu and faiss-gpu break each other: run "
            "`pip uninstall faiss-cpu faiss-gpu`, then install semsearch again."
        ) from error
    return faiss


def spares_faiss(numbers: int) -> bool:
    """Whether numpy is to do a job on so many numbers. It does until the jobs add up to the time of importing FAISS."""
    global _spared
    _spared += numbers
    return _spared <= _MOST_SPARED and "faiss" not in sys.modules


@contextmanager
def threads_for(queries: int) -> Iterator[None]:
    """Limit FAISS's threads to suit a batch of queries, as idle OpenMP threads spin. It affects this thread only."""
    faiss = load_faiss()
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(max(1, min(threads, queries // _QUERIES_A_THREAD)))
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length one, so that inner product equals cosine. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths == 0, 1, lengths), dtype=np.float32)


def are_finite(vectors: np.ndarray) -> bool:
    """Whether no value is NaN or infinite. One dot product is several times faster than testing each value."""
    return bool(np.isfinite(np.vdot(vectors, vectors)))


def closest(queries: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Return the places of each query's `count` closest vectors, or of all if there are no more."""
    if len(vectors) <= count:
        return np.broadcast_to(np.arange(len(vectors)), (len(queries), len(vectors)))
    if spares_faiss(len(queries) * vectors.size):
        return np.argpartition(-np.einsum("ij,kj->ik", queries, vectors), count)[:, :count]
    faiss = load_faiss()
    with threads_for(len(queries)):
        return np.asarray(faiss.knn(queries, vectors, count, faiss.METRIC_INNER_PRODUCT)[1])


def rescored(queries: np.ndarray, rows: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return each query's exact cosine with each of its rows, which is the same in any batch. -1 gets -inf."""
    is_row, scores = rows >= 0, np.full(rows.shape, -np.inf, np.float32)
    wanted, ends = rows[is_row], np.cumsum(is_row.sum(axis=1)).tolist()
    found, query = np.empty(len(wanted), np.float32), 0
    for first in range(0, len(wanted), _RESCORED_AT_ONCE):
        block, at = vectors(wanted[first : first + _RESCORED_AT_ONCE]), first
        while at < first + len(block):
            end = min(ends[query], first + len(block))
            found[at:end] = exact_cosines(block[at - first : end - first], queries[query])
            at, query = end, query + (end == ends[query])
    scores[is_row] = found
    return scores


def exact_cosines(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Return each vector's cosine with a query. Unlike a matrix product, it gives equal vectors equal scores."""
    return np.asarray(np.einsum("ij,j->i", vectors, query))


def garbled_rows(vectors: np.ndarray) -> np.ndarray:
    """Return the rows that are not of length one, which in stored vectors means damage."""
    return np.flatnonzero(~(abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01))


def widen(fp16: np.ndarray) -> np.ndarray:
    """Convert half to single precision, several times faster than numpy does."""
    if spares_faiss(fp16.size):
        return fp16.astype(np.float32)
    return np.asarray(_codec(fp16.shape[1]).decode(np.ascontiguousarray(fp16).view(np.uint8)))


@cache
def _codec(dimension: int) -> Any:
    faiss = load_faiss()
    return faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16)


def map_fp16(path: Path, count: int, dimension: int) -> np.ndarray:
    """Memory-map the first `count` rows of a file of fp16 vectors."""
    return np.asarray(np.memmap(path, "<f2", "r", shape=(count, dimension)))


@dataclass(frozen=True)
class RowSubset:
    """The rows that a search may return: as numbers, as a bitmap, and as a FAISS selector over that bitmap."""

    rows: np.ndarray
    bits: np.ndarray
    is_filter: bool
    """True for a user's filter, whose rows may all lie far from the query. False if it only hides deleted rows."""

    @classmethod
    def of(cls, mask: np.ndarray, is_filter: bool) -> "RowSubset":
        bits = np.packbits(mask, bitorder="little")
        return cls(np.flatnonzero(mask), bits, is_filter)

    @cached_property
    def selector(self) -> Any:
        return load_faiss().IDSelectorBitmap(self.bits)
