"""Turn scored passages into hits, reading only as many from the store as are needed."""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from semsearch.index import store
from semsearch.index.copies import Originals
from semsearch.index.fields import Allowed

DIGITS = 6
"""Scores are rounded, so that ties are ties whichever routine computed them."""


@dataclass(frozen=True, slots=True)
class Hit:
    """A passage that answers a query."""

    id: str
    score: float
    """Orders the hits of one query, and means nothing across queries."""
    similarity: float | None
    """The cosine between query and passage. None in keyword mode."""
    text: str
    path: str | None
    line: int | None
    page: int | None
    heading: str | None
    start: int
    """`start` and `end` are character offsets into the document's stored text."""
    end: int
    metadata: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Limits:
    k: int
    per_document: int
    min_similarity: float | None
    allowed: Allowed | None
    """The passages that pass the filters. None if there are no filters."""
    left_out: Collection[int] = ()


class Scored(NamedTuple):
    """Passages in any order."""

    numbers: np.ndarray
    scores: np.ndarray
    cosines: np.ndarray | None


class Candidate(NamedTuple):
    score: float
    similarity: float | None
    number: int
    id: str
    path: str
    sketch: bytes | None

    @property
    def rank(self) -> tuple[float, str, int]:
        return -self.score, self.id, self.number


def ranked(db: sqlite3.Connection, scored: Scored, limits: Limits) -> Iterator[Candidate]:
    """Yield the passages best first. Those that SQLite does not know, which the keywords may hold, drop out."""
    order = np.argsort(-scored.scores)
    if scored.cosines is not None and limits.min_similarity is not None:
        order = order[scored.cosines[order] >= limits.min_similarity]
    numbers, scores = scored.numbers[order].tolist(), scored.scores[order].astype(float).round(DIGITS).tolist()
    cosines = [None] * len(order) if scored.cosines is None else scored.cosines[order].tolist()
    start = 0
    while start < len(numbers):
        end = min(2 * start + limits.k, len(numbers))
        while end < len(numbers) and scores[end] == scores[end - 1]:  # Ties break by id, so they are read together.
            end += 1
        rows = db.execute(
            "SELECT key, passages.number, documents.id, documents.path, sketch FROM json_each(?) "
            "JOIN passages ON passages.number = value JOIN documents ON documents.number = document",
            [json.dumps(numbers[start:end])],
        )
        part = (
            Candidate(scores[start + at], cosines[start + at], *row)
            for at, *row in rows
            if row[0] not in limits.left_out
        )
        yield from sorted(part, key=lambda candidate: candidate.rank)
        start = end


def choose(candidates: Iterable[Candidate], limits: Limits) -> list[Candidate]:
    """Take the first k. A better hit's copy in another format comes only after everything else."""
    chosen: list[Candidate] = []
    copies: list[Candidate] = []
    originals = Originals()
    counts: Counter[str] = Counter()
    for candidate in candidates:
        counts[candidate.id] += 1
        if 0 < limits.per_document < counts[candidate.id]:
            continue
        if candidate.sketch and originals.is_copy(candidate.path, candidate.sketch):
            copies.append(candidate)
            continue
        chosen.append(candidate)
        if len(chosen) == limits.k:
            return chosen
    drop = max(0, copies[0].score - chosen[-1].score) + 10**-DIGITS if copies else 0
    return [*chosen, *(copy._replace(score=round(copy.score - drop, DIGITS)) for copy in copies)][: limits.k]


def read_hit(db: sqlite3.Connection, candidate: Candidate) -> Hit:
    document, byte_start, byte_end, line, page, heading, start, end, metadata = db.execute(
        "SELECT document, byte_start, byte_end, line, page, heading, start, end, metadata FROM passages "
        "JOIN documents ON documents.number = document WHERE passages.number = ?",
        [candidate.number],
    ).fetchone()
    text = store.read_text(db, document, byte_start, byte_end)
    # Stored in half precision, a vector's cosine with itself can come out just over 1.
    similarity = None if candidate.similarity is None else min(1.0, round(candidate.similarity, DIGITS))
    place = candidate.path, line, page, heading, start, end
    return Hit(candidate.id, candidate.score, similarity, text, *place, json.loads(metadata))
