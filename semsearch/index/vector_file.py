"""Search the vectors that have been written to disk: a FAISS index, and beside it the vectors in half precision."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.index.faiss_library import load_faiss, one_thread
from semsearch.index.folder import DerivedFileError
from semsearch.index.state import Filed

BLOCK = 16_384
_SCORED_DIRECTLY = 4000  # A filter that lets through no more rows than this needs no index.
_TUNED_DEPTH = 100

Found = tuple[np.ndarray, np.ndarray]
"""Rows of the file and their cosines, in no order."""


@dataclass(frozen=True, slots=True)
class Subset:
    """The rows that a search may return."""

    rows: np.ndarray
    bits: np.ndarray
    is_filter: bool
    """A filter's rows may all lie far from the query. Deleted rows leave those that are near it."""

    @classmethod
    def of(cls, mask: np.ndarray, is_filter: bool) -> "Subset":
        return cls(np.flatnonzero(mask), np.packbits(mask, bitorder="little"), is_filter)


class VectorFile:
    """Rows are in the order of their passage numbers. Both files are mapped, and only what is read is loaded."""

    def __init__(self, index: Any, halves: np.ndarray, probes: int, rescored: int) -> None:
        faiss = load_faiss()
        self._owner, self.index = index, faiss.downcast_index(index.index)
        self.numbers: np.ndarray = faiss.vector_to_array(index.id_map)
        self.halves, self.probes, self.rescored = halves, probes, rescored

    @classmethod
    def open(cls, folder: Path, filed: Filed, dimension: int) -> "VectorFile":
        try:
            index = read_index(folder, filed, dimension, mapped=True)
            return cls(index, map_halves(folder / filed.halves, filed.count, dimension), filed.probes, filed.rescored)
        except (OSError, ValueError) as error:
            raise DerivedFileError from error

    def vectors(self, rows: np.ndarray | slice) -> np.ndarray:
        return widen(self.halves[rows])

    def blocks(self, start: int, end: int) -> Iterator[np.ndarray]:
        return (self.vectors(slice(at, min(at + BLOCK, end))) for at in range(start, end, BLOCK))

    def nearest(self, query: np.ndarray, count: int, subset: Subset | None = None) -> Found:
        """Return at least `count` rows if there are that many, among them the closest. The cosines are exact."""
        if subset and len(subset.rows) <= _SCORED_DIRECTLY:
            return self.scored(subset.rows, query)
        count = min(count, len(subset.rows) if subset else len(self.numbers))
        if not self.probes:
            return self.scored(self._search(query, count, 0, subset), query)
        wanted = max(self.rescored, 2 * count, self.rescored * count // _TUNED_DEPTH)
        probes = self.index.nlist if subset and subset.is_filter else self.probes * max(1, count // _TUNED_DEPTH)
        rows = self._search(query, wanted, probes, subset)
        if len(rows) < count:
            rows = self._search(query, wanted, self.index.nlist, subset)
        return self.scored(rows, query)

    def scored(self, rows: np.ndarray, query: np.ndarray) -> Found:
        return rows, cosines(self.vectors(rows), query)

    def _search(self, query: np.ndarray, count: int, probes: int, subset: Subset | None) -> np.ndarray:
        faiss = load_faiss()
        options = faiss.SearchParametersIVF() if probes else faiss.SearchParameters()
        if probes:
            options.nprobe = min(probes, self.index.nlist)
        if subset:
            options.sel = selector = faiss.IDSelectorBitmap(subset.bits)  # noqa: F841 (FAISS keeps no reference)
        with one_thread():
            rows: np.ndarray = self.index.search(query[None], min(count, self.index.ntotal), params=options)[1][0]
        return rows[rows >= 0]


def cosines(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, this gives equal vectors equal scores wherever they stand."""
    return np.asarray(np.einsum("ij,j->i", vectors, query))


def widen(halves: np.ndarray) -> np.ndarray:
    """Convert half to single precision, several times faster than numpy does."""
    return np.asarray(_codec(halves.shape[1]).decode(np.ascontiguousarray(halves).view(np.uint8)))


def map_halves(path: Path, count: int, dimension: int) -> np.ndarray:
    return np.asarray(np.memmap(path, "<f2", "r", shape=(count, dimension)))


def is_whole(folder: Path, filed: Filed, dimension: int) -> bool:
    """The vectors may go on beyond their count, where a writer was stopped while it appended."""
    index, halves = folder / filed.index, folder / filed.halves
    return (
        index.is_file()
        and halves.is_file()
        and index.stat().st_size == filed.index_size
        and halves.stat().st_size >= 2 * dimension * filed.count
    )


def read_index(folder: Path, filed: Filed, dimension: int, mapped: bool) -> Any:
    faiss, path = load_faiss(), folder / filed.index
    try:
        if not is_whole(folder, filed, dimension):
            raise DerivedFileError
        if path.drive and not str(path).isascii():  # FAISS cannot open such a name on Windows.
            with path.open("rb") as file:
                return faiss.read_index(faiss.PyCallbackIOReader(file.read))
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if mapped else 0)
    except (OSError, RuntimeError, MemoryError) as error:
        raise DerivedFileError from error


@cache
def _codec(dimension: int) -> Any:
    faiss = load_faiss()
    return faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16)
