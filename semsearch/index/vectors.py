"""Vector search in one generation of an index: the files, and the passages added and deleted since."""

import ctypes
import sqlite3
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semsearch.encoding.devices import Device
from semsearch.index.filters import Allowed
from semsearch.index.gpu_copy import GpuCopy
from semsearch.index.state import State
from semsearch.index.vector_file import SCORED_DIRECTLY, Subset, VectorFile, closest, rescored, widen
from semsearch.index.vector_rows import Members
from semsearch.index.vector_writer import checked_halves


class _Selection(NamedTuple):
    """What a search may return of the files."""

    members: Members
    subset: Subset | None
    copy: GpuCopy | None


class VectorView:
    def __init__(
        self, db: sqlite3.Connection, folder: Path, state: State, device: Device, previous: "VectorView | None"
    ) -> None:
        """What has not changed since the `previous` view is taken from it."""
        self.generation, self.filed, self._end = state.generation, state.vectors, state.next_passage
        self._device = device
        self._lineage = state.keyword_folder  # Another index has another, and so has this one under another model.
        self._file: VectorFile | None
        self._copy: GpuCopy | None
        if (
            previous
            and (previous.filed, previous._lineage) == (self.filed, self._lineage)
            and previous._end <= self._end
        ):
            self._file, self._copy = previous._file, previous._copy
            start, blocks = previous._end, [(previous._numbers, previous._tail)]
        else:
            if previous:
                _give_back_memory()
            self._file = VectorFile(folder, state.vectors, state.dimension) if state.vectors else None
            self._copy = GpuCopy(self._file, device) if self._file else None
            start = state.vectors.end if state.vectors else 0
            blocks = [(np.empty(0, np.int64), np.empty((0, state.dimension), np.float32))]
        blocks += ((numbers, widen(halves)) for numbers, halves in checked_halves(db, start))
        numbers, vectors = map(np.concatenate, zip(*blocks, strict=True))
        deleted = np.array([row[0] for row in db.execute("SELECT number FROM deleted_passages")], np.int64)
        alive = ~np.isin(numbers, deleted)
        self._numbers: np.ndarray = numbers[alive]
        self._tail: np.ndarray = vectors if alive.all() else vectors[alive]
        self._filtered: tuple[Allowed, _Selection] | None = None
        if self._file:
            self._is_alive = ~np.isin(self._file.table.numbers, deleted) if len(deleted) else None
            members = Members(self._file.table, self._is_alive)
            subset = Subset.of(members.row_mask(), False) if len(deleted) else None
            self._unfiltered = _Selection(members, subset, self._copy)

    def is_cut(self) -> bool:
        return bool(self._file and self._file.mapped.have_shrunk())

    def nearest(self, queries: np.ndarray, count: int, allowed: Allowed | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and cosines of each query's closest passages, best first."""
        numbers, tail = self._numbers, self._tail
        if allowed is not None:
            passing = allowed.mask[numbers]
            numbers, tail = numbers[passing], tail[passing]
        places = closest(queries, tail, count)
        numbers, scores = numbers[places], rescored(queries, places, tail.__getitem__)
        if self._file:
            members, subset, copy = self._unfiltered if allowed is None else self._passing(self._file, allowed)
            rows = copy.candidates(queries, count, subset if allowed is None else None) if copy else None
            rows = self._file.candidates(queries, count, subset) if rows is None else rows
            filed, filed_scores = members.passages(rows, rescored(queries, rows, self._file.vectors), count)
            numbers, scores = np.hstack((numbers, filed)), np.hstack((scores, filed_scores))
        best = np.lexsort((numbers, -scores))[:, : min(count, np.isfinite(scores).sum(axis=1).min())]
        return np.take_along_axis(numbers, best, 1), np.take_along_axis(scores, best, 1)

    def vectors(self, numbers: list[int]) -> np.ndarray:
        """Return the vectors of passages that this generation has."""
        wanted = np.array(numbers, dtype=np.int64)
        is_new = wanted >= (self.filed.end if self.filed else 0)
        found = np.empty((len(wanted), self._tail.shape[1]), dtype=np.float32)
        found[is_new] = self._tail[np.searchsorted(self._numbers, wanted[is_new])]
        if self._file:
            table = self._file.table
            found[~is_new] = self._file.vectors(table.rows[np.searchsorted(table.numbers, wanted[~is_new])])
        return found

    def _passing(self, file: VectorFile, allowed: Allowed) -> _Selection:
        filtered = self._filtered
        if filtered is None or filtered[0] is not allowed:
            is_passing = allowed.mask[file.table.numbers]
            members = Members(file.table, is_passing if self._is_alive is None else is_passing & self._is_alive)
            subset = Subset.of(members.row_mask(), True)
            copy = GpuCopy(file, self._device, subset.rows) if len(subset.rows) > SCORED_DIRECTLY else None
            self._filtered = filtered = allowed, _Selection(members, subset, copy)
        return filtered[1]


def _give_back_memory() -> None:
    """glibc would keep the codes of an earlier file for each thread that has ever loaded one."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
