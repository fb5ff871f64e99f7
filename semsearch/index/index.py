"""The front door: `Index` hands each call to `write`, `sync` or `search`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from semsearch.choices import Device, Precision
from semsearch.devices import Hardware
from semsearch.document import Document, Id, document_id, document_ids
from semsearch.encoding import AnyModel, Model, TextEmbedder
from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.index import store
from semsearch.index.conditions import Paths, Where, parse_filter
from semsearch.index.info import Contents, read_contents
from semsearch.index.models import ModelLoader
from semsearch.index.search.members import LocalMembers
from semsearch.index.search.reader import Reader
from semsearch.index.searchable import Searchable
from semsearch.index.shards import Shard
from semsearch.index.store import Database, IndexedPassage
from semsearch.index.sync.plan import run_sync
from semsearch.index.sync.source_sync import SyncReport
from semsearch.index.sync.sources import SyncRequest
from semsearch.index.sync.watch import watch_sources
from semsearch.index.together import open_together
from semsearch.index.write.backup import back_up
from semsearch.index.write.direct import add_documents, remove_documents, update_document
from semsearch.index.write.upkeep import check_index, create_index, switch_model
from semsearch.index.write.writer import writing
from semsearch.sequences import listed
from semsearch.sources import Columns

_TEMPORARY = ":memory:"


class Index(Searchable):
    """One folder on disk. Any number of threads and processes may search it while one writes."""

    def __init__(self, folder: Path, models: ModelLoader) -> None:
        """Use `Index.open` or `Index.create`."""
        self.path, self._models, self._database = folder, models, Database(folder)
        self._reader = Reader(self._database, models)
        super().__init__(LocalMembers({str(folder): self._reader}))

    @classmethod
    def open(
        cls,
        path: PathLike,
        *,
        encoder: TextEmbedder | None = None,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> Self:
        """Open an existing index, and upgrade one of an earlier format. This never creates one, and loads no model.

        An index that was made with an `encoder` needs one of the same name to embed text.
        """
        if os.fspath(path) == _TEMPORARY:
            raise SemsearchError(f'A temporary index cannot be opened. Make one with Index.create("{_TEMPORARY}").')
        folder = Path(path).expanduser().resolve()
        index = cls(folder, models := ModelLoader(folder, Hardware(device, precision), trust_remote_code, encoder))
        if encoder is not None:
            models.refuse_other_encoder(index._database.state())
        return index

    @classmethod
    def create(
        cls,
        path: PathLike,
        model: PathLike | None = None,
        *,
        encoder: TextEmbedder | None = None,
        dimension: int | None = None,
        shard: str | None = None,
        exist_ok: bool = False,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> Self:
        """Make an index for a model, for your own `encoder`, or with `dimension`, for vectors made elsewhere.

        With the path ":memory:" it is temporary, and is deleted when it is closed. With a `shard` such as "2/8", it
        keeps only the documents whose ids hash to the second of eight.
        """
        if sum(given is not None for given in (model, encoder, dimension)) > 1:
            raise SemsearchError("Give either a model, an encoder, or a dimension for vectors made elsewhere.")
        temporary = TemporaryDirectory(ignore_cleanup_errors=True) if os.fspath(path) == _TEMPORARY else None
        folder = (Path(temporary.name, "index") if temporary else Path(path)).expanduser().resolve()
        models = ModelLoader(folder, Hardware(device, precision), trust_remote_code, encoder)
        create_index(folder, models, model if encoder is None else encoder, dimension, shard, exist_ok)
        index = cls(folder, models)
        index._reader.temporary = temporary
        return index

    @classmethod
    def open_many(cls, paths: Iterable[PathLike], *, scheduler: str | None = None, **options: Any) -> Searchable:
        """Open several indexes, or all the shards of one, to search them as one. The options are those of `open`.

        With the address of a Dask `scheduler`, each path is opened by the workers on whose disks it lies.
        """
        return open_together(paths, scheduler, **options)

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
        shard: str | None = None,
    ) -> SyncReport:
        """Make the index match each folder, file or table. With no source, sync all that the index remembers.

        An option that is left out keeps the value that the source was last given. Naming a different `model` embeds the
        whole index again, and the old vectors answer until that is done. With the address of a Dask `scheduler`, its
        workers do the embedding. `retry` reads the skipped files again. `shard` is as in `create`.

        If a source has lost more than half of its documents, they are kept unless `prune` is set, and `WithheldError`
        is raised after all the other work.
        """
        request = SyncRequest(sources, text, id, name, include, exclude, model, prune, retry, dry_run, scheduler, shard)
        return run_sync(self._database, self._models, request)

    def watch(self, *sources: PathLike, **options: Any) -> Iterator[SyncReport]:
        """Sync as `sync` does, then again after each change, and yield each report.

        After the first sync, a failure is logged and the sync is tried again later.
        """
        return watch_sources(self._database, self._models, SyncRequest(sources, **options))

    def add(
        self, documents: Any, vectors: Any = None, *, text: Sequence[str] | None = None, id: str | None = None
    ) -> list[str]:
        """Add Documents, strings, dicts, or the rows of a data frame or data set, and return their ids.

        A document replaces any earlier one with its id. One without an id gets a hash of its content. `text` and `id`
        name a row's columns, and its others become metadata. When this returns, the documents are on disk.
        """
        return add_documents(self._database, self._models, documents, vectors, Columns(listed(text), id))

    def update(self, id: Id, metadata: Mapping[str, Any]) -> None:
        """Replace the metadata of a document that `add` put in. Nothing is embedded."""
        with writing(self._database, self._models) as writer:
            update_document(writer, document_id(id), metadata)

    def remove(
        self,
        ids: Id | Iterable[Id] = (),
        *,
        where: Where | None = None,
        source: str | None = None,
        clear_marks: bool = False,
    ) -> int:
        """Remove documents that `add` put in, by id or by a filter, or a whole source. Return how many went.

        The marks file quotes passages. `clear_marks` also drops the marks on every document that is gone.
        """
        wanted = document_ids(ids)
        with writing(self._database, self._models) as writer:
            return remove_documents(writer, wanted, where, source, clear_marks)

    def contents(self) -> Contents:
        """Return every document, each with one vector."""
        return read_contents(self._database, self._models)

    def documents(self, where: Where | None = None, *, path: Paths | None = None) -> Iterator[Document]:
        """Yield every document that passes a filter, in the order in which they were indexed."""
        return self._reader.pages(parse_filter(where, path), store.documents_from)

    def passages(self, where: Where | None = None, *, path: Paths | None = None) -> Iterator[IndexedPassage]:
        """Yield every passage that passes a filter, with its vector, in the order in which they were indexed."""
        return self._reader.pages(parse_filter(where, path), store.indexed_passages)

    def backup(self, folder: PathLike) -> None:
        """Copy the latest commit, the model and the marks to a new folder, which then opens as an index."""
        back_up(self._database, self._models, Path(folder).expanduser().resolve())

    def change_model(self, model: AnyModel) -> None:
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
        return self._models.bound(self._database.state())

    @property
    def shard(self) -> str | None:
        """K/N, if the index is a shard."""
        return str(own) if (own := Shard.of(self._database.state())) else None

    def check(self) -> None:
        """Verify the database and the copy of the model, and rebuild the vector and keyword files."""
        check_index(self._database, self._models)


def opened(index: Index | PathLike, **loading: Any) -> AbstractContextManager[Index]:
    """Open a path for the length of a `with` block. An `Index` is left open."""
    return nullcontext(index) if isinstance(index, Index) else Index.open(index, **loading)
