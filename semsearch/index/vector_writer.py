"""Write the vector files from SQLite: anew, or by adding what is newer than they are."""

import os
import sqlite3
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.drafts import flush_to_disk
from semsearch.encoding.devices import Device
from semsearch.index import approximate, store
from semsearch.index.damage import DerivedFileError, GarbledError, checksum
from semsearch.index.faiss_library import load_faiss
from semsearch.index.folder import fresh_name
from semsearch.index.gpu import find_gpu
from semsearch.index.state import Filed, State
from semsearch.index.vector_file import BLOCK, are_unit, map_halves, read_index, widen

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
        and state.passages <= _RETRAIN_GROWTH * filed.trained
        and not _has_many_deleted(db, filed)
    ):
        try:
            index = read_index(folder, filed, state.dimension, mapped=False)
        except DerivedFileError:
            pass
        else:
            _finish(folder, state, filed, index, _append(db, folder, filed, state.dimension))
            return
    write_vectors(db, folder, state, device)


def write_vectors(db: sqlite3.Connection, folder: Path, state: State, device: Device) -> None:
    """Write new files of all stored vectors, and name them in `state`, which the caller commits."""
    db.execute("DELETE FROM deleted_passages")
    state.vectors = None
    if not state.passages:
        return
    faiss, filed = load_faiss(), Filed(halves=f"{fresh_name('vectors')}.f16", trained=state.passages)
    (folder / filed.halves).touch()
    numbers = _append(db, folder, filed, state.dimension)
    if len(numbers) <= EXACT_PASSAGES:
        inner = faiss.index_factory(state.dimension, "SQfp16", faiss.METRIC_INNER_PRODUCT)
    else:
        inner = approximate.trained_index(
            map_halves(folder / filed.halves, len(numbers), state.dimension), find_gpu(device)
        )
    _finish(folder, state, filed, faiss.IndexIDMap(inner), numbers)


def _append(db: sqlite3.Connection, folder: Path, filed: Filed, dimension: int) -> np.ndarray:
    """Readers map only the rows that their state counts, so those after them are free to write."""
    numbers = [np.empty(0, np.int64)]
    with (folder / filed.halves).open("r+b") as file:
        file.seek(2 * dimension * filed.count)
        for own, halves in store.read_halves(db, filed.end):
            if not are_unit(widen(halves)):
                raise GarbledError
            numbers.append(own)
            file.write(halves.data)
        file.flush()
        os.fsync(file.fileno())
    return np.concatenate(numbers)


def _finish(folder: Path, state: State, filed: Filed, index: Any, numbers: np.ndarray) -> None:
    """Add the appended rows to the index, and write it under a new name."""
    faiss, count = load_faiss(), filed.count + len(numbers)
    for start in range(0, len(numbers), 4 * BLOCK):  # Mapping a part at a time keeps the file out of memory.
        own = numbers[start : start + 4 * BLOCK]
        end = filed.count + start + len(own)
        index.add_with_ids(widen(map_halves(folder / filed.halves, end, state.dimension)[-len(own) :]), own)
    if count > EXACT_PASSAGES and count > _RETUNE_GROWTH * filed.tuned:
        filed = approximate.tuned(filed, index, folder / filed.halves)
    path = folder / f"{fresh_name('vectors')}.faiss"
    with path.open("wb") as file:  # Through Python, since FAISS overlooks a failure to close the file.
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    flush_to_disk(path)
    state.vectors = replace(filed, index=path.name, checksum=checksum(path), count=count, end=state.next_passage)


def _has_many_deleted(db: sqlite3.Connection, filed: Filed) -> bool:
    return bool(
        db.execute("SELECT count(*) FROM deleted_passages").fetchone()[0] > max(_TAIL, _DELETED_SHARE * filed.count)
    )
