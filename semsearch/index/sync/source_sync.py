"""Work out the changes that make an index match one source."""

import logging
import os
import time
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from semsearch.document import Extract, valid_unicode
from semsearch.errors import SemsearchError, UnreadableError
from semsearch.files import suffix_of
from semsearch.index import store
from semsearch.index.shards import Shard
from semsearch.index.store import Connection, Entry, Skipped, Source
from semsearch.index.sync.sources import MissingDocuments, SyncRequest, holds_much_of, same_place
from semsearch.index.write.changes import Change, Delete, MarkUnsettled, Put, SaveSource, StampFile
from semsearch.sequences import first_few
from semsearch.sources import (
    File,
    FolderFiles,
    Part,
    RowIds,
    clean_name,
    list_folder,
    may_have_rows,
    read_files,
    read_parts,
    reader_version,
    searchable_text,
    spooled,
)

log = logging.getLogger(__name__)

_NO_TEXT = "it has no text"
_CLOCK_TICK_NS = 2_000_000_000  # The coarsest that file systems keep time.


@dataclass(slots=True)
class SyncReport:
    """What a sync did. `embedded` counts the passages sent to the model, and the other numbers count documents."""

    added: int = 0
    updated: int = 0
    removed: int = 0
    unchanged: int = 0
    embedded: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    newly_skipped: list[Skipped] = field(default_factory=list)
    """Those of `skipped` that the sources' previous syncs did not report."""

    def __add__(self, other: "SyncReport") -> "SyncReport":
        return SyncReport(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


class FileContents(NamedTuple):
    entries: Collection[Entry]
    ids: dict[str, str]
    """Each with the name of its file."""
    skipped: list[Skipped]
    has_text: bool
    """A shard may keep none of it."""


already_read: ContextVar[dict[tuple[str, File], FileContents]] = ContextVar("already_read")
"""The lone files that `checked_sources` has read, by source name and file, for the sync that follows it."""


class SourceSync:
    """One source's part of a sync. The constructor lists and checks it, so a refusal comes before any write.

    A file's stamp is its size and times. A file is stale, and is read, if its stamp is not the stored one.
    """

    def __init__(
        self, db: Connection, source: Source, request: SyncRequest, arrivals: Counter[int] | None, shard: Shard | None
    ) -> None:
        """`arrivals` counts the hashes of the texts that all sources add. It is None if the index is empty."""
        self._db, self.source, self._prune, self._arrivals = db, source, request.prune, arrivals
        self._shard, self.report = shard, SyncReport()
        self.refusal: str | None = None
        """Why `removals` kept documents that the source no longer has."""
        self._counts, self._stored_stamps = store.documents_by_file(db, source.name), store.file_stamps(db, source.name)
        unsettled = store.unsettled_count(db, source.name)
        self._missing = MissingDocuments(unsettled or sum(self._counts.values()))
        self._after_removals: list[Change] = [MarkUnsettled(source.name, None)] if unsettled else []
        self._told: set[tuple[str, ...]] = set()
        self._is_folder = bool(source.path and source.path.is_dir())
        self._files, skipped, self._unreadable = self._list()
        has_content = any(file.size for file in self._files)
        if shard and self._is_folder:  # A file that is one document has its path for its id, and need not be read.
            self._files = [own for own in self._files if may_have_rows(own.name) or shard.keeps(self._path(own.name))]
        self._skipped = [Skipped(self._path(name), reason) for name, reason in skipped.items()]
        self._stamps = {file.name: self._stamp(file) for file in self._files}
        retried = {skipped.path for skipped in source.skipped} if request.retry else ()
        self.stale = [
            file
            for file, stamp in zip(self._files, self._stamps.values(), strict=True)
            if not stamp or stamp != self._stored_stamps.get(file.name) or self._path(file.name) in retried
        ]
        self.lone: FileContents | None = None
        """The contents of a source that is one stale file or a data set."""
        self.ids = {self._path(file.name): file.name for file in self.stale}
        """The ids that are known before the sync begins, each with its file."""
        may_be_empty = request.prune and self._counts
        if self._is_folder and not (has_content or may_be_empty):
            raise self._empty("holds no files that can be indexed")
        if self.stale and not self._is_folder:
            self.lone = already_read.get({}).pop((source.name, self.stale[0]), None)
            self.lone = self.lone or self._contents(*next(self._read(self.stale)))
            if not (self.lone.has_text or may_be_empty):
                reason = self.lone.skipped[0].reason
                raise self._empty("has no text" + f" ({reason})" * (reason != _NO_TEXT))
            self.ids = self.lone.ids
        self._refuse_other_content()

    def changes(self) -> Generator[Change, None, None]:
        """Yield the additions and updates, and take note of the documents that are missing."""
        name, stale, refused = self.source.name, {file.name for file in self.stale}, []
        self.report.unchanged += sum(self._counts.get(f.name, 0) for f in self._files if f.name not in stale)
        yield SaveSource(self.source)
        if self.stale and self._missing.stored:
            yield MarkUnsettled(name, self._missing.stored)
            self._after_removals.append(MarkUnsettled(name, None))
        for file, parts in self._read(self.stale):
            try:
                contents = self.lone or self._contents(file, parts)
            except UnreadableError as error:
                self._skipped.append(Skipped(self._path(file.name), error.reason))
                self.report.unchanged += self._counts.get(file.name, 0)
                if (stamp := self._stamps[file.name]) and not error.may_pass:
                    refused.append(StampFile(name, file.name, stamp))
            else:
                self._skipped += contents.skipped
                yield from self._update(file, contents.entries)
        for gone in sorted({*self._counts, *self._stored_stamps} - self._stamps.keys()):
            if any(gone == place or gone.startswith(f"{place}/") for place in self._unreadable):
                self.report.unchanged += self._counts.get(gone, 0)
            else:
                yield from self._update(File(gone, ""), [])
        # A file that was not read keeps the skips that its last reading found.
        unread = {self._path(file.name) for file in self._files if self.source.skipped and file.name not in stale}
        self._skipped += (skipped for skipped in self.source.skipped if skipped.path in unread)
        self.report.skipped = sorted(self._skipped, key=attrgetter("path"))
        earlier = set(self.source.skipped)
        self.report.newly_skipped = [skipped for skipped in self.report.skipped if skipped not in earlier]
        yield SaveSource(replace(self.source, skipped=self.report.skipped))
        yield from refused  # Stamped only now that their reasons are stored, since the next sync will not read them.

    def removals(self) -> Generator[Change, None, None]:
        """Yield the deletions, unless they are too many. Until then their files have no stamp, so they stay stale."""
        name, missing = self.source.name, self._missing
        if not self._prune and missing.are_too_many(self._db, name, self._arrivals or Counter()):
            self.report.unchanged += len(missing.documents)
            self.refusal = (
                f"{self.source.location} lacks {len(missing.documents):,} of the {missing.stored:,} documents of the "
                f"source {name!r}, so none was removed. Check that all of it is mounted, or let them go with --prune."
                + " In a shard, a renamed folder needs that too."
                * bool(self._shard)
            )
        elif missing.documents or self._after_removals:
            self.report.removed += len(missing.documents)
            yield Delete(missing.documents)
            yield from self._after_removals

    def refuse_taken_ids(self, files_by_id: dict[str, str], giving_way: Collection[str] = ()) -> None:
        for id, (_, source, file) in store.find_documents(self._db, files_by_id).items():
            is_other = source != self.source.name or (file and files_by_id[id] and file != files_by_id[id])
            if is_other and source not in giving_way:
                owner = f"the source {source!r}" if source else "a document added through the library"
                raise SemsearchError(
                    f"The id {id!r} from {self.source.location} is already used by {owner}. "
                    "If it has moved, index both together. Otherwise give this source a prefix of its own with --name."
                )

    def _update(self, file: File, entries: Collection[Entry]) -> Iterator[Change]:
        """Yield what differs between a file's entries and its stored documents. A deleted file has no location."""
        name, stored = self.source.name, store.file_documents(self._db, self.source.name, file.name)
        if file.location:
            yield StampFile(name, file.name, None)
        same, earlier = set(), set(stored)
        for entry in entries if stored else ():
            if (found := stored.pop(entry.id, None)) and found[1] == entry.digest:
                same.add(entry.id)
        changed, added = len(entries) - len(same), len(entries) - (len(earlier) - len(stored))
        self.report.added += added
        self.report.updated += changed - added
        self.report.unchanged += len(same)
        for entry in entries if changed else ():
            if self._arrivals is not None and entry.id not in earlier:
                self._arrivals[hash(entry.extract.text)] += 1
            if entry.id not in same:
                yield Put(entry, weight=file.size / changed)
        stamping = StampFile(name, file.name, self._stamps.get(file.name))
        if stored:  # What is left of them is no longer in the file.
            self._missing.documents += (number for number, _ in stored.values())
            self._missing.files.add(file.name)
            self._after_removals.append(stamping)
        else:
            yield stamping

    def _refuse_other_content(self) -> None:
        """Refuse a new location under a known name, unless it holds much of what the old location held."""

        def texts() -> Iterator[str]:
            for file, parts in self._read(self._files):
                with suppress(UnreadableError):
                    yield from (entry.extract.text for entry in (self.lone or self._contents(file, parts)).entries)

        name, location = self.source.name, self.source.location
        earlier = next((source.location for source in store.known_sources(self._db) if source.name == name), location)
        if not (same_place(earlier, location) or self._prune or holds_much_of(self._db, name, texts())):
            raise SemsearchError(
                f"The name {name!r} is taken by the source at {earlier}, which is not there just now, and {location} "
                "holds little of its content. Give it another name with --name, or replace that source with --prune."
            )

    def _list(self) -> FolderFiles:
        location, options = self.source.location, self.source.options
        if self._is_folder:
            return list_folder(Path(location), options.include or (), options.exclude or ())
        return FolderFiles([File.at("", location) if self.source.path else File("", location, 1)], {}, [])

    def _stamp(self, file: File) -> str | None:
        """Return None for a data set, and for a file so new that it could change again and keep its times."""
        if not file.ctime_ns or abs(time.time_ns() - file.ctime_ns) <= _CLOCK_TICK_NS:
            return None
        stamp, options = (
            f"{file.size} {file.mtime_ns} {file.ctime_ns} {reader_version(file.location)}",
            self.source.options,
        )
        if options.text or options.id or options.name:
            stamp += ascii((list(options.text or ()), options.id, options.name))
        return stamp

    def _read(self, files: list[File]) -> Iterator[tuple[File, Iterator[Part]]]:
        columns = self.source.options.columns
        if self._is_folder:
            return read_files(files, columns)
        return ((file, read_parts(self.source.path or file.location, columns)) for file in files)

    def _contents(self, file: File, parts: Iterator[Part]) -> FileContents:
        path, blank, unread, rows = self._path(file.name), [], dict[str, None](), RowIds(file.location)
        name = clean_name(os.path.basename(file.location))  # noqa: PTH119 (a Path for each file is slow)
        name = name[: name.lower().rfind(suffix_of(name))] if suffix_of(name) else name

        def read() -> Iterator[Entry]:
            for part in parts:
                extract = part.extract.cleaned()
                unread.update(dict.fromkeys(extract.unread))
                if not (
                    extract.text.strip() or self.source.options.text
                ):  # A row may have words in other columns only.
                    words = map(searchable_text, extract.metadata.values()) if part.text_columns else ()
                    extract = replace(extract, text="\n".join(own for own in words if any(map(str.isalpha, own))))
                if not extract.text.strip():
                    blank.append(part.row)
                    continue
                rows.claim(id := self._id(part, path, file), part.row or 0)
                self._tell_columns(part, path)
                if self._shard and not self._shard.keeps(id):
                    continue
                extract = Extract(
                    extract.text, extract.layout, extract.metadata, extract.keywords, f"{name} {extract.labels}"
                )
                yield Entry(id, extract, self.source.name, file.name, path, part.row is None)

        entries = spooled(read())
        reasons = [*unread] if rows or unread else [_NO_TEXT]
        if rows and blank:
            reasons.append(f"no text in {len(blank)} of its rows ({first_few(blank)})")
        ids = dict.fromkeys(filter(self._shard.keeps, rows) if self._shard else rows, file.name)
        if self._is_folder:
            self.refuse_taken_ids(ids)
        return FileContents(entries, ids, [Skipped(path, reason) for reason in reasons], bool(rows))

    def _tell_columns(self, part: Part, path: str) -> None:
        """Say which of a table's columns are embedded, once for each choice of columns."""
        if part.text_columns and (columns := tuple(part.text_columns)) not in self._told:
            self._told.add(columns)
            others = " The others can be filtered on, and found by keyword. --text chooses." * bool(
                part.extract.metadata
            )
            log.info(
                "%s: embedding the %s %s.%s", path, "columns" if columns[1:] else "column", first_few(columns), others
            )

    def _id(self, part: Part, path: str, file: File) -> str:
        if self._is_folder or part.own_id is None:
            return part.id_in(path)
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
