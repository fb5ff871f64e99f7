"""Which passages share each row of the vector files, and a checksum of each row.

Copies of a passage have one row between them. Thousands of rows of their own would crowd out all other candidates.
"""

import hashlib
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from semsearch.index.damage import DerivedFileError, checksum
from semsearch.index.state import Filed

RECORD = np.dtype([("number", "<i8"), ("row", "<i4"), ("hash", "<u8")])
"""One for each passage, in the order of their numbers. Rows are in the order of their first passages."""


class RowTable:
    def __init__(self, numbers: np.ndarray, rows: np.ndarray, hashes: np.ndarray | None) -> None:
        """Each array has an element for each passage. Format 1 has no hashes."""
        self.numbers, self.rows, self.count = numbers, rows, int(rows.max(initial=-1)) + 1
        self.has_copies = self.count < len(rows)
        self.hashes = hashes
        """By row."""
        if hashes is not None and self.has_copies:
            self.hashes = np.empty(self.count, np.uint64)
            self.hashes[rows] = hashes

    @classmethod
    def read(cls, folder: Path, filed: Filed) -> "RowTable":
        if not is_table_whole(folder, filed):
            raise DerivedFileError
        records = np.fromfile(folder / filed.table, RECORD, filed.passages)
        return cls(*(records[name].copy() for name in ("number", "row", "hash")))

    @cached_property
    def by_row(self) -> np.ndarray:
        return np.argsort(self.rows, kind="stable")


class Members:
    """The passages of each row that a search may return."""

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


def row_hashes(halves: np.ndarray) -> np.ndarray:
    """Any change to eight bytes of a row changes its hash."""
    lanes = np.ascontiguousarray(halves).view(f"<u{np.gcd(8, 2 * halves.shape[1])}")
    return np.asarray(np.einsum("ij,j->i", lanes, _odd_numbers(lanes.shape[1])))


def is_table_whole(folder: Path, filed: Filed) -> bool:
    """It may go on beyond its count, where a writer was stopped while it appended."""
    path = folder / filed.table
    return path.is_file() and checksum(path, filed.passages * RECORD.itemsize) == filed.table_checksum


@cache
def _odd_numbers(count: int) -> np.ndarray:
    return np.asarray(np.frombuffer(hashlib.shake_128(b"rows").digest(8 * count), "<u8") | np.uint64(1))
