"""A sync of several sources together: the checks between them, the order of their steps, and its outcome."""

import os
import sqlite3
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager

from semsearch.errors import SemsearchError
from semsearch.index.database import create_tables
from semsearch.index.registry import Options, Source, resolve_sources
from semsearch.index.sync import Leave, SourceSync, SyncReport, checked_files
from semsearch.index.writer import Change


class WithheldError(SemsearchError):
    """A sync has done all its other work, of which `report` tells, but has kept documents that it would remove."""

    def __init__(self, message: str, report: SyncReport) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.report)


class Plan:
    """Making one checks all the sources, against the index and against each other."""

    def __init__(self, db: sqlite3.Connection, sources: list[Source], leave: Leave) -> None:
        self.report, self._refusals = SyncReport(), list[str]()
        arrivals = Counter[int]() if db.execute("SELECT 1 FROM documents").fetchone() else None
        self.syncs = syncs = [SourceSync(db, source, self.report, leave, arrivals) for source in sources]
        read_anew = {sync.source.name for sync in syncs if sync.lone}  # These give up the ids that they lack now.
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

    def steps(self) -> Iterator[Generator[Change, None, None]]:
        """Each step is to be committed before the next is taken. Removals come last, when all moves are known."""
        yield from (sync.changes() for sync in self.syncs)
        yield from (sync.removals(self._refusals) for sync in self.syncs)

    def outcome(self) -> SyncReport:
        if self._refusals:
            raise WithheldError(" ".join(self._refusals), self.report)
        return self.report


def preview(
    db: sqlite3.Connection, sources: Sequence[str | os.PathLike[str]], options: Options, leave: Leave
) -> SyncReport:
    """Report what a sync would do, with nothing embedded or written."""
    plan = Plan(db, resolve_sources(db, sources, options), leave)
    for step in plan.steps():
        for _ in step:
            pass
    return plan.outcome()


def preview_new(sources: Sequence[str | os.PathLike[str]], options: Options) -> SyncReport:
    """Report what a sync would do where there is no index yet."""
    with closing(sqlite3.connect(":memory:")) as db:
        create_tables(db)
        return preview(db, sources, options, Leave())


@contextmanager
def checked_sources(sources: Sequence[str | os.PathLike[str]], options: Options) -> Iterator[None]:
    """Raise what a first sync of these sources would be refused for. Inside, that sync need not read a table again."""
    with closing(sqlite3.connect(":memory:")) as db:
        create_tables(db)
        syncs = Plan(db, resolve_sources(db, sources, options), Leave()).syncs
    token = checked_files.set({(sync.source.name, sync.stale[0]): sync.lone for sync in syncs if sync.lone})
    del syncs
    try:
        yield
    finally:
        checked_files.reset(token)
