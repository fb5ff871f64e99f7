"""Vector search: a FAISS file that never changes, and the passages added and deleted since."""

import sqlite3
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.errors import SemsearchError, first_line
from semsearch.index import store
from semsearch.index.folder import DerivedFileError, flush_to_disk, fresh_name
from semsearch.index.state import State


class VectorView:
    """The vectors of one generation of an index."""

    def __init__(self, db: sqlite3.Connection, folder: Path, state: State, previous: "VectorView | None") -> None:
        self.generation = state.generation
        self._base: tuple[str | None, str] = state.vector_file, state.fingerprint
        self._end: int = state.next_passage
        self._file: Any
        if previous and previous._base == self._base:
            self._file, start, blocks = previous._file, previous._end, [previous._tail]
        else:
            self._file, start = open_vector_file(folder, state), state.vector_file_end
            blocks = [(np.empty(0, np.int64), np.empty((0, state.dimension), np.float32))]
        numbers, vectors = map(np.concatenate, zip(*blocks, *store.read_vectors(db, ">= ?", start), strict=True))
        deleted = np.array([row[0] for row in db.execute("SELECT number FROM deleted_passages")], np.int64)
        alive = ~np.isin(numbers, deleted)
        self._tail: tuple[np.ndarray, np.ndarray] = numbers[alive], vectors[alive]
        self._deleted = load_faiss().IDSelectorBatch(deleted) if self._file and len(deleted) else None

    def nearest(self, query: np.ndarray, count: int, allowed: np.ndarray | None) -> dict[int, float]:
        """Return the cosines of the closest passages by number, best first."""
        numbers, vectors = self._tail
        # Unlike a matrix product, this gives equal vectors equal scores wherever they stand.
        scores = np.einsum("ij,j->i", vectors, query)
        if allowed is not None:
            passing = np.isin(numbers, allowed)
            numbers, scores = numbers[passing], scores[passing]
        if self._file and self._file.ntotal:
            faiss = load_faiss()
            if allowed is not None:
                selector = faiss.IDSelectorBatch(allowed)
            else:
                selector = faiss.IDSelectorNot(self._deleted) if self._deleted else None
            wanted = min(count, self._file.ntotal)
            [cosines], [found] = self._file.search(query[None], wanted, params=faiss.SearchParameters(sel=selector))
            numbers, scores = np.append(numbers, found[found >= 0]), np.append(scores, cosines[found >= 0])
        best = np.argsort(-scores)[:count]
        return dict(zip(numbers[best].tolist(), scores[best].tolist(), strict=True))


def write_vector_file(db: sqlite3.Connection, folder: Path, state: State) -> None:
    """Write all stored vectors to a new file, and name it in `state`, which the caller then commits."""
    faiss = load_faiss()
    index = faiss.index_factory(state.dimension, "IDMap,SQfp16", faiss.METRIC_INNER_PRODUCT)
    for numbers, vectors in store.read_vectors(db, ">= ?", 0):
        index.add_with_ids(vectors, numbers)
    path = folder / f"{fresh_name('vectors')}.faiss"
    with path.open("wb") as file:  # Through Python, since FAISS overlooks a failure to close the file.
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    flush_to_disk(path)
    state.vector_file, state.vector_file_size = path.name, path.stat().st_size
    state.vector_file_count, state.vector_file_end = index.ntotal, state.next_passage


def has_vector_file(folder: Path, state: State) -> bool:
    path = folder / (state.vector_file or "")
    return path.is_file() and path.stat().st_size == state.vector_file_size


def open_vector_file(folder: Path, state: State) -> Any:
    if state.vector_file is None:
        return None
    faiss, path = load_faiss(), folder / state.vector_file
    try:
        if not has_vector_file(folder, state):
            raise DerivedFileError
        if path.drive and not str(path).isascii():  # FAISS cannot open such a name on Windows.
            with path.open("rb") as file:
                return faiss.read_index(faiss.PyCallbackIOReader(file.read))
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC)
    except (OSError, RuntimeError, MemoryError) as error:
        raise DerivedFileError from error


@cache
def load_faiss() -> Any:
    try:
        import faiss

        faiss.IndexFlat  # noqa: B018 (uninstalling one of two FAISS packages leaves an empty module)
    except (ImportError, RuntimeError, AttributeError) as error:
        raise SemsearchError(
            f"FAISS does not load: {first_line(error)}. faiss-cpu and faiss-gpu break each other: run "
            "`pip uninstall faiss-cpu faiss-gpu`, then install semsearch again."
        ) from error
    return faiss
