"""The one writer, and the order in which it commits.

Vectors are committed first, then keyword additions, then the documents, then keyword deletions.
A crash between any two leaves only too much in the derived files, which the next writer clears.
"""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.encoding.encoder import Encoder
from semsearch.index import store
from semsearch.index.binding import bind
from semsearch.index.chunking import whole_passage
from semsearch.index.database import Database, storage_error, transaction
from semsearch.index.embedder import Chunked, Embedder
from semsearch.index.folder import DerivedFileError, tidy, writer_lock
from semsearch.index.keywords import KeywordWriter, open_keywords, write_keywords
from semsearch.index.state import State
from semsearch.index.store import Entry
from semsearch.index.vectors import has_vector_file, write_vector_file
from semsearch.progress import progress_bar

log = logging.getLogger(__name__)

_SMALL_TAIL = 1000
_MOST_PENDING = 10_000


@dataclass(frozen=True, slots=True)
class Put:
    """Add a document, or replace the one with its id."""

    entry: Entry
    weight: float = 1
    """How far this takes the progress bar."""
    vector: np.ndarray | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    documents: Sequence[int]


@dataclass(frozen=True, slots=True)
class Note:
    """Bookkeeping, which commits no earlier than the changes before it."""

    sql: str
    arguments: Sequence[Any]


Change = Put | Delete | Note


@contextmanager
def writing(database: Database, encoder: Callable[[State], Encoder], wait: bool = True) -> Iterator["Writer"]:
    """Lock the index and mend what a crash or damage left. On success, bring the derived files up to date."""
    try:
        with writer_lock(database.folder, wait), database.connection() as db:
            writer = Writer(db, database.folder, encoder)
            try:
                writer.recover()
                yield writer
                writer.finish()
            finally:
                writer.close()
    except OSError as error:
        raise storage_error(database.folder, error) from error


class Writer:
    def __init__(self, db: sqlite3.Connection, folder: Path, encoder: Callable[[State], Encoder]) -> None:
        self.db, self.state = db, State.read(db)
        self._folder, self._encoder = folder, encoder
        self._keywords: KeywordWriter | None = None
        self._changed = self.has_rebuilt = False

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.db, self._encoder(self.state))

    @property
    def embedded(self) -> int:
        return self.embedder.embedded if "embedder" in vars(self) else 0

    def apply(self, changes: Iterable[Change], advance: Callable[[float], object] = lambda _: None) -> None:
        """Commit the changes in order, a few seconds' worth at a time."""
        pending: list[Change] = []
        size = 0
        for change in changes:
            pending.append(change)
            if isinstance(change, Put) and change.vector is None:
                size += len(change.entry.extract.text)
            if (size and size >= self.embedder.budget) or len(pending) >= _MOST_PENDING:
                self._commit(pending, advance)
                self._refresh_vector_file(growth=1.0)
                pending, size = [], 0
        if pending:
            self._commit(pending, advance)

    def change_model(self, encoder: Encoder) -> None:
        """Embed the stored text again. The old passages answer until one transaction replaces them all."""
        self.embedder = embedder = Embedder(self.db, encoder)
        with progress_bar("Embedding again", self.state.documents, "doc", unit_scale=True) as bar:
            batch: list[Chunked] = []
            size = 0
            for position, (_, extract) in enumerate(store.read_extracts(self.db), 1):
                batch.append(embedder.chunk(extract))
                size += len(extract.text)
                if size >= embedder.budget or position == self.state.documents:
                    embedder.embed(batch, len(batch), bar.update)
                    batch, size = [], 0
        bind(self.state, encoder, self._folder)
        with transaction(self.db):
            for number, extract in store.read_extracts(self.db):
                self.state.passages -= len(store.delete_passages(self.db, [number]))
                self._insert_passages(number, embedder.chunk(extract))
            self._write_derived_files(keywords=True, vectors=True)
        self._changed = True

    def rebuild(self, keywords: bool, vectors: bool) -> None:
        with transaction(self.db):
            self._write_derived_files(keywords, vectors)
        self.has_rebuilt = True

    def recover(self) -> None:
        try:
            self._keywords = KeywordWriter(open_keywords(self._folder, self.state))
            if self._keywords.count() > self.state.passages:
                deleted = [row[0] for row in self.db.execute("SELECT number FROM deleted_passages")]
                self._keywords.delete(deleted, from_number=self.state.next_passage)
                self._keywords.commit()
            keywords_lost = self._keywords.count() != self.state.passages
        except DerivedFileError:
            keywords_lost = True
        vectors_lost = self.state.vector_file is not None and not has_vector_file(self._folder, self.state)
        if keywords_lost or vectors_lost:
            log.info("Rebuilding the search files of %s from its database.", self._folder)
            self.rebuild(keywords_lost, vectors_lost)

    def finish(self) -> None:
        if self._changed:  # Otherwise the spares are those of an interrupted run, which may yet go on.
            with transaction(self.db):
                store.sweep_vectors(self.db)
            self.db.executescript("PRAGMA incremental_vacuum")
        self._refresh_vector_file(growth=0.1)
        tidy(self._folder, self.state)

    def close(self) -> None:
        if self._keywords:
            with suppress(OSError):  # Only merging is left to fail, and every commit stands without it.
                self._keywords.close()

    def _commit(self, changes: list[Change], advance: Callable[[float], object]) -> None:
        assert self._keywords is not None
        puts = [change for change in changes if isinstance(change, Put)]
        chunked = self._store_vectors(puts, advance) if puts else []
        doomed = {number for change in changes if isinstance(change, Delete) for number in change.documents}
        doomed.update(row[0] for row in store.find_documents(self.db, (put.entry.id for put in puts)).values())
        with transaction(self.db):
            deleted = store.delete_passages(self.db, list(doomed))
            store.delete_documents(self.db, list(doomed))
            for put, document in zip(puts, chunked, strict=True):
                self._keywords.add(enumerate(document.inputs(), self.state.next_passage))
                self._insert_passages(store.insert_document(self.db, put.entry), document)
            for note in changes:
                if isinstance(note, Note):
                    self.db.execute(note.sql, note.arguments)
            if puts:
                self._keywords.commit()
            if puts or doomed:
                self._changed = True
                self.state.documents += len(puts) - len(doomed)
                self.state.passages -= len(deleted)
                self.state.write(self.db)
        if deleted:
            self._keywords.delete(deleted)
            self._keywords.commit()

    def _store_vectors(self, puts: list[Put], advance: Callable[[float], object]) -> list[Chunked]:
        weight = sum(put.weight for put in puts)
        if self.state.model is not None:
            chunked = [self.embedder.chunk(put.entry.extract) for put in puts]
            self.embedder.embed(chunked, weight, advance)
            return chunked
        vectors = np.array([put.vector for put in puts], dtype="<f2")
        keys = [store.digest(vector.tobytes()) for vector in vectors]
        with transaction(self.db):
            store.insert_vectors(self.db, keys, vectors)
        advance(weight)
        extracts = (put.entry.extract for put in puts)
        return [Chunked(each.text, [whole_passage(each)], [key]) for each, key in zip(extracts, keys, strict=True)]

    def _insert_passages(self, number: int, document: Chunked) -> None:
        state = self.state
        store.insert_passages(self.db, number, document.text, document.passages, document.keys, state.next_passage)
        state.next_passage += len(document.passages)
        state.passages += len(document.passages)

    def _refresh_vector_file(self, growth: float) -> None:
        """Write the file again once the changes since have grown to some share of it."""
        state = self.state
        deleted = self.db.execute("SELECT count(*) FROM deleted_passages").fetchone()[0]
        changes = state.next_passage - state.vector_file_end + deleted
        if changes > max(_SMALL_TAIL, growth * state.vector_file_count) or (state.passages and not state.vector_file):
            self.rebuild(keywords=False, vectors=True)

    def _write_derived_files(self, keywords: bool, vectors: bool) -> None:
        if keywords:
            self.close()
            self._keywords = KeywordWriter(write_keywords(self.db, self._folder, self.state))
        if vectors:
            write_vector_file(self.db, self._folder, self.state)
            self.db.execute("DELETE FROM deleted_passages")
        self.state.write(self.db)
