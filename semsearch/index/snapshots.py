"""Give each search one consistent commit: SQLite's rows with the vectors and keywords that match them."""

import itertools
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from semsearch.encoding.devices import Device
from semsearch.errors import SemsearchError
from semsearch.index.conditions import Filter
from semsearch.index.damage import DerivedFileError, GarbledVectorError
from semsearch.index.database import FORMAT_VERSION, Database, stored_format
from semsearch.index.fields import fields_in_memory
from semsearch.index.filters import Allowed
from semsearch.index.keywords import KeywordView, build_keywords, open_keywords
from semsearch.index.state import Filed, State
from semsearch.index.vectors import VectorView

log = logging.getLogger(__name__)

T = TypeVar("T")
_REPAIR_ATTEMPTS = 3
_KEPT_FILTERS = 8
_MOST_UNFILED = 20_000  # More are what a killed writer left, and too many for every process to load.


@dataclass(frozen=True, slots=True)
class Snapshot:
    db: sqlite3.Connection
    state: State
    vectors: VectorView | None
    keywords: KeywordView | None


class Snapshots:
    def __init__(self, database: Database, device: Device, rebuild: Callable[[bool, bool], None]) -> None:
        """`rebuild(keywords, vectors)` writes derived files again, or raises if it may not just now."""
        self._database, self._device, self._rebuild = database, device, rebuild
        self._lock = threading.Lock()
        self._vectors: VectorView | None = None
        self._keywords: KeywordView | None = None
        self._damaged: Filed | None = None
        self._filters: dict[tuple[str, str], Allowed] = {}
        self._old_fields: tuple[str, sqlite3.Connection] | None = None

    def read(self, work: Callable[[Snapshot], T], vectors: bool, keywords: bool) -> T:
        """Do some work on the latest commit. If it comes upon a damaged vector, mend the file and do it again."""
        with self._latest(vectors, keywords) as snapshot:
            try:
                return work(snapshot)
            except DerivedFileError:
                self._damaged = snapshot.state.vectors
        with self._latest(vectors, keywords) as snapshot:
            try:
                return work(snapshot)
            except DerivedFileError as error:
                raise self._database.damaged("a stored vector is garbled") from error

    def close(self) -> None:
        """Let go of the mapped files."""
        self._vectors, self._keywords, self._filters, self._old_fields = None, None, {}, None

    @contextmanager
    def _latest(self, vectors: bool, keywords: bool) -> Iterator[Snapshot]:
        with ExitStack() as borrowed:
            with self._lock:
                for attempt in itertools.count():
                    db = borrowed.enter_context(self._database.connection())
                    db.execute("BEGIN")
                    state = State.read(db)
                    may_repair = attempt < _REPAIR_ATTEMPTS
                    if (not keywords or self._load_keywords(db, state, may_repair)) and (
                        not vectors or self._load_vectors(db, state, may_repair)
                    ):
                        break
                    borrowed.close()  # This connection may be to a file that has been replaced.
                snapshot = Snapshot(db, state, self._vectors if vectors else None, self._keywords if keywords else None)
            yield snapshot

    def allowed(self, snapshot: Snapshot, filter: Filter | None) -> Allowed | None:
        """Return None if there are no filters. A broad one costs more than its search, so the latest are kept."""
        if filter is None:
            return None
        key = snapshot.state.generation, repr(filter)
        if (found := self._filters.get(key)) is None:
            found = Allowed(self.fields(snapshot), filter, snapshot.state)
            self._filters = dict([*list(self._filters.items())[1 - _KEPT_FILTERS :], (key, found)])
        return found

    def fields(self, snapshot: Snapshot) -> sqlite3.Connection:
        """Return the database that has the table of fields."""
        if stored_format(snapshot.db) == FORMAT_VERSION:
            return snapshot.db
        old = self._old_fields
        if old is None or old[0] != snapshot.state.generation:
            self._old_fields = old = snapshot.state.generation, fields_in_memory(snapshot.db)
        return old[1]

    def _load_keywords(self, db: sqlite3.Connection, state: State, may_repair: bool) -> bool:
        """Return whether the view now matches `state`. If not, the caller starts over."""
        if self._keywords and self._keywords.generation == state.generation and not self._keywords.mapped.have_shrunk():
            return True
        try:
            index, files = open_keywords(self._database.folder, state)
            view = KeywordView(index, state.generation, files)
            if self._has_moved_on(state):  # tantivy may have dropped passages that `state` still has.
                return False
        except DerivedFileError:
            if self._has_moved_on(state) or (may_repair and self._repaired(keywords=True, vectors=False)):
                return False
            log.info("The keyword files can be neither opened nor written just now, so they are built in memory.")
            view = KeywordView(build_keywords(db, None), state.generation)
        self._keywords = view
        return True

    def _load_vectors(self, db: sqlite3.Connection, state: State, may_repair: bool) -> bool:
        is_damaged = state.vectors is not None and state.vectors == self._damaged
        if self._vectors and (self._vectors.is_cut() or (is_damaged and self._vectors.filed)):
            self._vectors = None
        if self._vectors and self._vectors.generation == state.generation:
            return True
        unfiled = state.next_passage - (state.vectors.end if state.vectors else 0)
        if (
            may_repair
            and min(unfiled, state.passages) > _MOST_UNFILED
            and self._repaired(keywords=False, vectors=False)
        ):
            return False
        try:
            if is_damaged:
                raise DerivedFileError
            self._vectors = VectorView(db, self._database.folder, state, self._device, self._vectors)
        except GarbledVectorError:
            if may_repair and self._repaired(keywords=False, vectors=True):
                return False
            raise
        except DerivedFileError:
            if may_repair and (self._has_moved_on(state) or self._repaired(keywords=False, vectors=True)):
                return False
            without_file = replace(state, vectors=None)
            self._vectors = VectorView(db, self._database.folder, without_file, self._device, self._vectors)
        return True

    def _has_moved_on(self, state: State) -> bool:
        return self._database.state().generation != state.generation

    def _repaired(self, keywords: bool, vectors: bool) -> bool:
        """With another writer at work, or on a read-only disk, the search goes on from memory instead."""
        try:
            self._rebuild(keywords, vectors)
        except SemsearchError:
            return False
        return True
