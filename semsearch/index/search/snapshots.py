"""Give each search one consistent commit: SQLite's rows with the vectors and keywords that match them."""

import itertools
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from semsearch.choices import Device
from semsearch.files import DerivedFileError
from semsearch.index import store
from semsearch.index.conditions import Filter
from semsearch.index.derived.keyword_view import KeywordView
from semsearch.index.derived.keywords import build_keywords, open_keywords
from semsearch.index.derived.vectors import VectorView
from semsearch.index.store import FORMAT_VERSION, Connection, Database, FilterMask, GarbledVectorError, State
from semsearch.vectors import VectorFiles

log = logging.getLogger(__name__)

T = TypeVar("T")
_REPAIR_ATTEMPTS = 3
_KEPT_FILTERS = 8
_MOST_IN_MEMORY = 20_000  # Passages newer than the vector files. A killed writer can leave more, which get filed.


@dataclass(frozen=True, slots=True)
class Snapshot:
    db: Connection
    state: State
    vectors: VectorView | None
    keywords: KeywordView | None


class Snapshots:
    """Opens snapshots, and keeps the search files of the latest commit open between them."""

    def __init__(self, database: Database, device: Device, repair: Callable[..., bool]) -> None:
        """`repair(keywords=, vectors=)` asks for derived files to be rebuilt. If it fails, searches run from memory."""
        self._database, self._device, self._repair = database, device, repair
        self._lock = threading.Lock()
        self._vectors: VectorView | None = None
        self._keywords: KeywordView | None = None
        self._damaged: VectorFiles | None = None
        self._filters: dict[tuple[str, str], FilterMask] = {}
        self._old_fields: tuple[str, Connection] | None = None

    def read(self, work: Callable[[Snapshot], T], vectors: bool, keywords: bool, may_mend: bool = True) -> T:
        """Do some work on the latest commit. If it comes upon a damaged vector, mend the file and do it again."""
        with self._latest(vectors, keywords) as snapshot:
            try:
                return work(snapshot)
            except DerivedFileError as error:
                if error.args not in ((), (snapshot.state.vector_files,)):  # Those of another index in the same search.
                    raise
                if not may_mend:
                    raise self._database.damaged("a stored vector is garbled") from error
                self._damaged = snapshot.state.vector_files
        return self.read(work, vectors, keywords, may_mend=False)

    def close(self) -> None:
        """Let go of the mapped files."""
        self._vectors, self._keywords, self._filters, self._old_fields = None, None, {}, None

    @contextmanager
    def _latest(self, vectors: bool, keywords: bool) -> Iterator[Snapshot]:
        with ExitStack() as borrowed:
            with self._lock:
                for attempt in itertools.count():
                    db, state = borrowed.enter_context(self._database.reading())
                    may_repair = attempt < _REPAIR_ATTEMPTS
                    if (not keywords or self._load_keywords(db, state, may_repair)) and (
                        not vectors or self._load_vectors(db, state, may_repair)
                    ):
                        break
                    borrowed.close()  # This connection may be to a file that has been replaced.
                snapshot = Snapshot(db, state, self._vectors if vectors else None, self._keywords if keywords else None)
            yield snapshot

    def allowed(self, snapshot: Snapshot, filter: Filter | None) -> FilterMask | None:
        """Return the passages that pass a filter. Recent masks are cached, as a broad one costs more than a search."""
        if filter is None:
            return None
        key = snapshot.state.generation, repr(filter)
        if (found := self._filters.get(key)) is None:
            found = FilterMask(self.fields(snapshot), filter, snapshot.state)
            self._filters = dict([*list(self._filters.items())[1 - _KEPT_FILTERS :], (key, found)])
        return found

    def fields(self, snapshot: Snapshot) -> Connection:
        """Return the database that has the table of fields."""
        if store.stored_format(snapshot.db) == FORMAT_VERSION:
            return snapshot.db
        old = self._old_fields
        if old is None or old[0] != snapshot.state.generation:
            self._old_fields = old = snapshot.state.generation, store.fields_in_memory(snapshot.db)
        return old[1]

    def _load_keywords(self, db: Connection, state: State, may_repair: bool) -> bool:
        """Open the keywords that match `state`. Return False if the caller must start over with a newer state."""
        if self._keywords and self._keywords.generation == state.generation and not self._keywords.mapped.have_shrunk():
            return True
        try:
            view = KeywordView(db, state, *open_keywords(self._database.folder, state))
            if self._has_moved_on(state):  # tantivy may have dropped passages that `state` still has.
                return False
        except DerivedFileError:
            if self._has_moved_on(state) or (may_repair and self._repair(keywords=True, vectors=False)):
                return False
            log.info("The keyword files can be neither opened nor written just now, so they are built in memory.")
            in_memory = replace(state)
            view = KeywordView(db, in_memory, build_keywords(db, None, in_memory), (), state.passages)
        self._keywords = view
        return True

    def _load_vectors(self, db: Connection, state: State, may_repair: bool) -> bool:
        is_damaged = state.vector_files is not None and state.vector_files == self._damaged
        if self._vectors and (self._vectors.has_shrunk() or (is_damaged and self._vectors.files)):
            self._vectors = None
        if self._vectors and self._vectors.generation == state.generation:
            return True
        recent = state.next_passage - (state.vector_files.end if state.vector_files else 0)
        if may_repair and min(recent, state.passages) > _MOST_IN_MEMORY and self._repair(keywords=False, vectors=False):
            return False
        try:
            if is_damaged:
                raise DerivedFileError
            self._vectors = VectorView(db, self._database.folder, state, self._device, self._vectors)
        except GarbledVectorError:
            if may_repair and self._repair(keywords=False, vectors=True):
                return False
            raise
        except DerivedFileError:
            if may_repair and (self._has_moved_on(state) or self._repair(keywords=False, vectors=True)):
                return False
            without_file = replace(state, vector_files=None)
            self._vectors = VectorView(db, self._database.folder, without_file, self._device, self._vectors)
        return True

    def _has_moved_on(self, state: State) -> bool:
        return self._database.state().generation != state.generation
