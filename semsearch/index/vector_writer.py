"""Write the vector files from SQLite: anew, or by adding what is newer than they are."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.drafts import flush_to_disk
from semsearch.encoding.devices import Device
from semsearch.index import approximate, store
from semsearch.index.damage import DerivedFileError, GarbledVectorError, checksum
from semsearch.index.faiss_library import load_faiss
from semsearch.index.folder import fresh_name
from semsearch.index.gpu import find_gpu
from semsearch.index.state import Filed, State
from semsearch.index.vector_file import BLOCK, garbled_rows, map_halves, read_index, widen
from semsearch.index.vector_rows import RECORD, RowTable, row_hashes

EXACT_PASSAGES = 20_000
"""Up to here an exact search takes about two milliseconds."""
_TAIL = 1000
_DELETED_SHARE = 0.1
_RETRAIN_GROWTH = 3
_RETUNE_GROWTH = 1.5


def is_stale(db: sqlite3.Connection, state: State) -> bool:
    """Whether enough has changed that searches would notice. One document never has."""
    filed = state.vectors
    if filed is None:
        return state.passages > 0
    return state.next_passage - filed.end > _TAIL or _has_many_deleted(db, filed) or not state.passages


def refresh_vectors(db: sqlite3.Connection, folder: Path, state: State, device: Device) -> None:
    """Bring the files up to date as cheaply as serves, and name them in `state`, which the caller commits."""
    filed = state.vectors
    if (
        filed
        and filed.probes
        and filed.table
        and state.passages <= _RETRAIN_GROWTH * filed.trained
        and not _has_many_deleted(db, filed)
    ):
        with suppress(DerivedFileError):
            index = read_index(folder, filed, state.dimension, mapped=False)
            _finish(folder, state, _append(db, folder, filed, state.dimension), index)
            return
    write_vectors(db, folder, state, device)


def write_vectors(db: sqlite3.Connection, folder: Path, state: State, device: Device) -> None:
    """Write new files of all stored vectors, and name them in `state`, which the caller commits."""
    db.execute("DELETE FROM deleted_passages")
    if not state.passages:
        state.vectors = None
        return
    faiss, name = load_faiss(), fresh_name("vectors")
    filed = Filed(halves=f"{name}.f16", table=f"{name}.rows", trained=state.passages)
    (folder / filed.halves).touch()
    (folder / filed.table).touch()
    filed = _append(db, folder, filed, state.dimension)
    if filed.count <= EXACT_PASSAGES:
        index = faiss.index_factory(state.dimension, "SQfp16", faiss.METRIC_INNER_PRODUCT)
    else:
        halves = map_halves(folder / filed.halves, filed.count, state.dimension)
        index = approximate.trained_index(halves, find_gpu(device))
        del halves  # What has been read of it stays in memory until then.
    _finish(folder, state, filed, index)


def checked_halves(db: sqlite3.Connection, start: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Like `store.read_halves`, but at the end, raise for the vectors that are no longer of length one."""
    garbled = []
    for numbers, halves in store.read_halves(db, start):
        garbled += numbers[garbled_rows(widen(halves))].tolist()
        yield numbers, halves
    if garbled:
        raise GarbledVectorError(garbled, store.owners_of(db, garbled))


def _append(db: sqlite3.Connection, folder: Path, filed: Filed, dimension: int) -> Filed:
    """Add the newer passages to both files. Readers use only what their state counts, so the rest is free to write."""
    old, numbers, hashes = RowTable.read(folder, filed), [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
    assert old.hashes is not None
    with (folder / filed.halves).open("r+b") as file:
        file.seek(2 * dimension * filed.count)
        for own, halves in checked_halves(db, filed.end):
            numbers.append(own)
            hashes.append(row_hashes(halves))
            file.write(halves.data)
        file.flush()
        records = np.empty(sum(map(len, numbers)), RECORD)
        records["number"], records["hash"] = np.concatenate(numbers), np.concatenate(hashes)
        records["row"] = _share_rows(folder / filed.halves, dimension, old.hashes, records["hash"])
        count = int(records["row"].max(initial=filed.count - 1)) + 1
        with suppress(PermissionError):  # Windows refuses while a reader has the file mapped.
            file.truncate(2 * dimension * count)
        os.fsync(file.fileno())
    with (folder / filed.table).open("r+b") as file:
        file.seek(RECORD.itemsize * filed.passages)
        file.write(records.tobytes())
        file.flush()
        os.fsync(file.fileno())
    total = zlib.crc32(records.tobytes(), filed.table_checksum)
    return replace(filed, count=count, passages=filed.passages + len(records), table_checksum=total)


def _share_rows(path: Path, dimension: int, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Of the rows just appended, drop those that repeat an earlier one, and return where each is now."""
    hashes, own = np.concatenate([old, new]), len(old) + np.arange(len(new))
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    leaders = firsts[groups[len(old) :]]
    if (leaders == own).all():
        return own
    halves = np.memmap(path, "<u2", "r+", shape=(len(hashes), dimension))
    for start in range(0, len(repeats := np.flatnonzero(leaders != own)), BLOCK):
        part = repeats[start : start + BLOCK]
        unlike = part[(halves[own[part]] != halves[leaders[part]]).any(axis=1)]
        leaders[unlike] = own[unlike]
    kept = own[leaders == own]
    for start in range(0, len(kept), BLOCK):
        part = kept[start : start + BLOCK]
        halves[len(old) + start : len(old) + start + len(part)] = halves[part]
    halves.flush()
    return np.where(leaders < len(old), leaders, len(old) + np.searchsorted(kept, leaders))


def _finish(folder: Path, state: State, filed: Filed, index: Any) -> None:
    """Add the appended rows to the index, and write it under a new name."""
    faiss = load_faiss()
    for start in range(index.ntotal, filed.count, 4 * BLOCK):  # Mapping a part at a time keeps the file out of memory.
        end = min(start + 4 * BLOCK, filed.count)
        index.add(widen(map_halves(folder / filed.halves, end, state.dimension)[start:]))
    if filed.count > EXACT_PASSAGES and filed.count > _RETUNE_GROWTH * filed.tuned:
        filed = approximate.tuned(filed, index, folder / filed.halves)
    path = folder / f"{fresh_name('vectors')}.faiss"
    with path.open("wb") as file:  # Through Python, since FAISS overlooks a failure to close the file.
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    flush_to_disk(path)
    state.vectors = replace(filed, index=path.name, checksum=checksum(path), end=state.next_passage)


def _has_many_deleted(db: sqlite3.Connection, filed: Filed) -> bool:
    return bool(
        db.execute("SELECT count(*) FROM deleted_passages").fetchone()[0] > max(_TAIL, _DELETED_SHARE * filed.passages)
    )
