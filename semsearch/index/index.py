"""The front door: an index of documents that can be searched."""

import logging
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any, Self

from semsearch.encoding import RERANK_MODEL, SEARCH_MODEL
from semsearch.encoding.devices import Device, Hardware, Precision
from semsearch.errors import SemsearchError
from semsearch.index import library, marks, store
from semsearch.index.asking import Mode, check_counts, clean_query, usable_mode
from semsearch.index.chunking import CHUNKER_VERSION
from semsearch.index.conditions import Paths, Where, parse_filter
from semsearch.index.contents import Contents, read_contents
from semsearch.index.creation import create_index, is_index, refuse_occupied
from semsearch.index.database import FORMAT_VERSION, Database, stored_format
from semsearch.index.fields import field_values
from semsearch.index.filters import refuse_unknown_fields
from semsearch.index.hits import Hit, Limits
from semsearch.index.info import Info, describe
from semsearch.index.loader import ModelLoader
from semsearch.index.plan import Plan, preview
from semsearch.index.registry import Finder, Options, resolve_sources
from semsearch.index.search import search, similar
from semsearch.index.snapshots import Snapshot, Snapshots
from semsearch.index.sync import Leave, SyncReport
from semsearch.index.watching import Watcher, reported
from semsearch.index.writer import Writer, writing
from semsearch.progress import progress_bar
from semsearch.sources.document import Document

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


class Index:
    """One folder on disk. Any number of threads and processes may search it while one writes."""

    def __init__(self, folder: Path, models: ModelLoader) -> None:
        """Use `Index.open` or `Index.create`."""
        self.path = folder
        self._models = models
        self._database = Database(folder)
        self._snapshots = Snapshots(self._database, self._models.hardware.device, self._repair)
        with self._database.connection() as db:
            is_old = stored_format(db) < FORMAT_VERSION
        if is_old:
            with suppress(SemsearchError):  # It answers as it is, on a read-only disk or while another upgrades it.
                self._repair(keywords=False, vectors=False)

    @classmethod
    def open(
        cls,
        path: PathLike,
        *,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> Self:
        """Open an existing index, and upgrade one of an earlier format. This never creates one, and loads no model."""
        folder = Path(path).expanduser().resolve()
        return cls(folder, ModelLoader(folder, Hardware(device, precision), trust_remote_code))

    @classmethod
    def create(
        cls,
        path: PathLike,
        model: PathLike | None = None,
        *,
        dimension: int | None = None,
        exist_ok: bool = False,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> Self:
        """Make an index for a model, or with `dimension`, for vectors made elsewhere."""
        if dimension is not None and (model is not None or dimension < 1):
            raise SemsearchError("Give either a model, or a positive dimension for vectors made elsewhere.")
        folder = Path(path).expanduser().resolve()
        models = ModelLoader(folder, Hardware(device, precision), trust_remote_code)
        refuse_occupied(folder)
        if not is_index(folder):
            encoder = None if dimension else models.load(models.resolve(model or SEARCH_MODEL))
            if create_index(folder, encoder, dimension or 0):
                return cls(folder, models)
        if not exist_ok:
            raise SemsearchError(f"There is already an index at {folder}. Use Index.open, or exist_ok=True.")
        index = cls(folder, models)
        state = index._database.state()
        if (model and not index._has_model(model)) or (dimension and (state.model or dimension != state.dimension)):
            index.close()
            raise SemsearchError(
                f"The index at {folder} was made with {state.model or f'{state.dimension} dimensions and no model'}, "
                f"not {model or f'{dimension} dimensions'}. To change its model, call sync(model=...)."
            )
        return index

    def sync(
        self,
        *sources: PathLike,
        text: Sequence[str] | None = None,
        id: str | None = None,
        name: str | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        model: PathLike | None = None,
        prune: bool = False,
        retry: bool = False,
        dry_run: bool = False,
        scheduler: str | None = None,
    ) -> SyncReport:
        """Make the index match each folder, file or table; with none, every source that it remembers.

        An option that is left out keeps the value that the source was last given. With another
        `model`, all stored text is embedded again first, and the old vectors answer until that is done.
        With the address of a Dask `scheduler`, its workers do the embedding.

        Without `prune`, a source keeps its documents rather than lose more than half of them, and that is
        an error once all else is done. `retry` reads again the files that were skipped.
        """
        options, leave = Options.of(text, id, name, include, exclude), Leave(prune, retry)
        if dry_run:
            with self._database.connection() as db:
                return preview(db, sources, options, leave)
        return self._sync(lambda db: resolve_sources(db, sources, options), model, scheduler, leave)

    def watch(self, *sources: PathLike, **options: Any) -> Iterator[SyncReport]:
        """Sync as `sync` does, and again whenever a source has changed, for as long as the reports are taken.

        After the first sync, a failure is logged, and tried again later.
        """
        asked = Options.of(*map(options.get, ("text", "id", "name", "include", "exclude")))
        with self._database.connection() as db:
            watcher = Watcher(self._database, resolve_sources(db, sources, asked), watches_all=not sources)
        yield reported(lambda: self.sync(*sources, **options))
        leave = Leave(prune=options.get("prune", False))
        yield from watcher.follow(lambda changed: self._sync(changed, None, options.get("scheduler"), leave))

    def add(self, documents: Iterable[Document], vectors: Any = None) -> None:
        """Add documents, replacing any earlier ones with their ids. When this returns, they are on disk."""
        documents = [documents] if isinstance(documents, Document) else list(documents)
        with self._writing() as writer:
            puts = library.additions(writer.db, writer.state, documents, vectors)
            with progress_bar("Adding", len(puts), "doc", unit_scale=True) as bar:
                writer.apply(puts, bar.update)

    def remove(self, ids: Iterable[str] = (), *, source: str | None = None, clear_marks: bool = False) -> int:
        """Take out documents that `add` put in, or a whole source. Returns how many went.

        People's marks keep a passage's text. `clear_marks` drops those on all documents that are no longer there.
        """
        with self._writing() as writer:
            before, orphans = writer.state.documents, marks.count_orphans(self.path, writer.db)
            of_source = [] if source is None else library.source_removal(writer.db, source)
            writer.apply([library.removal(writer.db, ids), *of_source])
            if clear_marks:
                marks.clear_orphans(self.path, writer.db)
            elif count := marks.count_orphans(self.path, writer.db) - orphans:
                log.warning(
                    "%s still holds the text of removed documents, in %d of its marks. To drop those, run "
                    "`semsearch remove --clear-marks --index %s`.",
                    *(marks.feedback_file(self.path), count, shlex.quote(str(self.path))),
                )
            return before - writer.state.documents

    def get(self, id: str) -> Document | None:
        with self._database.connection() as db:
            return store.read_document(db, id)

    def search(
        self,
        text: str | None = None,
        k: int = 10,
        *,
        vector: Any = None,
        mode: Mode = "hybrid",
        where: Where | None = None,
        path: Paths | None = None,
        per_document: int = 1,
        min_similarity: float | None = None,
        rerank: bool | str = False,
    ) -> list[Hit]:
        """Return the best passages, best first. The options are those of `search_many`."""
        return self.search_many(
            None if text is None else [text],
            k,
            vectors=None if vector is None else [vector],
            mode=mode,
            where=where,
            path=path,
            per_document=per_document,
            min_similarity=min_similarity,
            rerank=rerank,
        )[0]

    def search_many(
        self,
        texts: Iterable[str] | None = None,
        k: int = 10,
        *,
        vectors: Any = None,
        mode: Mode = "hybrid",
        where: Where | None = None,
        path: Paths | None = None,
        per_document: int = 1,
        min_similarity: float | None = None,
        rerank: bool | str = False,
    ) -> list[list[Hit]]:
        """Return the hits of each query.

        `where` and `path`, one or more globs on ids, apply before the best `k` are taken. `per_document` caps
        the hits from one document, unless it is 0. `rerank` is True, or the name of a cross-encoder.
        An index without a model takes `vectors`, texts or both, and uses what it is given.
        """
        if isinstance(texts, str):
            raise SemsearchError("search_many takes a list of queries. For one, use search.")
        if texts is None and (vectors is None or rerank or mode == "keyword"):
            raise SemsearchError("This search needs the text of a query.")
        queries = [""] * len(vectors) if texts is None else [clean_query(text) for text in texts]
        check_counts(k, per_document)
        mode = usable_mode(mode, has_text=texts is not None, has_vector=vectors is not None or self._has_any_model)
        if min_similarity is not None and mode == "keyword":
            raise SemsearchError("A keyword search has no similarity. Leave out --min-similarity, or change --mode.")
        filter = parse_filter(where, path)
        reranker = self._models.reranker(RERANK_MODEL if rerank is True else rerank).score if rerank else None

        def answer(snapshot: Snapshot) -> list[list[Hit]]:
            state = snapshot.state
            allowed = self._snapshots.allowed(snapshot, filter)
            rows = None if vectors is None else library.outside_vectors(state, vectors, len(queries))
            if not (k and state.passages):
                return [[] for _ in queries]
            if rows is None and mode != "keyword":
                rows = self._models.encoder(state).encode(queries, "query")
            limits = Limits(k, per_document if state.documents > 1 else 0, min_similarity, allowed)
            return search(snapshot, queries, rows, limits, reranker)

        return self._snapshots.read(answer, vectors=mode != "keyword", keywords=mode != "dense")

    def similar(
        self,
        id: str,
        k: int = 10,
        *,
        start: int | None = None,
        where: Where | None = None,
        path: Paths | None = None,
        per_document: int = 1,
    ) -> list[Hit]:
        """Return other documents' passages that are like a document, or like its passage at the offset `start`."""
        check_counts(k, per_document)
        filter = parse_filter(where, path)

        def answer(snapshot: Snapshot) -> list[Hit]:
            limits = Limits(k, per_document, None, self._snapshots.allowed(snapshot, filter))
            return similar(snapshot, id, start, limits)

        return self._snapshots.read(answer, vectors=True, keywords=False)

    def warm_up(self) -> None:
        """Load the model and open the search files now, so that the first search need not."""
        self.search("warm", 1)
        if self._has_any_model:
            self._models.encoder(self._database.state()).encode(["warm"], "query")

    def fields(self) -> dict[str, list[str]]:
        """Return the names that `where` takes, each with its values if they are few."""
        return self._snapshots.read(lambda snapshot: field_values(self._snapshots.fields(snapshot)), False, False)

    def check_fields(self, where: Where | None) -> None:
        """Raise if a filter names a field that none of the documents has, where a search would just find nothing."""

        def check(snapshot: Snapshot) -> None:
            if snapshot.state.documents:
                refuse_unknown_fields(self._snapshots.fields(snapshot), asked)

        if asked := parse_filter(where):
            self._snapshots.read(check, vectors=False, keywords=False)

    def contents(self) -> Contents:
        """Return every document, each with one vector."""
        return read_contents(self._database)

    def info(self) -> Info:
        return describe(self._database, self._models.hardware.device_for(bulk=True))

    def check(self) -> None:
        """Verify the database and the copy of the model, and write the vector and keyword files again from it."""
        with self._database.connection() as db:
            self._database.verify(db)
        with self._writing() as writer:
            writer.restore_model()
            writer.rebuild(keywords=True, vectors=True)

    def close(self) -> None:
        self._database.close()
        self._snapshots.close()

    def __len__(self) -> int:
        return self._database.state().documents

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sync(self, sources: Finder, model: PathLike | None, scheduler: str | None, leave: Leave) -> SyncReport:
        with self._models.on_cluster(scheduler) as models, self._writing(models=models) as writer:
            plan = Plan(writer.db, sources(writer.db), leave)
            if writer.state.model is None and (plan.syncs or model):
                raise SemsearchError(
                    f"The index at {self.path} holds vectors made elsewhere, and takes no model or source."
                )
            if model is not None and not self._has_model(model):
                writer.change_model(models.load(models.resolve(model)))
            elif model is not None and writer.state.model_folder:
                writer.restore_model(models.resolve(model))
            if writer.state.model and writer.state.chunker_version != CHUNKER_VERSION:
                writer.change_model(models.encoder(writer.state))
            with progress_bar("Indexing", sum(sync.work for sync in plan.syncs), "B", unit_scale=True) as bar:
                for step in plan.steps():
                    with closing(step):  # After an interrupt, its worker processes end here.
                        writer.apply(step, bar.update)
            plan.report.embedded = writer.embedded
        return plan.outcome()

    def _writing(self, wait: bool = True, models: ModelLoader | None = None) -> AbstractContextManager[Writer]:
        return writing(self._database, (models or self._models).encoder, self._models.hardware.device, wait)

    def _repair(self, keywords: bool, vectors: bool) -> None:
        with self._writing(wait=False) as writer:
            if not writer.has_rebuilt:
                writer.rebuild(keywords, vectors)

    @property
    def _has_any_model(self) -> bool:
        return self._database.state().model is not None

    def _has_model(self, name: PathLike) -> bool:
        """A hub model stays at the revision that the index has pinned; a folder is judged by its files."""
        state = self._database.state()
        if state.revision and name == state.model and not Path(name).is_dir():
            return True
        return self._models.resolve(name).fingerprint == state.fingerprint
