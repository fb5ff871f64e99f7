"""Notice when a source has changed.

The sources are polled, which unlike the system's notifications also works on network drives and in
containers, and sees exactly the files that a sync would.
"""

import logging
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace

from semsearch.errors import SemsearchError
from semsearch.index import store
from semsearch.index.models import ModelLoader
from semsearch.index.store import Database, Source, StorageError
from semsearch.index.sync.plan import WithheldError, run_sync
from semsearch.index.sync.source_sync import SyncReport
from semsearch.index.sync.sources import SyncRequest, resolve_sources
from semsearch.sources import File, list_folder

log = logging.getLogger(__name__)

_PAUSE = 0.5
_PATIENCE = 10  # A source that never comes to rest is synced after this many looks.
_RETRY_SECONDS = 30


def watch_sources(database: Database, models: ModelLoader, request: SyncRequest) -> Iterator[SyncReport]:
    """Yield the report of a first sync, and then of one after each change."""

    def sync(names: Container[str] | None) -> SyncReport:
        try:
            if names is None:
                return run_sync(database, models, request)
            later = replace(request, model=None, retry=False)
            return run_sync(
                database, models, later, lambda db, _: [s for s in store.known_sources(db) if s.name in names]
            )
        except WithheldError as error:  # The source's next change settles what becomes of those documents.
            log.warning("%s", error)
            return error.report

    with database.connection() as db:
        watcher = _Watcher(database, resolve_sources(db, request), watches_all=not request.sources)
    yield sync(None)
    yield from watcher.follow(sync)


class _Watcher:
    """Polls sources for changes since it was made."""

    def __init__(self, database: Database, sources: list[Source], watches_all: bool) -> None:
        self._database, self._watches_all = database, watches_all
        self._synced = {source.name: _signature(source) for source in sources}
        self._seen = dict(self._synced)
        self._waited: dict[str, int] = {}

    def follow(self, sync: Callable[[set[str]], SyncReport]) -> Iterator[SyncReport]:
        """For ever, sync the sources that have changed and then stayed the same. Each failure is logged once."""
        due, retry_at, told = set[str](), 0.0, ""
        while True:
            started = time.monotonic()
            changed = set(self._changed())
            pause = max(_PAUSE, 10 * (time.monotonic() - started))
            due |= changed
            if due and (changed or time.monotonic() > retry_at):
                # First all together, as a row may have moved between them. Then singly, so that one cannot block all.
                for names in [set(due), *({name} for name in due if len(due) > 1)]:
                    try:
                        if names <= due:
                            report = sync(names)
                            due, told = due - names, told if due - names else ""
                            yield report
                    except SemsearchError as error:
                        if told != (told := str(error)):
                            log.warning("%s", error)
                retry_at = time.monotonic() + _RETRY_SECONDS
            time.sleep(pause)

    def _changed(self) -> Iterator[str]:
        sources = []
        with suppress(StorageError), self._database.connection() as db:  # The index may be back at the next look.
            sources = [source for source in store.known_sources(db) if self._watches_all or source.name in self._synced]
        for source in sources:
            name, now = source.name, _signature(source)
            waited = self._waited[name] = 0 if now == self._synced.get(name) else self._waited.get(name, 0) + 1
            if waited and (now == self._seen.get(name) or waited > _PATIENCE):
                self._synced[name], self._waited[name] = now, 0
                yield name
            self._seen[name] = now


def _signature(source: Source) -> int:
    """Return a number that changes whenever one of a source's files does. That of a hub data set never changes."""
    with suppress(OSError, SemsearchError):  # The sync that follows says what is wrong.
        if source.path and source.path.is_dir():
            return hash((*list_folder(source.path, source.options.include or (), source.options.exclude or ()).files,))
        if source.path:
            return hash(File.at("", source.location))
    return 0
