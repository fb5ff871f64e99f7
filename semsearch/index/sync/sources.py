"""Match what a sync is asked for with the sources that the index remembers, and guard against emptying one."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.files import PathLike, existing_path
from semsearch.index import store
from semsearch.index.store import Connection, Source, SourceOptions
from semsearch.sequences import listed
from semsearch.sources import HUB_PREFIX, clean_name

_FEW_REMOVALS = 3
_SAMPLE, _SAMPLE_CHARACTERS = 1000, 10_000


@dataclass(frozen=True, slots=True)
class SyncRequest:
    """The arguments of `Index.sync`."""

    sources: Sequence[PathLike]
    text: Sequence[str] | None = None
    id: str | None = None
    name: str | None = None
    include: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    model: PathLike | None = None
    prune: bool = False
    retry: bool = False
    dry_run: bool = False
    scheduler: str | None = None
    shard: str | None = None

    @property
    def options(self) -> SourceOptions:
        lists = (None if each is None else listed(each) for each in (self.text, self.include, self.exclude))
        return SourceOptions(next(lists), self.id, self.name, *lists)


def _locate(source: PathLike) -> str:
    """Return a source's lasting address, or raise if nothing is there."""
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        return source.rstrip("/")
    if not isinstance(source, str | os.PathLike):
        raise SemsearchError(f"A source is a path, not {type(source).__name__}. Give several as sync(one, other).")
    path = existing_path(source)
    return os.path.abspath(path)  # noqa: PTH100 (a link keeps its own name, and may be pointed elsewhere)


def resolve_sources(db: Connection, request: SyncRequest) -> list[Source]:
    """Match what the user named with what the index remembers. With nothing named, return all of that."""
    given, options = request.sources, request.options
    known = {source.name: source for source in store.known_sources(db)}
    if options.name is not None and (len(given) != 1 or not options.name.strip()):
        raise SemsearchError("--name takes a name for exactly one source.")
    if not given:
        if options != SourceOptions():
            raise SemsearchError("--text, --id, --include and --exclude belong to a source. Name it too.")
        for source in known.values():
            if source.path and not source.path.exists():
                raise SemsearchError(
                    f"The source {source.name!r} is gone from {source.location}; its documents are kept. Index it "
                    f"from its new place, or drop it with `semsearch remove --source {source.name}`."
                )
        return list(known.values())
    sources = {}
    for location in map(_locate, given):
        unnamed_first = sorted(known.values(), key=lambda source: source.options.name is not None)
        same = (source.name for source in unnamed_first if same_place(source.location, location))
        name = clean_name(options.name or next(same, Path(location).name or "root"))
        earlier = known.get(name, Source(name, location, SourceOptions()))
        if not same_place(earlier.location, location) and (earlier.path is None or earlier.path.exists()):
            raise SemsearchError(
                f"The name {name!r} is taken by the source at {earlier.location}. Give {location} another with --name."
            )
        sources[name] = known[name] = Source(name, location, options.over(earlier.options), earlier.skipped)
    return list(sources.values())


def same_place(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


@dataclass(slots=True)
class MissingDocuments:
    """The stored documents that a source no longer has."""

    stored: int
    """How many documents the source had before its last unfinished sync, so that additions do not count."""
    documents: list[int] = field(default_factory=list)
    files: set[str] = field(default_factory=set)

    def are_too_many(self, db: Connection, source: str, arrivals: Counter[int]) -> bool:
        """Whether most of the source is gone. A document whose text is among the `arrivals` has only moved."""
        most = max(_FEW_REMOVALS, self.stored / 2)
        if len(self.documents) <= most:
            return False
        missing = Counter(map(hash, store.document_texts(db, self.documents)))
        if (missing - arrivals).total() <= most:
            return False
        hashes = map(
            hash, store.texts_outside(db, source, self.files)
        )  # An interrupted sync may have added them already.
        return (missing - (arrivals | Counter(filter(missing.get, hashes)))).total() > most


def holds_much_of(db: Connection, source: str, texts: Iterable[str]) -> bool:
    """Whether some texts hold half of a source's stored content. Lines are compared, as files may also be edited."""
    numbers = store.source_documents(db, source)
    documents = [set(_lines(text)) for text in store.document_texts(db, numbers[:: 1 + len(numbers) // _SAMPLE])]
    counts, shares = Counter(line for lines in documents for line in lines), dict[str, float]()
    for lines in documents:  # Each counts alike, by the lines that it alone has: boilerplate is everywhere.
        own = [line for line in lines if counts[line] == 1] or lines
        size = sum(map(len, own))
        shares |= {line: len(line) / size for line in own}
    lacking = sum(shares.values()) / 2 - 1e-9
    for text in texts if shares else ():
        if (lacking := lacking - sum(shares.pop(line, 0) for line in _lines(text))) <= 0:
            break
    return lacking <= 0


def _lines(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, text[:_SAMPLE_CHARACTERS].splitlines()))
