"""Search the vectors on disk: a FAISS index proposes candidates, and a file of fp16 rows gives their exact cosines.

Copies of a passage share one row, since thousands of equal rows would crowd out all other candidates.
"""

import hashlib
import os
import weakref
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.files import DerivedFileError, MappedFiles, checksum
from semsearch.vectors.arrays import RowSubset, closest, load_faiss, map_fp16, spares_faiss, threads_for, widen
from semsearch.vectors.ivf import IvfSearcher, Tuning

ROW_RECORD = np.dtype([("number", "<i8"), ("row", "<i4"), ("hash", "<u8")])
"""The table file has one of these for each passage, in the order of their numbers."""

SCORED_DIRECTLY = 4000
"""A filter that lets through no more rows than this is searched by brute force."""
_READ_ROWS = 5000


class RowTable:
    """Each passage's number and row, and each row's hash."""

    def __init__(self, records: np.ndarray) -> None:
        self.numbers, self.rows = records["number"].copy(), records["row"].copy()
        self.count = int(self.rows.max(initial=-1)) + 1
        self.has_copies = self.count < len(records)
        self.hashes = np.empty(self.count, np.uint64)
        self.hashes[self.rows] = records["hash"]

    @cached_property
    def by_row(self) -> np.ndarray:
        return np.argsort(self.rows, kind="stable")


class RowPassages:
    """Maps rows back to the passages that a search may return."""

    def __init__(self, table: RowTable, is_passing: np.ndarray | None) -> None:
        self._table, self._is_passing = table, is_passing

    def row_mask(self) -> np.ndarray:
        assert self._is_passing is not None
        return np.asarray(self._lists[2] > 0) if self._table.has_copies else self._is_passing

    def passages(self, rows: np.ndarray, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Turn each query's scored rows into passage numbers with scores, among them the best `count`."""
        if not self._table.has_copies:
            return self._table.numbers[rows], scores
        numbers, starts, sizes = self._lists
        order = np.argsort(-scores, kind="stable")[:, :count]
        rows, scores = np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)
        ends = np.where(rows < 0, 0, sizes[rows]).cumsum(axis=1).clip(max=count)
        taken = np.diff(ends, prepend=0)
        query, place = np.divmod(np.arange(rows.size).repeat(taken.ravel()), max(1, rows.shape[1]))
        column = np.arange(len(query)) - np.searchsorted(query, query)
        shape = len(rows), ends.max(initial=0)
        found, own_scores = np.zeros(shape, np.int64), np.full(shape, -np.inf, np.float32)
        found[query, column] = numbers[starts[rows[query, place]] + column - (ends - taken)[query, place]]
        own_scores[query, column] = scores[query, place]
        return found, own_scores

    @cached_property
    def _lists(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The passage numbers, row after row; where each row's start; and how many it has."""
        table, order = self._table, self._table.by_row
        order = order if self._is_passing is None else order[self._is_passing[order]]
        sizes = np.bincount(table.rows[order], minlength=table.count)
        return table.numbers[order], sizes.cumsum() - sizes, sizes


def row_hashes(fp16: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row. Any change within eight bytes of a row changes its hash."""
    lanes = np.ascontiguousarray(fp16).view(f"<u{np.gcd(8, 2 * fp16.shape[1])}")
    return np.asarray(np.einsum("ij,j->i", lanes, _odd_numbers(lanes.shape[1])))


@cache
def _odd_numbers(count: int) -> np.ndarray:
    return np.asarray(np.frombuffer(hashlib.shake_128(b"rows").digest(8 * count), "<u8") | np.uint64(1))


@dataclass(frozen=True, slots=True)
class VectorFiles:
    """The names and checksums of the vector files, and what they hold."""

    fp16: str
    """The distinct vectors, row after row."""
    table: str
    """Each passage's row: see `RowTable`."""
    index: str = ""
    """The FAISS index of the rows."""
    codes: str = ""
    """The IVF codes of the rows that were appended since the FAISS index was written."""
    codes_size: int = 0
    codes_checksum: int = 0
    index_checksum: int = 0
    table_checksum: int = 0
    rows: int = 0
    passages: int = 0
    end: int = 0
    """Passages from this number on are newer than the files."""
    tuning: Tuning | None = None
    """None if the FAISS index is exact."""
    recall: float = 1.0
    trained_rows: int = 0
    tuned_rows: int = 0
    """How many rows there were when the IVF lists were made, and when the search was last tuned."""

    def are_intact(self, folder: Path, dimension: int) -> bool:
        """Check the files. Those that grow may go on beyond their count, where a writer was killed in appending."""
        index, fp16, table, codes = (folder / name for name in (self.index, self.fp16, self.table, self.codes))
        return (
            all(path.is_file() for path in (index, fp16, table))
            and checksum(index) == self.index_checksum
            and checksum(table, self.passages * ROW_RECORD.itemsize) == self.table_checksum
            and (not self.codes or (codes.is_file() and checksum(codes, self.codes_size) == self.codes_checksum))
            and fp16.stat().st_size >= 2 * dimension * self.rows
        )

    def read_codes(self, folder: Path) -> np.ndarray:
        try:
            return np.fromfile(folder / self.codes, np.uint8, self.codes_size) if self.codes else np.empty(0, np.uint8)
        except OSError as error:
            raise DerivedFileError from error

    def read_index(self, folder: Path, dimension: int, mapped: bool) -> Any:
        """Open the FAISS index as it was written, or raise `DerivedFileError` if any of the files is damaged."""
        faiss, path = load_faiss(), folder / self.index
        try:
            if not self.are_intact(folder, dimension):
                raise DerivedFileError
            if path.drive and not str(path).isascii():  # FAISS cannot open such a name on Windows.
                with path.open("rb") as file:
                    return faiss.read_index(faiss.PyCallbackIOReader(file.read))
            return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if mapped else 0)
        except (OSError, RuntimeError, MemoryError) as error:
            raise DerivedFileError from error


class VectorReader:
    """The vector files, open for searching. It loads all the 4-bit codes, but only the fp16 rows that are read."""

    def __init__(self, folder: Path, files: VectorFiles, dimension: int) -> None:
        self.files, self.dimension, self._folder = files, dimension, folder
        if not files.are_intact(folder, dimension):
            raise DerivedFileError
        self._ivf = files.tuning and IvfSearcher(self.index, files.tuning, files.read_codes(folder))
        self.mapped = MappedFiles([folder / files.index, folder / files.fp16])
        try:
            self.table = RowTable(np.fromfile(folder / files.table, ROW_RECORD, files.passages))
            self._fp16 = map_fp16(folder / files.fp16, files.rows, dimension)
            self._descriptor = os.open(folder / files.fp16, os.O_RDONLY)
        except (OSError, ValueError) as error:
            raise DerivedFileError from error
        weakref.finalize(self, os.close, self._descriptor)
        self._reads_left = _READ_ROWS if hasattr(os, "pread") else 0

    @cached_property
    def index(self) -> Any:
        """An exact index is opened only when FAISS is needed. If a writer has deleted it by then, it is made here."""
        try:
            return self.files.read_index(self._folder, self.dimension, mapped=True)
        except DerivedFileError:
            if self.files.tuning:
                raise
        index = load_faiss().IndexFlatIP(self.dimension)
        index.add(self.vectors(slice(None)))
        return index

    def vectors(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return some rows in float32. The file is too large to checksum on opening, so each row is checked here."""
        if not (row_hashes(fp16 := self._read(rows)) == self.table.hashes[rows]).all():
            raise DerivedFileError(self.files)
        return widen(fp16)

    def candidates(self, queries: np.ndarray, count: int, subset: RowSubset | None = None) -> np.ndarray:
        """Return for each query the rows that may be among its closest `count`, padded with -1."""
        count = min(count, len(subset.rows) if subset else self.files.rows)
        # FAISS uses a matrix product only for batches of this size, and only that repays widening all the rows.
        is_product = not self._ivf and (
            spares_faiss(queries.size * self.files.rows)
            or queries.size >= load_faiss().cvar.distance_compute_blas_threshold
        )
        if is_product and not subset:
            return closest(queries, self.vectors(slice(None)), count)
        if subset and (len(subset.rows) <= SCORED_DIRECTLY or is_product):
            return np.asarray(subset.rows[closest(queries, self.vectors(subset.rows), count)])
        if self._ivf:
            return self._ivf.candidates(queries, count, subset)
        options = load_faiss().SearchParameters(sel=subset and subset.selector)
        with threads_for(len(queries)):
            return np.asarray(self.index.search(queries, count, params=options)[1])

    def _read(self, rows: np.ndarray | slice) -> np.ndarray:
        """Read the first few thousand rows by system call, as touching one mapped row can page in megabytes."""
        if isinstance(rows, slice) or not 0 < len(rows) <= self._reads_left:
            return np.asarray(self._fp16[rows])
        self._reads_left -= len(rows)
        size = self._fp16[0].nbytes
        data = b"".join(os.pread(self._descriptor, size, size * row).ljust(size, b"\0") for row in rows.tolist())
        return np.frombuffer(data, "<f2").reshape(len(rows), -1)
