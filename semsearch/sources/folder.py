"""List a folder's supported files, and read them on all cores. Syncing, watching and mining all do it this way."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from semsearch.document import Extract
from semsearch.errors import UnreadableError, first_line
from semsearch.processes import parallel_map
from semsearch.sources.formats import Part, may_have_rows, read_parts, read_whole, refusal
from semsearch.sources.tables.rows import Columns
from semsearch.sources.walk import walk


class File(NamedTuple):
    name: str
    """The path inside its folder. Empty for a source that is a lone file or a data set."""
    location: str
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0

    @classmethod
    def at(cls, name: str, location: str) -> "File":
        try:
            status = os.stat(location)  # noqa: PTH116 (a Path for each of 50,000 files doubles the time)
        except OSError as error:
            raise UnreadableError(location, first_line(error).lower()) from error
        return cls(name, location, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class FolderFiles(NamedTuple):
    files: list[File]
    skipped: dict[str, str]
    """The names that will not be read, each with the reason."""
    unreadable: list[str]
    """Those of them that could not even be looked at, so that what they held before may still be there."""


def list_folder(folder: Path, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> FolderFiles:
    listing, files = walk(folder.resolve(), include, exclude), []
    if "" in listing.unreadable:
        raise UnreadableError(folder, listing.unreadable[""])
    for name, entry in sorted(listing.files.items()):
        try:
            if reason := refusal(entry.name):
                listing.refused[name] = reason
            else:
                files.append(File.at(name, entry.path))
        except UnreadableError as error:
            listing.unreadable[name] = error.reason
    return FolderFiles(files, listing.refused | listing.unreadable, [name.rstrip("/") for name in listing.unreadable])


def read_files(files: Iterable[File], columns: Columns) -> Generator[tuple[File, Iterator[Part]], None, None]:
    """Yield each of a folder's files with its parts. Iterating over the parts of a bad file raises `UnreadableError`.

    Documents are read ahead, on all cores. A table or a mailbox may be huge, so it is streamed when its turn comes.
    """

    def parts(file: File, whole: Extract | UnreadableError | None) -> Iterator[Part]:
        if isinstance(whole, UnreadableError):
            raise whole
        yield from [Part(whole)] if whole else read_parts(Path(file.location), Columns(columns.text))

    with closing(parallel_map(_read_documents, files, attrgetter("location"), attrgetter("size"))) as read:
        yield from ((file, parts(file, whole)) for file, whole in read)


def _read_documents(locations: list[str]) -> list[Extract | UnreadableError | None]:
    def read(path: Path) -> Extract | UnreadableError | None:
        try:
            return None if may_have_rows(path.name) else read_whole(path)
        except UnreadableError as error:
            return error

    return [read(Path(location)) for location in locations]
