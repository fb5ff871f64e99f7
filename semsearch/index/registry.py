"""The sources that an index remembers: their names, places and options."""

import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.index.writer import Note
from semsearch.sources.files import existing_path
from semsearch.sources.rows import Columns
from semsearch.sources.tables import HUB_PREFIX
from semsearch.sources.walk import clean_name
from semsearch.texts import listed

Names = Sequence[str] | None


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Options:
    """How a source is read. What is left out keeps the value that the index remembers."""

    text: Sequence[str] | None = None
    id: str | None = None
    name: str | None = None
    include: Sequence[str] | None = None
    exclude: Sequence[str] | None = None

    @classmethod
    def of(cls, text: Names, id: str | None, name: str | None, include: Names, exclude: Names) -> "Options":
        text, include, exclude = (None if each is None else listed(each) for each in (text, include, exclude))
        return cls(text, id, name, include, exclude)

    def over(self, earlier: "Options") -> "Options":
        """Forgetting an --exclude must not let in what it kept out."""
        return replace(earlier, **{key: value for key, value in asdict(self).items() if value is not None})

    @property
    def columns(self) -> Columns:
        return Columns([name for name in self.text or () if name], self.id or None)


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    location: str
    """An absolute path, or the address of a data set."""
    options: Options
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def path(self) -> Path | None:
        return None if self.location.startswith(HUB_PREFIX) else Path(self.location)

    def remember(self) -> Note:
        values = [self.location, asdict(self.options), [asdict(skipped) for skipped in self.skipped]]
        return Note("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?)", [self.name, *map(json.dumps, values)])


Finder = Callable[[sqlite3.Connection], list[Source]]
"""Looks sources up, once the writer holds its lock."""


def known_sources(db: sqlite3.Connection) -> list[Source]:
    rows = db.execute("SELECT name, location, options, skipped FROM sources ORDER BY name")
    return [
        Source(
            name,
            json.loads(location),
            Options(**json.loads(options)),
            [Skipped(**s) for s in json.loads(skipped)],
        )
        for name, location, options, skipped in rows
    ]


def locate(source: str | os.PathLike[str]) -> str:
    """Return a source's lasting address, or raise if nothing is there."""
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        return source.rstrip("/")
    if not isinstance(source, str | os.PathLike):
        raise SemsearchError(f"A source is a path, not {type(source).__name__}. Give several as sync(one, other).")
    path = existing_path(source)
    return os.path.abspath(path)  # noqa: PTH100 (a link keeps its own name, and may be pointed elsewhere)


def resolve_sources(db: sqlite3.Connection, given: Sequence[str | os.PathLike[str]], options: Options) -> list[Source]:
    """Match what the user named with what the index remembers. With nothing named, return all of that."""
    known = {source.name: source for source in known_sources(db)}
    if options.name is not None and (len(given) != 1 or not options.name.strip()):
        raise SemsearchError("--name takes a name for exactly one source.")
    if not given:
        if options != Options():
            raise SemsearchError("--text, --id, --include and --exclude belong to a source. Name it too.")
        for source in known.values():
            if source.path and not source.path.exists():
                raise SemsearchError(
                    f"The source {source.name!r} is gone from {source.location}; its documents are kept. Index it "
                    f"from its new place, or drop it with `semsearch remove --source {source.name}`."
                )
        return list(known.values())
    sources = {}
    for location in map(locate, given):
        unnamed_first = sorted(known.values(), key=lambda source: source.options.name is not None)
        same = (source.name for source in unnamed_first if same_place(source.location, location))
        name = clean_name(options.name or next(same, Path(location).name or "root"))
        earlier = known.get(name, Source(name, location, Options()))
        if not same_place(earlier.location, location) and (earlier.path is None or earlier.path.exists()):
            raise SemsearchError(
                f"The name {name!r} is taken by the source at {earlier.location}. Give {location} another with --name."
            )
        sources[name] = known[name] = Source(name, location, options.over(earlier.options), earlier.skipped)
    return list(sources.values())


def same_place(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
