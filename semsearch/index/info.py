"""What an index holds."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from semsearch.document import Document
from semsearch.encoding import Model
from semsearch.index import store
from semsearch.index.models import ModelLoader
from semsearch.index.shards import Shard
from semsearch.index.store import Database, Skipped


@dataclass(frozen=True, slots=True)
class SourceInfo:
    name: str
    location: str
    documents: int


@dataclass(frozen=True, slots=True)
class Info:
    """What `semsearch info` shows."""

    path: str
    documents: int
    passages: int
    model: str | None
    revision: str | None
    dimension: int
    keyword_weight: float
    """That of keywords in hybrid search, against 1 for meaning."""
    approximate: bool
    recall: float
    """The share of the ten closest passages that a dense search found for test queries, when last tuned."""
    device: str
    """Where this machine would embed documents."""
    size: int
    """Bytes on disk."""
    format: int
    sources: list[SourceInfo]
    skipped: list[Skipped]
    shard: str | None
    """K/N, if the index is a shard."""


def read_info(database: Database, device: str) -> Info:
    with database.reading() as (db, state):
        sources, format, counts = store.known_sources(db), store.stored_format(db), store.documents_by_source(db)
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
        keyword_weight=state.keyword_weight,
        approximate=bool(state.vector_files and state.vector_files.tuning),
        recall=state.vector_files.recall if state.vector_files else 1.0,
        device=device,
        size=size,
        format=format,
        sources=[SourceInfo(source.name, source.location, counts.get(source.name, 0)) for source in sources],
        skipped=[skipped for source in sources for skipped in source.skipped],
        shard=str(own) if (own := Shard.of(state)) else None,
    )


def pooled_info(parts: list[Info]) -> Info:
    """Describe several indexes as one. What cannot be summed is as the first has it."""
    counts = Counter[tuple[str, str]]()
    for source in (source for part in parts for source in part.sources):
        counts[source.name, source.location] += source.documents
    return replace(
        parts[0],
        path=", ".join(part.path for part in parts),
        documents=sum(part.documents for part in parts),
        passages=sum(part.passages for part in parts),
        approximate=any(part.approximate for part in parts),
        recall=min(part.recall for part in parts),
        size=sum(part.size for part in parts),
        sources=[SourceInfo(*source, count) for source, count in counts.items()],
        skipped=list(dict.fromkeys(skipped for part in parts for skipped in part.skipped)),
        shard=None if parts[1:] else parts[0].shard,
    )


@dataclass(frozen=True, slots=True)
class Contents:
    """Every document of an index, with one vector each."""

    documents: list[Document]
    vectors: np.ndarray
    """The mean of each document's stored passage vectors, weighted by length."""
    model: Model | None


def read_contents(database: Database, models: ModelLoader) -> Contents:
    with database.reading() as (db, state):
        return Contents(*store.documents_with_vectors(db, state.dimension), models.bound(state))
