"""The sources that an index remembers, and what it knows of their files."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from semsearch.index.store.database import FORMAT_VERSION, IN_LIST, Connection, stored_format
from semsearch.sources import HUB_PREFIX, Columns


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file, or a part of one, that was not indexed."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class SourceOptions:
    """How a source is read. What is left out keeps the value that the index remembers."""

    text: Sequence[str] | None = None
    id: str | None = None
    name: str | None = None
    include: Sequence[str] | None = None
    exclude: Sequence[str] | None = None

    def over(self, earlier: "SourceOptions") -> "SourceOptions":
        """Return `earlier` with the options that are given here. So omitting --exclude does not undo it."""
        return replace(earlier, **{key: value for key, value in asdict(self).items() if value is not None})

    @property
    def columns(self) -> Columns:
        return Columns([name for name in self.text or () if name], self.id or None)


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    location: str
    """An absolute path, or the address of a data set."""
    options: SourceOptions
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def path(self) -> Path | None:
        return None if self.location.startswith(HUB_PREFIX) else Path(self.location)


def known_sources(db: Connection) -> list[Source]:
    rows = db.execute("SELECT name, location, options, skipped FROM sources ORDER BY name")
    return [
        Source(
            name,
            json.loads(location),
            SourceOptions(**json.loads(options)),
            [Skipped(**s) for s in json.loads(skipped)],
        )
        for name, location, options, skipped in rows
    ]


def save_source(db: Connection, source: Source) -> None:
    values = [source.location, asdict(source.options), [asdict(skipped) for skipped in source.skipped]]
    db.execute("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", [source.name, *map(json.dumps, values)])


def delete_source(db: Connection, name: str) -> None:
    """Forget a source and its files. The caller deletes its documents."""
    for table, column in (("files", "source"), ("unsettled", "source"), ("sources", "name")):
        db.execute(f"DELETE FROM {table} WHERE {column} = ?", [name])


def file_stamps(db: Connection, source: str) -> dict[str, str]:
    """Return the stamp that each of a source's files had when it was last read whole."""
    return dict(db.execute("SELECT name, stamp FROM files WHERE source = ?", [source]))


def set_file_stamp(db: Connection, source: str, file: str, stamp: str | None) -> None:
    if stamp is None:
        db.execute("DELETE FROM files WHERE source = ? AND name = ?", [source, file])
    else:
        db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", [source, file, stamp])


def forget_file_stamps(db: Connection) -> None:
    db.execute("DELETE FROM files")


def unsettled_count(db: Connection, source: str) -> int | None:
    """If a source's last sync did not finish its removals, return how many documents the source had before it."""
    query = "SELECT max(documents) FROM unsettled WHERE source = ?"
    return db.execute(query, [source]).fetchone()[0] if stored_format(db) == FORMAT_VERSION else None


def set_unsettled_count(db: Connection, source: str, documents: int | None) -> None:
    if documents is None:
        db.execute("DELETE FROM unsettled WHERE source = ?", [source])
    else:
        db.execute("INSERT OR IGNORE INTO unsettled VALUES (?, ?)", [source, documents])


def documents_by_source(db: Connection) -> dict[str | None, int]:
    """Count each source's documents. Those that were added through the library are under None."""
    return dict(db.execute("SELECT source, count(*) FROM documents GROUP BY source"))


def documents_by_file(db: Connection, source: str) -> dict[str, int]:
    """Count the documents of each of a source's files."""
    return dict(db.execute("SELECT file, count(*) FROM documents WHERE source = ? GROUP BY file", [source]))


def source_documents(db: Connection, source: str) -> list[int]:
    return [number for (number,) in db.execute("SELECT number FROM documents WHERE source = ?", [source])]


def file_documents(db: Connection, source: str, file: str) -> dict[str, tuple[int, bytes]]:
    """Return the number and digest of each document that came from one file, by id."""
    rows = db.execute("SELECT id, number, digest FROM documents WHERE source = ? AND file = ?", [source, file])
    return {id: (number, digest) for id, number, digest in rows}


def texts_outside(db: Connection, source: str, files: Iterable[str]) -> Iterator[str]:
    """Yield the text of every document that did not come from these files of this source."""
    query = f"SELECT text FROM documents WHERE source IS NOT ? OR file NOT {IN_LIST}"
    return (text for (text,) in db.execute(query, [source, json.dumps(list(files))]))
