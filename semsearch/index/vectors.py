"""Vector search in one generation of an index: the files, and the passages added and deleted since."""

import ctypes
import sqlite3
import sys
from pathlib import Path

import numpy as np

from semsearch.encoding.devices import Device
from semsearch.index import store
from semsearch.index.fields import Allowed
from semsearch.index.gpu_copy import GpuCopy
from semsearch.index.state import State
from semsearch.index.vector_file import SCORED_DIRECTLY, Subset, VectorFile, closest, rescored, widen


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
        blocks += ((numbers, widen(halves)) for numbers, halves in store.read_halves(db, start))
        numbers, vectors = map(np.concatenate, zip(*blocks, strict=True))
        deleted = np.array([row[0] for row in db.execute("SELECT number FROM deleted_passages")], np.int64)
        alive = ~np.isin(numbers, deleted)
        self._numbers: np.ndarray = numbers[alive]
        self._tail: np.ndarray = vectors if alive.all() else vectors[alive]
        self._alive = Subset.of(~np.isin(self._file.numbers, deleted), False) if self._file and len(deleted) else None
        self._filtered: tuple[Allowed, Subset, GpuCopy | None] | None = None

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
            rows = self._filed_candidates(self._file, queries, count, allowed)
            numbers = np.hstack((numbers, self._file.numbers[rows]))
            scores = np.hstack((scores, rescored(queries, rows, self._file.vectors)))
        best = np.lexsort((numbers, -scores))[:, : min(count, np.isfinite(scores).sum(axis=1).min())]
        return np.take_along_axis(numbers, best, 1), np.take_along_axis(scores, best, 1)

    def vectors(self, numbers: list[int]) -> np.ndarray:
        """Return the vectors of passages that this generation has."""
        wanted = np.array(numbers, dtype=np.int64)
        is_new = wanted >= (self.filed.end if self.filed else 0)
        found = np.empty((len(wanted), self._tail.shape[1]), dtype=np.float32)
        found[is_new] = self._tail[np.searchsorted(self._numbers, wanted[is_new])]
        if self._file:
            found[~is_new] = self._file.vectors(np.searchsorted(self._file.numbers, wanted[~is_new]))
        return found

    def _filed_candidates(
        self, file: VectorFile, queries: np.ndarray, count: int, allowed: Allowed | None
    ) -> np.ndarray:
        subset, copy = self._alive, self._copy
        if allowed is not None:
            filtered = self._filtered
            if filtered is None or filtered[0] is not allowed:
                passing = Subset.of(allowed.mask[file.numbers], True)
                own = GpuCopy(file, self._device, passing.rows) if len(passing.rows) > SCORED_DIRECTLY else None
                self._filtered = filtered = allowed, passing, own
            _, subset, copy = filtered
        rows = copy.candidates(queries, count, self._alive if allowed is None else None) if copy else None
        return file.candidates(queries, count, subset) if rows is None else rows


def _give_back_memory() -> None:
    """glibc would keep the codes of an earlier file for each thread that has ever loaded one."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
