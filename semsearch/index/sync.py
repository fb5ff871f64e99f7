"""Work out the changes that make an index match one source."""

import os
import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from semsearch.errors import SemsearchError, first_line
from semsearch.index import store
from semsearch.index.database import FORMAT_VERSION, stored_format
from semsearch.index.departures import Departures, holds_much_of
from semsearch.index.registry import Skipped, Source, known_sources, same_place
from semsearch.index.store import Entry
from semsearch.index.writer import Change, Delete, Note, Put
from semsearch.parallel import spread
from semsearch.sources.document import Extract, UnreadableError, valid_unicode
from semsearch.sources.formats import UNSUPPORTED, Part, is_supported, may_be_table, read_documents, read_parts
from semsearch.sources.rows import Columns, RowIds
from semsearch.sources.spool import spooled
from semsearch.sources.walk import walk
from semsearch.texts import first_few

READER_VERSION = 2
"""Part of each file's stamp: raising it has every file read again."""
_CLOCK_TICK_NS = 2_000_000_000  # The coarsest that file systems keep time.


@dataclass(slots=True)
class SyncReport:
    """`embedded` counts passages sent to the model; the other numbers count documents."""

    added: int = 0
    updated: int = 0
    removed: int = 0
    unchanged: int = 0
    embedded: int = 0
    skipped: list[Skipped] = field(default_factory=list)


class Leave(NamedTuple):
    """What a sync may do beyond the usual."""

    prune: bool = False
    """Remove documents however many they are."""
    retry: bool = False
    """Read again the files that were skipped, though they have not changed."""


class _File(NamedTuple):
    name: str
    """Inside its folder. Empty where the source is a lone file or a data set."""
    location: str
    size: int
    stamp: str | None
    """Changes whenever the file does. None where that cannot be promised."""


class _Contents(NamedTuple):
    entries: Collection[Entry]
    ids: dict[str, str]
    """Each with the name of its file."""
    skipped: list[Skipped]


checked_files: ContextVar[dict[tuple[str, _File], _Contents]] = ContextVar("checked")
"""The lone files that `checked_sources` has read, by their source's name."""


class SourceSync:
    """Making one lists the source and checks it, so that a refusal comes before anything is written."""

    def __init__(
        self, db: sqlite3.Connection, source: Source, report: SyncReport, leave: Leave, arrivals: Counter[int] | None
    ) -> None:
        """`arrivals` counts the hashes of the texts that all sources add, unless the index is empty."""
        self._db, self.source, self._report, self._leave, self._arrivals = db, source, report, leave, arrivals
        self._columns = source.options.columns
        self._skipped: list[Skipped] = []
        self._unreadable: list[str] = []
        self._counts = dict(self._select("SELECT file, count(*) FROM documents WHERE source = ? GROUP BY file"))
        self._stamps = dict(self._select("SELECT name, stamp FROM files WHERE source = ?"))
        is_current = stored_format(db) == FORMAT_VERSION
        unsettled = self._select("SELECT documents FROM unsettled WHERE source = ?").fetchone() if is_current else None
        self._departures = Departures(unsettled[0] if unsettled else sum(self._counts.values()))
        self._settling = Note("DELETE FROM unsettled WHERE source = ?", [source.name])
        self._last_notes = [self._settling] if unsettled else []
        self._may_be_empty = leave.prune and bool(self._counts)
        self._is_remote = source.path is None
        self._is_folder = bool(source.path and source.path.is_dir())
        self._files = self._list_folder() if self._is_folder else [self._file("", source.location)]
        retried = {skipped.path for skipped in source.skipped} if leave.retry else ()
        self.stale = [
            file
            for file in self._files
            if not file.stamp or file.stamp != self._stamps.get(file.name) or self._path(file.name) in retried
        ]
        self.lone: _Contents | None = None
        self.ids = {self._path(file.name): file.name for file in self.stale}
        """Those that are known before the sync begins, each with its file."""
        if self.stale and not self._is_folder:
            self.lone = checked_files.get({}).pop((source.name, self.stale[0]), None) or self._read(self.stale[0])
            if not (self.lone.entries or self._may_be_empty):
                raise self._empty("has no text")
            self.ids = self.lone.ids
        self.work = sum(file.size for file in self.stale)
        """The bytes to be read."""
        self._refuse_other_content()

    def changes(self) -> Generator[Change, None, None]:
        stale = {file.name for file in self.stale}
        self._report.unchanged += sum(self._counts.get(f.name, 0) for f in self._files if f.name not in stale)
        refused = []
        yield self.source.remember()
        if self.stale and self._departures.stored:
            yield Note("INSERT OR IGNORE INTO unsettled VALUES (?, ?)", [self.source.name, self._departures.stored])
            self._last_notes.append(self._settling)
        for file, whole in self._read_ahead(self.stale):
            try:
                if isinstance(whole, UnreadableError):
                    raise whole
                contents = self.lone or self._read(file, whole)
            except UnreadableError as error:
                self._skipped.append(Skipped(self._path(file.name), error.reason))
                self._report.unchanged += self._counts.get(file.name, 0)
                if file.stamp and not error.may_pass:
                    refused.append(self._stamped(file))
            else:
                self._skipped += contents.skipped
                yield from self._update(file, contents.entries)
        for name in sorted({*self._counts, *self._stamps} - {file.name for file in self._files}):
            if any(name == place or name.startswith(f"{place}/") for place in self._unreadable):
                self._report.unchanged += self._counts.get(name, 0)
            else:
                yield from self._update(_File(name, "", 0, None), [])
        # Rows without text are found only by reading, so those of a file that was not read still stand.
        unread = {self._path(file.name) for file in self._files if self.source.skipped and file.name not in stale}
        skipped = sorted([*self._skipped, *(s for s in self.source.skipped if s.path in unread)], key=lambda s: s.path)
        self._report.skipped += skipped
        yield replace(self.source, skipped=skipped).remember()
        yield from refused  # Only now that their reasons are stored may they go unread.

    def removals(self, refusals: list[str]) -> Generator[Change, None, None]:
        """Until they are gone, the files that had them are not stamped, and so the next sync comes upon them again."""
        name, gone, arrivals = self.source.name, self._departures, self._arrivals or Counter()
        if not self._leave.prune and gone.are_too_many(self._db, name, arrivals):
            self._report.unchanged += len(gone.documents)
            refusals.append(
                f"{self.source.location} lacks {len(gone.documents):,} of the {gone.stored:,} documents of the source "
                f"{name!r}, so none was removed. Check that all of it is mounted, or let them go with --prune."
            )
        elif gone.documents or self._last_notes:
            self._report.removed += len(gone.documents)
            yield Delete(gone.documents)
            yield from self._last_notes

    def refuse_taken_ids(self, files_by_id: dict[str, str], giving_way: Collection[str] = ()) -> None:
        for id, (_, source, file) in store.find_documents(self._db, files_by_id).items():
            is_other = source != self.source.name or (file and files_by_id[id] and file != files_by_id[id])
            if is_other and source not in giving_way:
                owner = f"the source {source!r}" if source else "a document added through the library"
                raise SemsearchError(
                    f"The id {id!r} from {self.source.location} is already used by {owner}. "
                    "If it has moved, index both together. Otherwise give this source a prefix of its own with --name."
                )

    def _update(self, file: _File, entries: Collection[Entry]) -> Iterator[Change]:
        key = [self.source.name, file.name]
        rows = self._db.execute("SELECT id, number, digest FROM documents WHERE source = ? AND file = ?", key)
        stored = {id: (number, digest) for id, number, digest in rows}
        forgetting = Note("DELETE FROM files WHERE source = ? AND name = ?", key)
        yield from [forgetting] if file.location else []
        same, earlier = set(), set(stored)
        for entry in entries if stored else ():
            if (found := stored.pop(entry.id, None)) and found[1] == entry.digest:
                same.add(entry.id)
        changed, added = len(entries) - len(same), len(entries) - (len(earlier) - len(stored))
        self._report.added += added
        self._report.updated += changed - added
        self._report.unchanged += len(same)
        for entry in entries if changed else ():
            if self._arrivals is not None and entry.id not in earlier:
                self._arrivals[hash(entry.extract.text)] += 1
            if entry.id not in same:
                yield Put(entry, weight=file.size / changed)
        notes = [self._stamped(file)] if file.stamp else [] if file.location else [forgetting]
        if not stored:
            yield from notes
            return
        self._departures.documents += (number for number, _ in stored.values())
        self._departures.files.add(file.name)
        self._last_notes += notes

    def _refuse_other_content(self) -> None:
        """A source whose old place is gone has moved only if the new one holds much of its content."""

        def texts() -> Iterator[str]:
            for file, whole in self._read_ahead(self._files):
                with suppress(UnreadableError):
                    if not isinstance(whole, UnreadableError):
                        yield from (entry.extract.text for entry in (self.lone or self._read(file, whole)).entries)

        name, location = self.source.name, self.source.location
        earlier = next((source.location for source in known_sources(self._db) if source.name == name), location)
        if not (same_place(earlier, location) or self._leave.prune or holds_much_of(self._db, name, texts())):
            raise SemsearchError(
                f"The name {name!r} is taken by the source at {earlier}, which is not there just now, and {location} "
                "holds little of its content. Give it another name with --name, or replace that source with --prune."
            )

    def _read_ahead(self, files: list[_File]) -> Iterator[tuple[_File, Extract | UnreadableError | None]]:
        return spread(read_documents, files, self._document_at, attrgetter("size"))

    def _stamped(self, file: _File) -> Note:
        return Note("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", [self.source.name, file.name, file.stamp])

    def _list_folder(self) -> list[_File]:
        options = self.source.options
        listing = walk(Path(self.source.location).resolve(), options.include or (), options.exclude or ())
        if "" in listing.unreadable:
            raise UnreadableError(self.source.location, listing.unreadable[""])
        files, unreadable = [], dict(listing.unreadable)
        for name, entry in sorted(listing.files.items()):
            if not is_supported(entry.name):
                listing.refused[name] = UNSUPPORTED
                continue
            try:
                files.append(self._file(name, entry.path))
            except UnreadableError as error:
                unreadable[name] = error.reason
        self._unreadable = [name.rstrip("/") for name in unreadable]
        self._skipped += [Skipped(self._path(name), why) for name, why in (listing.refused | unreadable).items()]
        if not (any(file.size for file in files) or self._may_be_empty):
            raise self._empty("holds no files that can be indexed")
        return files

    def _file(self, name: str, location: str) -> _File:
        if self._is_remote:
            return _File(name, location, 1, None)
        try:
            status = os.stat(location)  # noqa: PTH116 (a Path for each of 50,000 files doubles the time)
        except OSError as error:
            raise UnreadableError(location, first_line(error).lower()) from error
        # A file that changed within this tick of the clock could change again and keep its times.
        is_settled = abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_TICK_NS
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {READER_VERSION}"
        options = self.source.options
        if options.text or options.id or options.name:
            stamp += ascii((list(options.text or ()), options.id, options.name))
        return _File(name, location, status.st_size, stamp if is_settled else None)

    def _document_at(self, file: _File) -> str | None:
        """A folder's documents are read ahead, on all cores. A table is a stream, and is read when its turn comes."""
        return file.location if self._is_folder and not may_be_table(file.name) else None

    def _read(self, file: _File, whole: Extract | None = None) -> _Contents:
        """`whole` is what has been read ahead of a file that is one document."""
        path = self._path(file.name)
        columns = Columns(self._columns.text) if self._is_folder else self._columns
        blank, rows = [], RowIds(file.location)

        def read() -> Iterator[Entry]:
            location = Path(file.location) if self.source.path else file.location
            for part in [Part(whole)] if whole else read_parts(location, columns):
                if part.extract.text.strip():
                    rows.claim(id := self._id(part, path, file), part.row or 0)
                    yield Entry(id, part.extract.cleaned(), self.source.name, file.name, path, part.row is None)
                else:
                    blank.append(part.row)

        entries, skipped = spooled(read()), []
        if not entries:
            skipped.append(Skipped(path, "it has no text"))
        elif blank:
            skipped.append(Skipped(path, f"no text in {len(blank)} of its rows ({first_few(blank)})"))
        elif len(entries) == 1 and (scans := _blank_pages(next(iter(entries)).extract)):
            skipped.append(Skipped(path, f"no text on {scans} of its pages; if they are scans, run OCR on them"))
        ids = dict.fromkeys(rows, file.name)
        if self._is_folder:
            self.refuse_taken_ids(ids)
        return _Contents(entries, ids, skipped)

    def _id(self, part: Part, path: str, file: _File) -> str:
        if part.row is None:
            return path
        if self._is_folder or part.own_id is None:
            return f"{path}#{part.row}"
        if not part.own_id or "\0" in part.own_id:
            raise SemsearchError(f"Row {part.row} of {file.location} has no usable id. Give it one, or use --id.")
        return valid_unicode(f"{self.source.name}/{part.own_id}" if self.source.options.name else part.own_id)

    def _empty(self, cause: str) -> SemsearchError:
        name = self.source.name
        kept = (
            f" Its documents are kept; --prune or `semsearch remove --source {name}` drops them."
            if self._counts
            else " Check the path, --include and --exclude."
        )
        return SemsearchError(f"{self.source.location} {cause}.{kept}")

    def _path(self, name: str) -> str:
        return f"{self.source.name}/{name}" if name else self.source.name

    def _select(self, sql: str) -> sqlite3.Cursor:
        return self._db.execute(sql, [self.source.name])


def _blank_pages(extract: Extract) -> int:
    """Count the pages without text, if they are too many to be the usual empty backs and pictures."""
    starts = extract.layout.pages
    blank = sum(not extract.text[start:end].strip() for start, end in pairwise([*starts, len(extract.text)]))
    return blank if 2 * blank >= len(starts) else 0
