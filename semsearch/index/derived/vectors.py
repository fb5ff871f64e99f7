"""Vector search in one generation of an index: the files, and the passages added and deleted since."""

import ctypes
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semsearch.choices import Device
from semsearch.files import DerivedFileError
from semsearch.index import store
from semsearch.index.store import Connection, FilterMask, State
from semsearch.vectors import (
    SCORED_DIRECTLY,
    GpuCopy,
    RowPassages,
    RowSubset,
    VectorFiles,
    VectorReader,
    closest,
    create_vector_files,
    extend_vector_files,
    rescored,
    widen,
)

_MOST_RECENT = 1000  # Passages newer than the files, which every reader holds in memory.
_DELETED_SHARE = 0.1
_RETRAIN_GROWTH = 3


class _Selection(NamedTuple):
    """What a search may return of the files."""

    members: RowPassages
    subset: RowSubset | None
    copy: GpuCopy | None


class VectorView:
    """The vectors of one commit: the files, less the deleted passages, plus the newer ones held in memory."""

    def __init__(
        self, db: Connection, folder: Path, state: State, device: Device, previous: "VectorView | None"
    ) -> None:
        """What has not changed since the `previous` view is taken from it."""
        self.generation, self.files, self._end = state.generation, state.vector_files, state.next_passage
        self._device = device
        self._lineage = state.keyword_folder  # This name changes if the index is replaced, or its model is.
        self._file: VectorReader | None
        self._copy: GpuCopy | None
        if (
            previous
            and (previous.files, previous._lineage) == (self.files, self._lineage)
            and previous._end <= self._end
        ):
            self._file, self._copy = previous._file, previous._copy
            start, blocks = previous._end, [(previous._numbers, previous._recent)]
        else:
            if previous:
                _give_back_memory()
            self._file = VectorReader(folder, state.vector_files, state.dimension) if state.vector_files else None
            self._copy = GpuCopy(self._file, device) if self._file else None
            start = state.vector_files.end if state.vector_files else 0
            blocks = [(np.empty(0, np.int64), np.empty((0, state.dimension), np.float32))]
        blocks += ((numbers, widen(fp16)) for numbers, fp16 in store.checked_vectors(db, start))
        numbers, vectors = map(np.concatenate, zip(*blocks, strict=True))
        deleted = np.array(store.deleted_passages(db), np.int64)
        alive = ~np.isin(numbers, deleted)
        self._numbers: np.ndarray = numbers[alive]
        self._recent: np.ndarray = vectors if alive.all() else vectors[alive]
        self._filtered: tuple[FilterMask, _Selection] | None = None
        if self._file:
            self._is_alive = ~np.isin(self._file.table.numbers, deleted) if len(deleted) else None
            members = RowPassages(self._file.table, self._is_alive)
            subset = RowSubset.of(members.row_mask(), False) if len(deleted) else None
            self._unfiltered = _Selection(members, subset, self._copy)

    def has_shrunk(self) -> bool:
        return bool(self._file and self._file.mapped.have_shrunk())

    def nearest(self, queries: np.ndarray, count: int, allowed: FilterMask | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and cosines of each query's closest passages, best first."""
        numbers, recent = self._numbers, self._recent
        if allowed is not None:
            passing = allowed.mask[numbers]
            numbers, recent = numbers[passing], recent[passing]
        places = closest(queries, recent, count)
        numbers, scores = numbers[places], rescored(queries, places, recent.__getitem__)
        if self._file:
            members, subset, copy = self._unfiltered if allowed is None else self._passing(self._file, allowed)
            rows = copy.candidates(queries, count, subset if allowed is None else None) if copy else None
            rows = self._file.candidates(queries, count, subset) if rows is None else rows
            on_disk, disk_scores = members.passages(rows, rescored(queries, rows, self._file.vectors), count)
            numbers, scores = np.hstack((numbers, on_disk)), np.hstack((scores, disk_scores))
        best = np.lexsort((numbers, -scores))[:, : min(count, np.isfinite(scores).sum(axis=1).min())]
        return np.take_along_axis(numbers, best, 1), np.take_along_axis(scores, best, 1)

    def vectors(self, numbers: list[int]) -> np.ndarray:
        """Return the vectors of passages that this generation has."""
        wanted = np.array(numbers, dtype=np.int64)
        is_new = wanted >= (self.files.end if self.files else 0)
        found = np.empty((len(wanted), self._recent.shape[1]), dtype=np.float32)
        found[is_new] = self._recent[np.searchsorted(self._numbers, wanted[is_new])]
        if self._file:
            table = self._file.table
            found[~is_new] = self._file.vectors(table.rows[np.searchsorted(table.numbers, wanted[~is_new])])
        return found

    def _passing(self, file: VectorReader, allowed: FilterMask) -> _Selection:
        filtered = self._filtered
        if filtered is None or filtered[0] is not allowed:
            is_passing = allowed.mask[file.table.numbers]
            members = RowPassages(file.table, is_passing if self._is_alive is None else is_passing & self._is_alive)
            subset = RowSubset.of(members.row_mask(), True)
            copy = GpuCopy(file, self._device, subset.rows) if len(subset.rows) > SCORED_DIRECTLY else None
            self._filtered = filtered = allowed, _Selection(members, subset, copy)
        return filtered[1]


def are_vectors_stale(db: Connection, state: State) -> bool:
    """Whether so many passages were added or deleted since the files were written that searches would slow down."""
    if (files := state.vector_files) is None:
        return state.passages > 0
    return state.next_passage - files.end > _MOST_RECENT or _has_many_deleted(db, files) or not state.passages


def refresh_vectors(db: Connection, folder: Path, state: State, device: Device) -> None:
    """Bring the files up to date, by appending if that is enough. The caller commits `state`, which names them."""
    files = state.vector_files
    if files and files.tuning and not _has_many_deleted(db, files):
        with suppress(DerivedFileError):
            if files.rows + state.next_passage - files.end <= _RETRAIN_GROWTH * files.trained_rows:
                files = extend_vector_files(folder, files, store.checked_vectors(db, files.end), state.dimension)
                state.vector_files = replace(files, end=state.next_passage)
                return
    write_vectors(db, folder, state, device)


def write_vectors(db: Connection, folder: Path, state: State, device: Device) -> None:
    """Write new files of all the stored vectors. The caller commits `state`, which names them."""
    store.forget_deleted_passages(db)
    files = (
        create_vector_files(folder, store.checked_vectors(db, 0), state.dimension, device) if state.passages else None
    )
    state.vector_files = files and replace(files, end=state.next_passage)


def _has_many_deleted(db: Connection, files: VectorFiles) -> bool:
    return store.count_deleted_passages(db) > max(_MOST_RECENT, _DELETED_SHARE * files.passages)


def _give_back_memory() -> None:
    """Return freed memory to the system. glibc would keep an old file's codes for each thread that loaded one."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
