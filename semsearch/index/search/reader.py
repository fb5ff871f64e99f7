"""One index, open for reading: in this process, or on a Dask worker. It gives candidates, and ranks nothing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeVar

import numpy as np

from semsearch.document import Document
from semsearch.encoding import Background
from semsearch.errors import SemsearchError
from semsearch.index import store
from semsearch.index.conditions import Filter
from semsearch.index.derived.bm25 import TermStatistics
from semsearch.index.info import Info, read_info
from semsearch.index.models import ModelLoader
from semsearch.index.search.corpus import FetchedCorpus, LocalCorpus, Queries
from semsearch.index.search.hits import Hit, PassageCache
from semsearch.index.search.snapshots import Snapshot, Snapshots
from semsearch.index.store import Connection, Database, State
from semsearch.index.write.upkeep import repair_index, upgrade_index
from semsearch.vectors import unit_rows

T = TypeVar("T")
_PAGE = 1000


class Scope(NamedTuple):
    """What a search needs of each index."""

    vectors: bool
    keywords: bool
    filter: Filter | None


class Survey(NamedTuple):
    """What a search must know of each index before it asks for candidates."""

    state: State
    documents: int
    """How many pass the filter."""
    statistics: list[TermStatistics]
    """For each query, if keywords are searched."""


class Specimen(NamedTuple):
    """A document or passage to find others like."""

    vector: np.ndarray
    start: int | None
    passes_filter: bool


class Reader:
    def __init__(self, database: Database, models: ModelLoader) -> None:
        self._database, self.models = database, models
        self._snapshots = Snapshots(database, models.hardware.device, partial(repair_index, database, models))
        self.temporary: TemporaryDirectory[str] | None = None
        """The folder of a temporary index, which lasts for as long as anything reads it."""
        upgrade_index(database, models)

    def read(self, work: Callable[[LocalCorpus, Survey], T], scope: Scope, texts: Sequence[str] = ()) -> T:
        """Do some work on the latest commit."""

        def on(snapshot: Snapshot) -> T:
            allowed = self._snapshots.allowed(snapshot, scope.filter)
            statistics = list(map(snapshot.keywords.statistics, texts)) if snapshot.keywords else []
            documents = allowed.documents if allowed else snapshot.state.documents
            return work(LocalCorpus(snapshot, allowed), Survey(snapshot.state, documents, statistics))

        return self._snapshots.read(on, scope.vectors, scope.keywords)

    def survey(self, scope: Scope, texts: Sequence[str]) -> Survey:
        return self.read(lambda _, survey: survey, scope, texts)

    def fetch(self, scope: Scope, queries: Queries, depth: int, model: str) -> tuple[State, FetchedCorpus | None]:
        """Return the state, and the candidates unless the index has changed to another model than this one."""

        def fetched(corpus: LocalCorpus, survey: Survey) -> tuple[State, FetchedCorpus | None]:
            is_usable = not scope.vectors or survey.state.vector_space == model
            return survey.state, FetchedCorpus(corpus, queries, depth) if is_usable else None

        return self.read(fetched, scope)

    def embed(self, state: State, texts: Sequence[str]) -> tuple[np.ndarray, Background | None]:
        encoder = self.models.encoder(state)
        return encoder.encode(texts, "query"), encoder.background

    def specimen(self, id: str, start: int | None, filter: Filter | None) -> Specimen | None:
        """Return a document's mean vector, or that of its passage at an offset."""

        def stored(snapshot: Snapshot) -> Specimen | None:
            assert snapshot.vectors
            if not (starts := store.passage_starts(snapshot.db, id)):
                return None
            own, allowed = list(starts), self._snapshots.allowed(snapshot, filter)
            if start is not None:
                own = [max((number for number, at in starts.items() if at <= start), default=min(starts))]
            vector = unit_rows(snapshot.vectors.vectors(own).sum(axis=0, keepdims=True))
            return Specimen(
                vector, None if start is None else starts[own[0]], not allowed or bool(allowed.mask[own[0]])
            )

        return self._snapshots.read(stored, vectors=True, keywords=False)

    def pages(self, filter: Filter | None, read: Callable[[Connection, list[int]], list[T]]) -> Iterator[T]:
        """Yield what `read` makes of the passages that pass a filter, leaving out those added meanwhile.

        They are read a page at a time, so that no transaction stays open while the caller works.
        """
        begun = self._database.state()

        def page(after: int, snapshot: Snapshot) -> tuple[list[int], list[T]]:
            if snapshot.state.fingerprint != begun.fingerprint:
                raise SemsearchError("The index changed its model while it was being listed. Start again.")
            if allowed := self._snapshots.allowed(snapshot, filter):
                numbers = allowed.numbers[allowed.numbers.searchsorted(after, "right") :][:_PAGE].tolist()
            else:
                numbers = store.passages_after(snapshot.db, after, _PAGE)
            numbers = [number for number in numbers if number < begun.next_passage]
            return numbers, read(snapshot.db, numbers)

        numbers = [0]
        while numbers:
            numbers, found = self._snapshots.read(partial(page, numbers[-1]), vectors=False, keywords=False)
            yield from found

    def browse(self, k: int, filter: Filter | None) -> list[Hit]:
        def openings(db: Connection, numbers: list[int]) -> list[Hit]:
            corpus = LocalCorpus(Snapshot(db, State(0), None, None), None)
            found = corpus.passages(store.first_passages(db, numbers)[:k])
            return PassageCache(corpus, [str(self._database.folder)]).hits(((0.0, None, own) for own in found), ())

        return list(islice(self.pages(filter, openings), k))

    def state(self) -> State:
        return self._database.state()

    def info(self) -> Info:
        return read_info(self._database, self.models.hardware.device_for(bulk=True))

    def source_names(self) -> list[str]:
        with self._database.connection() as db:
            return [source.name for source in store.known_sources(db)]

    def document(self, id: str) -> Document | None:
        with self._database.connection() as db:
            return store.read_document(db, id)

    def has(self, id: str) -> bool:
        with self._database.connection() as db:
            return bool(store.find_documents(db, [id]))

    def field_names(self) -> list[str] | None:
        """None if the index is empty."""

        def names(snapshot: Snapshot) -> list[str] | None:
            return list(store.field_names(self._snapshots.fields(snapshot))) if snapshot.state.documents else None

        return self._snapshots.read(names, vectors=False, keywords=False)

    def field_values(self) -> dict[str, list[str] | None]:
        return self._snapshots.read(lambda snapshot: store.field_values(self._snapshots.fields(snapshot)), False, False)

    def close(self) -> None:
        self._database.close()
        self._snapshots.close()
        if self.temporary:
            self.temporary.cleanup()
