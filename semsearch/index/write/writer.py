"""The one writer, and the order in which it commits.

Vectors are committed first, then keyword additions, then the documents, then keyword deletions. A crash between two of
these can leave extra vectors or keywords, which the next writer clears, but never too few.
"""

import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from semsearch.choices import Device
from semsearch.document import Extract
from semsearch.encoding import Encoder, Model, OutsideEncoder, are_alike
from semsearch.errors import SemsearchError
from semsearch.files import DerivedFileError
from semsearch.index import store
from semsearch.index.derived.folder import tidy, writer_lock
from semsearch.index.derived.keywords import (
    KeywordWriter,
    file_keywords,
    has_much_waste,
    may_wait,
    note_deleted,
    resume_keywords,
    unfiled_keywords,
    write_keywords,
)
from semsearch.index.derived.vectors import are_vectors_stale, refresh_vectors, write_vectors
from semsearch.index.models import ModelLoader, bind_model, restore_model
from semsearch.index.shards import Shard
from semsearch.index.store import (
    DISK_ERRORS,
    FORMAT_VERSION,
    Analysis,
    Connection,
    Database,
    GarbledVectorError,
    State,
    StorageError,
)
from semsearch.index.write.changes import (
    Change,
    Delete,
    DeleteSource,
    MarkUnsettled,
    Put,
    SaveSource,
    SetMetadata,
    StampFile,
)
from semsearch.index.write.embedder import Analyser, Embedder, Job
from semsearch.processes import rare_collections
from semsearch.progress import progress_bar
from semsearch.sequences import first_few

log = logging.getLogger(__name__)

_MOST_PENDING = 20_000
# In a long run, new vectors go into the files this often: until then every reader holds them in memory.
_EXTEND_SECONDS, _REBUILD_SECONDS = 5, 60


_Analysed = tuple[Change, Analysis | None]


@dataclass(frozen=True, slots=True)
class _Batch:
    """Changes that commit together, once their vectors are there."""

    changes: list[Change]
    puts: list[Put]
    analyses: list[Analysis]
    job: Job | None = None
    vectors: np.ndarray | None = None
    """Those that came with the documents."""


@contextmanager
def writing(database: Database, models: ModelLoader, wait: bool = True) -> Iterator["Writer"]:
    """Lock the index and mend what a crash or damage left. On success, bring the derived files up to date."""
    try:
        with writer_lock(database.folder, wait), database.connection() as db, store.large_cache(db):
            database.verify_once(db)
            writer = Writer(db, database, models)
            try:
                writer.recover()
                yield writer
                with _after_commit(database):
                    writer.finish()
            finally:
                writer.close()
                with suppress(StorageError, OSError):  # What a failure left may be what fills the disk.
                    writer.tidy()
            writer.refuse_replaced()
    except OSError as error:
        raise store.storage_error(database.folder, error) from error


@contextmanager
def _after_commit(database: Database) -> Iterator[None]:
    """Turn a failure into a warning, since the change is already committed and the next writer will catch up."""
    try:
        yield
    except GarbledVectorError as error:
        log.warning("%s", database.garbled(error))
    except DISK_ERRORS as error:
        log.warning("The search files were not brought up to date. %s", store.storage_error(database.folder, error))


class Writer:
    """Applies changes to an index. Get one from `writing`."""

    def __init__(self, db: Connection, database: Database, models: ModelLoader) -> None:
        self.db, self.state = db, State.read(db)
        self._database, self._identity = database, database.identity
        self.folder, self._encoder, self._device = database.folder, models.encoder, models.hardware.device
        self._keywords: KeywordWriter | None = None
        self._has_added = self._has_deleted = self.has_rebuilt = False

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.db, self._encoder(self.state))

    @property
    def embedded(self) -> int:
        return self.embedder.embedded if "embedder" in vars(self) else 0

    @rare_collections()
    def apply(self, changes: Iterable[Change], advance: Callable[[float], object] = lambda _: None) -> None:
        """Commit the changes in order, a few seconds' worth at a time.

        While one batch is embedded, the one before it is written and the one after it is read.
        """
        pause = _EXTEND_SECONDS if self.state.vector_files and self.state.vector_files.tuning else _REBUILD_SECONDS
        earlier, refresh_at = None, time.monotonic() + pause
        with closing(self._analysed(changes)) as analysed:
            for batch in map(self._start, self._batches(analysed)):
                if earlier:
                    self._commit(earlier, advance)
                if (now := time.monotonic()) > refresh_at:
                    with _after_commit(self._database):
                        self._refresh_vectors()
                    refresh_at = time.monotonic() + max(pause, 20 * (time.monotonic() - now))
                earlier = batch
        if earlier:
            self._commit(earlier, advance)

    def change_model(self, encoder: Encoder) -> None:
        """Embed the stored text again. The old passages answer until one transaction replaces them all."""
        is_namesake = encoder.model.fingerprint == self.state.fingerprint
        if is_namesake and isinstance(encoder, OutsideEncoder) and not are_alike(encoder.profile, self.state.profile):
            raise SemsearchError(
                f"{encoder.name} gives other vectors than it did for this index. Give the new model another name, or "
                "index into a new folder."
            )
        self.embedder = embedder = Embedder(self.db, encoder)

        def stored() -> Generator[tuple[int, str, Analysis], None, None]:
            with closing(embedder.analyser.stream(store.read_extracts(self.db), lambda row: (row[1], False))) as rows:
                yield from ((number, extract.text, analysis) for (number, extract), analysis in rows if analysis)

        with (
            progress_bar("Embedding again", self.state.documents, "doc", unit_scale=True) as bar,
            closing(stored()) as rows,
        ):
            batch, size = [], 0
            for position, (_, text, analysis) in enumerate(rows, 1):
                batch.append((text, analysis))
                size += len(text)
                if size >= embedder.budget or position == self.state.documents:
                    embedder.finish(embedder.start(batch), len(batch), bar.update)
                    batch, size = [], 0
        bind_model(self.state, encoder, self.folder)
        with store.transaction(self.db), closing(stored()) as rows:
            for number, _, analysis in rows:
                self.state.passages -= len(store.delete_passages(self.db, [number]))
                self._count_passages(store.insert_passages(self.db, [(number, analysis)], self.state.next_passage))
            store.insert_fields(self.db, store.stored_owners(self.db))
            self._write_derived_files(keywords=True, vectors=True)
        self._has_deleted = True

    def rebuild(self, keywords: bool, vectors: bool) -> None:
        with store.transaction(self.db):
            self._write_derived_files(keywords, vectors)
        self.has_rebuilt = True

    def become_shard(self, asked: str | None) -> None:
        if (shard := Shard.of(self.state, asked)) and list(shard) != self.state.shard:
            self.state.shard = list(shard)
            with store.transaction(self.db):
                store.forget_file_stamps(self.db)
                self.state.write(self.db)

    def restore_model(self, original: Model | None = None) -> None:
        if restore_model(self.state, self.folder, original):
            with store.transaction(self.db):
                self.state.write(self.db)

    def recover(self) -> None:
        """Upgrade an old format, and undo what a killed writer or damage did to the search files."""
        self.tidy()
        if store.stored_format(self.db) < FORMAT_VERSION:
            log.info("Upgrading %s to format %d. Nothing is embedded again.", self.folder, FORMAT_VERSION)
            store.create_tables(self.db)
        try:
            self._keywords = resume_keywords(self.folder, self.state)
            state, count = self.state, self._keywords.count()
            if count > state.filed_passages + len(state.lingering):
                self._keywords.delete([*store.deleted_passages(self.db), *state.lingering], state.filed_end)
                self._keywords.commit()
                state.lingering, count = [], self._keywords.count()
                with store.transaction(self.db):
                    state.write(self.db)
            keywords_lost = count != state.filed_passages + len(state.lingering) or not state.stemmer
        except DerivedFileError:
            keywords_lost = True
        files = self.state.vector_files
        vectors_lost = bool(files and not files.are_intact(self.folder, self.state.dimension))
        if keywords_lost or vectors_lost:
            log.info("Building the search files from the database. Nothing is embedded again.")
        if keywords_lost:
            self.rebuild(keywords=True, vectors=False)
        if vectors_lost:
            with suppress(GarbledVectorError):  # This very writer may have come to replace that document.
                self.rebuild(keywords=False, vectors=True)

    def finish(self) -> None:
        """Sweep unused vectors, and bring the search files up to date."""
        if self._has_added or self._has_deleted:  # Otherwise the spares are an interrupted run's, which may go on.
            with store.transaction(self.db):
                store.sweep_vectors(self.db)
        if self._has_deleted and has_much_waste(self.folder, self.state):
            self.rebuild(keywords=True, vectors=False)
        if self._has_deleted or (self._has_added and not self.state.unfiled):
            store.give_back_space(self.db)
        self._refresh_vectors()

    def tidy(self) -> None:
        tidy(self.folder, self.refuse_replaced())

    def refuse_replaced(self) -> State:
        """Return the committed state, unless the folder is no longer the index that this writer locked."""
        state = self._database.state()
        if self._database.identity != self._identity:
            raise StorageError(f"The index at {self.folder} was replaced while it was written. Run this again.")
        return state

    def close(self) -> None:
        if "embedder" in vars(self):
            self.embedder.close()
        self._close_keywords()

    def _close_keywords(self) -> None:
        if self._keywords:
            with suppress(OSError):  # Only merging is left to fail, and every commit stands without it.
                self._keywords.close()

    def _analysed(self, changes: Iterable[Change]) -> Generator[_Analysed, None, None]:
        """Pair each change with its document's analysis. No model is loaded until a document needs it."""
        rest = iter(changes)
        for change in rest:
            if isinstance(change, Put):
                analyser = self.embedder.analyser if self.state.model else Analyser()
                yield from analyser.stream(chain([change], rest), _document)
            else:
                yield change, None

    def _batches(self, changes: Iterable[_Analysed]) -> Iterator[list[_Analysed]]:
        pending, size = [], 0
        for change, analysis in changes:
            pending.append((change, analysis))
            if isinstance(change, Put) and change.vector is None:
                size += len(change.entry.extract.text)
            if (size and size >= self.embedder.budget) or len(pending) >= _MOST_PENDING:
                yield pending
                pending, size = [], 0
        if pending:
            yield pending

    def _start(self, pending: list[_Analysed]) -> _Batch:
        changes, analyses = [change for change, _ in pending], [analysis for _, analysis in pending if analysis]
        puts = [change for change in changes if isinstance(change, Put)]
        if not puts:
            return _Batch(changes, [], [])
        if self.state.model is not None:
            texts = (put.entry.extract.text for put in puts)
            return _Batch(changes, puts, analyses, self.embedder.start([*zip(texts, analyses, strict=True)]))
        vectors = np.array([put.vector for put in puts], dtype="<f2")
        return _Batch(changes, puts, analyses, vectors=vectors)

    def _commit(self, batch: _Batch, advance: Callable[[float], object]) -> None:
        assert self._keywords is not None
        changes, puts, state = batch.changes, batch.puts, self.state
        weight = sum(put.weight for put in puts)
        advance(weight) if batch.job is None else self.embedder.finish(batch.job, weight, advance)
        doomed = {number for change in changes if isinstance(change, Delete) for number in change.documents}
        doomed.update(row[0] for row in store.find_documents(self.db, (put.entry.id for put in puts)).values())
        with store.transaction(self.db):
            deleted = store.delete_passages(self.db, list(doomed))
            state.documents += len(puts) - store.delete_documents(self.db, list(doomed))
            overdue = note_deleted(state, deleted)
            if puts:
                self._insert(batch)
            for change in changes:
                self._record(change)
            if puts or doomed or any(isinstance(change, SetMetadata) for change in changes):
                state.write(self.db)
            self._has_added |= bool(puts)
            self._has_deleted |= bool(doomed)
        if overdue:
            with _after_commit(self._database):
                self._keywords.delete(overdue)
                self._keywords.commit()

    def _insert(self, batch: _Batch) -> None:
        """Insert a batch's documents, and commit their keywords unless those may wait."""
        assert self._keywords is not None
        first, keywords = self.state.next_passage, [own for each in batch.analyses for own in each.keywords]
        if waits := batch.puts[0].entry.source is None and may_wait(self.state, len(keywords)):
            self.state.unfiled += range(first, first + len(keywords))
        else:
            passages = chain(unfiled_keywords(self.db, self.state), enumerate(keywords, first))
            file_keywords(self._keywords, passages, self.state)
        if batch.vectors is not None:
            for number, analysis in enumerate(batch.analyses, first):  # In order, keys dirty few of SQLite's pages.
                analysis.keys.append(number.to_bytes(8))
            store.insert_vectors(self.db, [each.keys[0] for each in batch.analyses], batch.vectors, are_spare=False)
        self._count_passages(store.insert_documents(self.db, [put.entry for put in batch.puts], batch.analyses, first))
        if not waits:
            self._keywords.commit()

    def _record(self, change: Change) -> None:
        """Write a change that concerns no passage."""
        match change:
            case SetMetadata(document, metadata):
                store.replace_metadata(self.db, document, metadata)
            case SaveSource():
                store.save_source(self.db, change.source)
            case DeleteSource(name):
                store.delete_source(self.db, name)
            case StampFile(source, file, stamp):
                store.set_file_stamp(self.db, source, file, stamp)
            case MarkUnsettled(source, documents):
                store.set_unsettled_count(self.db, source, documents)

    def _count_passages(self, count: int) -> None:
        self.state.next_passage += count
        self.state.passages += count

    def _refresh_vectors(self) -> None:
        if are_vectors_stale(self.db, self.state):
            with store.transaction(self.db):
                self._write_vectors(refresh_vectors)
                self.state.write(self.db)
            self.tidy()

    def _write_derived_files(self, keywords: bool, vectors: bool) -> None:
        if keywords:
            self._close_keywords()
            self._keywords = KeywordWriter(write_keywords(self.db, self.folder, self.state))
        if vectors:
            self._write_vectors(write_vectors)
        self.state.write(self.db)

    def _write_vectors(self, write: Callable[[Connection, Path, State, Device], None]) -> None:
        """A stored vector that has been damaged is made again."""
        try:
            write(self.db, self.folder, self.state, self._device)
        except GarbledVectorError as error:
            if self.state.model is None:
                raise
            log.warning("Embedding again what had damaged vectors: %s.", first_few(error.documents))
            texts = store.model_inputs(self.db, error.passages)
            store.replace_vectors(self.db, texts, self._encoder(self.state).encode([*texts.values()], "document"))
            write(self.db, self.folder, self.state, self._device)


def _document(change: Change) -> tuple[Extract, bool] | None:
    return (change.entry.extract, change.entry.is_whole_file) if isinstance(change, Put) else None
