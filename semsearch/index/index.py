"""The front door: `Index` hands each call to `write`, `sync` or `search`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from semsearch.choices import Device, Mode, Precision
from semsearch.devices import Hardware
from semsearch.document import Document
from semsearch.encoding import Model
from semsearch.files import PathLike
from semsearch.index import store
from semsearch.index.conditions import Paths, Where, parse_filter
from semsearch.index.info import Contents, Info, read_contents, read_info
from semsearch.index.models import ModelLoader
from semsearch.index.search.hits import Hit
from semsearch.index.search.request import Selection
from semsearch.index.search.searcher import Searcher
from semsearch.index.store import Database, IndexedPassage
from semsearch.index.sync.plan import run_sync
from semsearch.index.sync.source_sync import SyncReport
from semsearch.index.sync.sources import SyncRequest
from semsearch.index.sync.watch import watch_sources
from semsearch.index.write.direct import add_documents, remove_documents
from semsearch.index.write.upkeep import check_index, create_index, switch_model, upgrade_index
from semsearch.index.write.writer import writing


class Index:
    """One folder on disk. Any number of threads and processes may search it while one writes."""

    def __init__(self, folder: Path, models: ModelLoader) -> None:
        """Use `Index.open` or `Index.create`."""
        self.path, self._models, self._database = folder, models, Database(folder)
        self._searcher = Searcher(self._database, models)
        upgrade_index(self._database, models)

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
        folder = Path(path).expanduser().resolve()
        models = ModelLoader(folder, Hardware(device, precision), trust_remote_code)
        create_index(folder, models, model, dimension, exist_ok)
        return cls(folder, models)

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
        """Make the index match each folder, file or table. With no source, sync all that the index remembers.

        An option that is left out keeps the value that the source was last given. Naming a different `model` embeds the
        whole index again, and the old vectors answer until that is done. With the address of a Dask `scheduler`, its
        workers do the embedding. `retry` reads the skipped files again.

        If a source has lost more than half of its documents, they are kept unless `prune` is set, and `WithheldError`
        is raised after all the other work.
        """
        request = SyncRequest(sources, text, id, name, include, exclude, model, prune, retry, dry_run, scheduler)
        return run_sync(self._database, self._models, request)

    def watch(self, *sources: PathLike, **options: Any) -> Iterator[SyncReport]:
        """Sync as `sync` does, then again after each change, and yield each report.

        After the first sync, a failure is logged and the sync is tried again later.
        """
        return watch_sources(self._database, self._models, SyncRequest(sources, **options))

    def add(self, documents: Iterable[Document], vectors: Any = None) -> None:
        """Add documents, replacing any earlier ones with their ids. When this returns, they are on disk."""
        given: list[Document] = [documents] if isinstance(documents, Document) else list(documents)
        with writing(self._database, self._models) as writer:
            add_documents(writer, given, vectors)

    def remove(self, ids: Iterable[str] = (), *, source: str | None = None, clear_marks: bool = False) -> int:
        """Remove documents that `add` put in, or a whole source, and return how many were removed.

        The marks file quotes passages. `clear_marks` also drops the marks on every document that is gone.
        """
        with writing(self._database, self._models) as writer:
            return remove_documents(writer, ids, source, clear_marks)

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
        keyword_weight: float | None = None,
    ) -> list[Hit]:
        """Return the best passages, best first. The options are those of `search_many`."""
        texts, vectors = None if text is None else [text], None if vector is None else [vector]
        selection = Selection(k, per_document, parse_filter(where, path), min_similarity, keyword_weight)
        return self._searcher.search(texts, vectors, mode, selection, rerank)[0]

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
        keyword_weight: float | None = None,
    ) -> list[list[Hit]]:
        """Return the hits of each query.

        `where` and `path`, one or more globs on ids, apply before the best `k` are taken. `per_document` caps
        the hits from one document, unless it is 0. `rerank` is True, or the name of a cross-encoder.
        `keyword_weight` is that of words against meaning, whose weight is 1; by default it suits the model.
        An index without a model takes `vectors`, texts or both, and uses what it is given.
        """
        selection = Selection(k, per_document, parse_filter(where, path), min_similarity, keyword_weight)
        return self._searcher.search(texts, vectors, mode, selection, rerank)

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
        return self._searcher.similar(id, start, Selection(k, per_document, parse_filter(where, path)))

    def warm_up(self) -> None:
        """Load the model and open the search files now, so that the first search need not."""
        self._searcher.warm_up()

    def fields(self) -> dict[str, list[str]]:
        """Return the names that `where` takes, each with its values if they are few."""
        return self._searcher.fields()

    def check_fields(self, where: Where | None) -> None:
        """Raise if a filter names a field that no document has. A search with it would just find nothing."""
        self._searcher.check_fields(parse_filter(where))

    def contents(self) -> Contents:
        """Return every document, each with one vector."""
        return read_contents(self._database)

    def passages(self, where: Where | None = None) -> Iterator[IndexedPassage]:
        """Yield every passage that passes a filter, with its vector, in the order in which they were indexed."""
        return self._searcher.passages(parse_filter(where))

    def change_model(self, model: PathLike | Model) -> None:
        """Embed the stored text with another model, and read no source. The old vectors answer until it is done."""
        switch_model(self._database, self._models, model)

    @contextmanager
    def trial(self, model: PathLike) -> Iterator["Index"]:
        """Yield a temporary copy of this index under another model, or if the model is its own, the index itself."""
        if self._models.is_bound(self._database.state(), model):
            yield self
            return
        with TemporaryDirectory() as folder:
            self._database.copy_to(Path(folder))
            with Index(Path(folder), self._models.in_folder(Path(folder))) as copy:
                copy.change_model(model)
                yield copy

    @property
    def model(self) -> Model | None:
        """None if the index holds vectors made elsewhere."""
        return self._database.state().bound_model(self.path)

    def info(self) -> Info:
        return read_info(self._database, self._models.hardware.device_for(bulk=True))

    def check(self) -> None:
        """Verify the database and the copy of the model, and rebuild the vector and keyword files."""
        check_index(self._database, self._models)

    def close(self) -> None:
        self._database.close()
        self._searcher.close()

    def __len__(self) -> int:
        return self._database.state().documents

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def opened(index: Index | PathLike, **loading: Any) -> AbstractContextManager[Index]:
    """Open a path for the length of a `with` block. An `Index` is left open."""
    return nullcontext(index) if isinstance(index, Index) else Index.open(index, **loading)
