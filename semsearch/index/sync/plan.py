"""Run a sync of one or more sources, and return its report."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain

from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.index import store
from semsearch.index.models import ModelLoader
from semsearch.index.shards import Shard
from semsearch.index.store import Connection, Database, Source, State
from semsearch.index.sync.source_sync import SourceSync, SyncReport, already_read
from semsearch.index.sync.sources import SyncRequest, resolve_sources
from semsearch.index.write.changes import Change
from semsearch.index.write.writer import Writer, writing
from semsearch.progress import progress_bar
from semsearch.text import CHUNKER_VERSION

FindSources = Callable[[Connection, SyncRequest], list[Source]]


class WithheldError(SemsearchError):
    """A sync kept documents that it would have removed. It did all its other work, which `report` describes."""

    def __init__(self, message: str, report: SyncReport) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.report)


def run_sync(
    database: Database, models: ModelLoader, request: SyncRequest, find: FindSources = resolve_sources
) -> SyncReport:
    """Make the index match the sources. `find` looks them up once the writer holds its lock."""
    if request.dry_run:
        with database.connection() as db:
            return _preview(_plan(db, find(db, request), request))
    with models.on_cluster(request.scheduler) as models, writing(database, models) as writer:
        sources = find(writer.db, request)
        writer.become_shard(request.shard)
        syncs = _plan(writer.db, sources, request)
        if writer.state.model is None and (syncs or request.model):
            raise SemsearchError(
                f"The index at {writer.folder} holds vectors made elsewhere, and takes no model or source."
            )
        _update_model(writer, models, request.model)
        with progress_bar("Indexing", sum(f.size for sync in syncs for f in sync.stale), "B", unit_scale=True) as bar:
            for step in _steps(syncs):
                with closing(step):  # After an interrupt, its worker processes end here.
                    writer.apply(step, bar.update)
    return _report(syncs, writer.embedded)


def preview_first_sync(request: SyncRequest) -> SyncReport:
    """Report what a sync would do where there is no index yet."""
    with store.empty_database() as db:
        return _preview(_plan(db, resolve_sources(db, request), request))


@contextmanager
def checked_sources(request: SyncRequest) -> Iterator[None]:
    """Raise if a first sync of these sources would be refused. That sync, run inside, reads no lone table twice."""
    with store.empty_database() as db:
        syncs = _plan(db, resolve_sources(db, request), request)
    token = already_read.set({(sync.source.name, sync.stale[0]): sync.lone for sync in syncs if sync.lone})
    del syncs
    try:
        yield
    finally:
        already_read.reset(token)


def _plan(db: Connection, sources: list[Source], request: SyncRequest) -> list[SourceSync]:
    """List every source, and check their ids against the index and against each other."""
    arrivals = Counter[int]() if store.has_documents(db) else None
    shard = Shard.of(State.read(db), request.shard)
    syncs = [SourceSync(db, source, request, arrivals, shard) for source in sources]
    read_anew = {sync.source.name for sync in syncs if sync.lone}  # These give up the ids that they no longer have.
    for sync in syncs:
        sync.refuse_taken_ids(sync.ids, read_anew)
    claims: dict[str, SourceSync] = {}
    for sync in syncs if len(syncs) > 1 else ():
        for id in sync.ids:
            if (first := claims.setdefault(id, sync)) is not sync:
                raise SemsearchError(
                    f"The id {id!r} is in both {first.source.location} and {sync.source.location}. "
                    "Index them one at a time, each with a --name of its own."
                )
    return syncs


def _update_model(writer: Writer, models: ModelLoader, name: PathLike | None) -> None:
    """Embed everything again if the model or the chunker is new. Naming the same local model mends its copy."""
    if name is not None and not models.is_bound(writer.state, name):
        writer.change_model(models.load(models.resolve(name)))
    elif name is not None and writer.state.model_folder:
        writer.restore_model(models.resolve(name))
    if writer.state.model and writer.state.chunker_version != CHUNKER_VERSION:
        writer.change_model(models.encoder(writer.state))


def _steps(syncs: list[SourceSync]) -> Iterator[Generator[Change, None, None]]:
    """Each step must be committed before the next begins. Removals come last, when every move is known."""
    yield from (sync.changes() for sync in syncs)
    yield from (sync.removals() for sync in syncs)


def _preview(syncs: list[SourceSync]) -> SyncReport:
    for _ in chain.from_iterable(_steps(syncs)):
        pass
    return _report(syncs, embedded=0)


def _report(syncs: list[SourceSync], embedded: int) -> SyncReport:
    report = sum((sync.report for sync in syncs), SyncReport(embedded=embedded))
    if refusals := [sync.refusal for sync in syncs if sync.refusal]:
        raise WithheldError(" ".join(refusals), report)
    return report
