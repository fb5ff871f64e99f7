"""Notice when a source has changed.

The sources are polled, which unlike the system's notifications also works on network drives and in
containers, and sees exactly the files that a sync would.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.index.database import Database, StorageError
from semsearch.index.plan import WithheldError
from semsearch.index.registry import Finder, Source, known_sources
from semsearch.index.sync import SyncReport
from semsearch.sources.formats import is_supported
from semsearch.sources.walk import walk

log = logging.getLogger(__name__)

_PAUSE = 0.5
_PATIENCE = 10  # A source that never comes to rest is synced after this many looks.
_RETRY_SECONDS = 30


class Watcher:
    """Making one takes note of the sources as they are."""

    def __init__(self, database: Database, sources: list[Source], watches_all: bool) -> None:
        self._database, self._watches_all = database, watches_all
        self._synced = {source.name: _signature(source) for source in sources}
        self._seen = dict(self._synced)
        self._waited: dict[str, int] = {}

    def follow(self, sync: Callable[[Finder], SyncReport]) -> Iterator[SyncReport]:
        """Sync the sources that have changed and come to rest, for ever. A failure is told once."""
        due, retry_at, told = set[str](), 0.0, ""
        while True:
            started = time.monotonic()
            changed = set(self._changed())
            pause = max(_PAUSE, 10 * (time.monotonic() - started))
            due |= changed
            if due and (changed or time.monotonic() > retry_at):
                # Together at first, as a row may have moved from one to another; then alone, lest one block the rest.
                for names in [set(due), *({name} for name in due if len(due) > 1)]:
                    try:
                        if names <= due:
                            report = reported(partial(sync, partial(_named, names)))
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
            sources = known_sources(db) if self._watches_all else _named(self._synced, db)
        for source in sources:
            name, now = source.name, _signature(source)
            waited = self._waited[name] = 0 if now == self._synced.get(name) else self._waited.get(name, 0) + 1
            if waited and (now == self._seen.get(name) or waited > _PATIENCE):
                self._synced[name], self._waited[name] = now, 0
                yield name
            self._seen[name] = now


def reported(sync: Callable[[], SyncReport]) -> SyncReport:
    """A watch goes on after documents were withheld. The next change to their source settles what becomes of them."""
    try:
        return sync()
    except WithheldError as error:
        log.warning("%s", error)
        return error.report


def _named(names: Container[str], db: sqlite3.Connection) -> list[Source]:
    """A source that has been removed meanwhile stays removed."""
    return [source for source in known_sources(db) if source.name in names]


def _signature(source: Source) -> int:
    """Return a number that changes with any of a source's files. That of a data set on the hub never does."""
    if source.path is None:
        return 0
    total = 0
    with suppress(OSError, SemsearchError):  # The sync that follows says what is wrong.
        files: Mapping[str, Path | os.DirEntry[str]] = {"": source.path}
        if source.path.is_dir():
            listing = walk(source.path.resolve(), source.options.include or (), source.options.exclude or ())
            files = {name: entry for name, entry in listing.files.items() if is_supported(entry.name)}
        for name, file in files.items():
            with suppress(OSError):
                status = file.stat()
                total ^= hash((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return total
