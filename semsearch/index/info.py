"""What an index holds."""

from contextlib import suppress
from dataclasses import dataclass

from semsearch.index.database import Database, stored_format
from semsearch.index.registry import Skipped, known_sources
from semsearch.index.state import State


@dataclass(frozen=True, slots=True)
class SourceInfo:
    name: str
    location: str
    documents: int


@dataclass(frozen=True, slots=True)
class Info:
    path: str
    documents: int
    passages: int
    model: str | None
    revision: str | None
    dimension: int
    approximate: bool
    recall: float
    """The share of the ten closest passages that a dense search finds, as measured when the index was built."""
    device: str
    """Where this machine would embed documents."""
    size: int
    """Bytes on disk."""
    format: int
    sources: list[SourceInfo]
    skipped: list[Skipped]


def describe(database: Database, device: str) -> Info:
    with database.connection() as db:
        db.execute("BEGIN")
        state, sources, format = State.read(db), known_sources(db), stored_format(db)
        counts = dict(db.execute("SELECT source, count(*) FROM documents GROUP BY source"))
    size = 0
    for path in database.folder.rglob("*"):
        with suppress(FileNotFoundError):  # A writer may be tidying up.
            size += path.stat().st_size if path.is_file() else 0
    return Info(
        path=str(database.folder),
        documents=state.documents,
        passages=state.passages,
        model=state.model,
        revision=state.revision,
        dimension=state.dimension,
        approximate=bool(state.vectors and state.vectors.probes),
        recall=state.vectors.recall if state.vectors else 1.0,
        device=device,
        size=size,
        format=format,
        sources=[SourceInfo(source.name, source.location, counts.get(source.name, 0)) for source in sources],
        skipped=[skipped for source in sources for skipped in source.skipped],
    )
