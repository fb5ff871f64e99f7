"""Documents, passages and vectors as rows. The caller holds the transaction."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np

from semsearch.errors import SemsearchError
from semsearch.index.analysis import Analysis, digest
from semsearch.index.damage import GarbledError
from semsearch.index.database import IN_LIST, ROWS_A_STATEMENT, insert_rows
from semsearch.index.fields import delete_fields, insert_fields
from semsearch.sources.document import Document, Extract, Heading, Layout, valid_unicode
from semsearch.sources.limits import NESTING
from semsearch.sources.tables import plain

_NO_LAYOUT = "[[],[],[]]"
_SHORT_BYTES = 8192


@dataclass
class Entry:
    """A document on its way into the store."""

    id: str
    extract: Extract
    source: str | None = None
    file: str | None = None
    """The file's name inside its source."""
    path: str | None = None
    is_whole_file: bool = False
    metadata: str = field(init=False, default="{}")
    layout: str = field(init=False, default=_NO_LAYOUT)

    def __post_init__(self) -> None:
        layout = self.extract.layout
        if layout.headings or layout.lines or layout.pages:
            self.layout = json.dumps([layout.headings, layout.lines, layout.pages], separators=(",", ":"))
        try:
            if self.extract.metadata:  # Twice, so that what is stored is strict JSON.
                self.metadata = json.dumps(plain(json.loads(valid_unicode(_to_json(dict(self.extract.metadata))))))
        except RecursionError as error:
            raise SemsearchError(f"The metadata of {self.id!r} is nested deeper than {NESTING} levels.") from error
        except (TypeError, ValueError) as error:
            raise SemsearchError(f"The metadata of {self.id!r} cannot be stored as JSON: {error}.") from error

    @property
    def digest(self) -> bytes:
        return digest(f"{self.path}\0{self.metadata}\0{self.layout}\0{self.extract.text}".encode())


class StoredPassage(NamedTuple):
    """A passage, with what a hit shows of its document."""

    number: int
    document: int
    id: str
    path: str | None
    sketch: bytes | None
    metadata: str
    line: int | None
    page: int | None
    heading: str | None
    start: int
    end: int
    byte_start: int
    byte_end: int
    text: str | None
    """None in a long document, which would have to be loaded whole. `read_text` reads only the passage."""


def insert_documents(db: sqlite3.Connection, entries: Sequence[Entry], analyses: Sequence[Analysis], first: int) -> int:
    """Add documents with their passages, numbered from `first` on, and count the passages.

    A document gets its first passage's number, so that its own too is never reused.
    """
    *numbers, _ = accumulate((len(analysis.passages) for analysis in analyses), initial=first)
    rows = (
        (number, e.id, e.source, e.file, e.path, e.source and e.digest, a.sketch, e.metadata, e.layout, e.extract.text)
        for number, e, a in zip(numbers, entries, analyses, strict=True)
    )
    insert_rows(db, "INTO documents", "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    owners = zip(numbers, entries, analyses, strict=True)
    insert_fields(db, ((e.id, e.source, e.file, e.metadata, number, len(a.passages)) for number, e, a in owners))
    return insert_passages(db, zip(numbers, analyses, strict=True), first)


def insert_passages(db: sqlite3.Connection, documents: Iterable[tuple[int, Analysis]], first: int) -> int:
    """Number the passages from `first` on, and count them. The vectors under their keys are stored already."""
    rows = (row for number, document in documents for row in _passage_rows(number, document))
    values = "(?, ?, (SELECT number FROM vectors WHERE key = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    return insert_rows(db, "INTO passages", values, ((number, *row) for number, row in enumerate(rows, first)))


def _passage_rows(number: int, analysis: Analysis) -> Iterator[tuple[Any, ...]]:
    for p, (byte_start, byte_end, language), key in zip(analysis.passages, analysis.places, analysis.keys, strict=True):
        yield number, key, p.start, p.end, byte_start, byte_end, p.line, p.page, language, p.heading, p.context


def delete_passages(db: sqlite3.Connection, documents: Sequence[int]) -> list[int]:
    """Return the numbers that the passages had. Their vectors stay, as spares, for a rename to use."""
    rows = db.execute(
        f"SELECT number, vector FROM passages WHERE document {IN_LIST}", [json.dumps(documents)]
    ).fetchall()
    db.executemany("INSERT INTO deleted_passages VALUES (?)", [row[:1] for row in rows])
    db.executemany("INSERT OR IGNORE INTO spare_vectors VALUES (?)", [row[1:] for row in rows])
    db.execute(f"DELETE FROM passages WHERE document {IN_LIST}", [json.dumps(documents)])
    delete_fields(db, list(documents), numbers := [number for number, _ in rows])
    return numbers


def delete_documents(db: sqlite3.Connection, documents: Sequence[int]) -> int:
    return db.execute(f"DELETE FROM documents WHERE number {IN_LIST}", [json.dumps(documents)]).rowcount


def find_documents(db: sqlite3.Connection, ids: Iterable[str]) -> dict[str, tuple[int, str | None, str | None]]:
    """Return the number, source and file of each id that is in the index."""
    rows = db.execute(f"SELECT id, number, source, file FROM documents WHERE id {IN_LIST}", [json.dumps(list(ids))])
    return {row[0]: row[1:] for row in rows}


def passage_starts(db: sqlite3.Connection, id: str) -> dict[int, int]:
    """Return the offset at which each of a document's passages starts, by number."""
    query = "SELECT number, start FROM passages WHERE document = (SELECT number FROM documents WHERE id = ?)"
    return dict(db.execute(query, [valid_unicode(id)]))


def owners_of(db: sqlite3.Connection, passages: list[int]) -> list[str]:
    query = f"SELECT id FROM documents WHERE number IN (SELECT document FROM passages WHERE number {IN_LIST})"
    return [id for (id,) in db.execute(query, [json.dumps(passages)])]


def model_inputs(db: sqlite3.Connection, passages: list[int]) -> dict[int, str]:
    """Return what was embedded for some passages, by the number of its vector."""
    rows = db.execute(
        f"SELECT vector, context, document, byte_start, byte_end FROM passages WHERE number {IN_LIST} GROUP BY vector",
        [json.dumps(passages)],
    )
    return {vector: context + read_text(db, *place) for vector, context, *place in rows.fetchall()}


def replace_vectors(db: sqlite3.Connection, numbers: Iterable[int], vectors: np.ndarray) -> None:
    rows = zip(map(bytes, vectors.astype("<f2")), numbers, strict=True)
    db.executemany("UPDATE vectors SET data = ? WHERE number = ?", rows)


def stored_keys(db: sqlite3.Connection, keys: Iterator[bytes]) -> Iterator[bytes]:
    """Yield those of the keys that have a vector."""
    while some := list(islice(keys, ROWS_A_STATEMENT)):
        yield from chain(*db.execute(f"SELECT key FROM vectors WHERE key IN ({', '.join('?' * len(some))})", some))


def insert_vectors(db: sqlite3.Connection, keys: Sequence[bytes], vectors: np.ndarray) -> None:
    """A vector is a spare until a passage uses it, so that an interrupted run leaves none behind for good."""
    last = db.execute("SELECT coalesce(max(number), 0) FROM vectors").fetchone()[0]
    rows = zip(keys, (row.tobytes() for row in vectors.astype("<f2")), strict=True)
    mend = "ON CONFLICT (key) DO UPDATE SET data = excluded.data WHERE data != excluded.data"
    insert_rows(db, "INTO vectors (key, data)", "(?, ?)", rows, mend)
    db.execute("INSERT OR IGNORE INTO spare_vectors SELECT number FROM vectors WHERE number > ?", [last])


def sweep_vectors(db: sqlite3.Connection) -> None:
    db.execute(
        "DELETE FROM vectors WHERE number IN (SELECT number FROM spare_vectors) "
        "AND NOT EXISTS (SELECT 1 FROM passages WHERE vector = vectors.number)"
    )
    db.execute("DELETE FROM spare_vectors")


def read_halves(db: sqlite3.Connection, start: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, in blocks, the passage numbers from `start` on, and their vectors in half precision."""
    cursor = db.execute(
        "SELECT passages.number, data FROM passages JOIN vectors ON vectors.number = vector "
        "WHERE passages.number >= ? ORDER BY passages.number",
        [start],
    )
    while rows := cursor.fetchmany(4096):
        numbers, blobs = zip(*rows, strict=True)
        yield np.array(numbers, dtype=np.int64), np.frombuffer(b"".join(blobs), dtype="<f2").reshape(len(rows), -1)


def read_passages(db: sqlite3.Connection, numbers: list[int]) -> Iterator[StoredPassage]:
    """A document's passages have consecutive numbers, so one that ends early is short unless it has many more."""
    rows = db.execute(
        "SELECT own.number, document, documents.id, documents.path, sketch, metadata, line, page, heading, start, end, "
        "byte_start, byte_end, CASE WHEN byte_end < ? "
        "AND document IS NOT (SELECT document FROM passages WHERE number = own.number + 4) "
        "THEN CAST(substr(CAST(text AS BLOB), byte_start + 1, byte_end - byte_start) AS TEXT) END "
        "FROM json_each(?) JOIN passages own ON own.number = value JOIN documents ON documents.number = document",
        [_SHORT_BYTES, json.dumps(numbers)],
    )
    return map(StoredPassage._make, rows)


def read_text(db: sqlite3.Connection, document: int, byte_start: int, byte_end: int) -> str:
    """Read one passage without loading its whole document."""
    try:
        with db.blobopen("documents", "text", document, readonly=True) as text:
            text.seek(byte_start)
            return text.read(byte_end - byte_start).decode()
    except (TypeError, ValueError, OverflowError) as error:
        raise GarbledError from error


def read_document(db: sqlite3.Connection, id: str) -> Document | None:
    row = db.execute("SELECT id, text, metadata FROM documents WHERE id = ?", [valid_unicode(id)]).fetchone()
    return Document(row[0], row[1], json.loads(row[2])) if row else None


def read_extracts(db: sqlite3.Connection) -> Iterator[tuple[int, Extract]]:
    """Yield every document as its reader gave it. The connection may be written to meanwhile."""
    for (number,) in db.execute("SELECT number FROM documents").fetchall():
        text, layout = db.execute("SELECT text, layout FROM documents WHERE number = ?", [number]).fetchone()
        headings, lines, pages = json.loads(layout)
        yield number, Extract(text, Layout([Heading(*h) for h in headings], list(map(tuple, lines)), pages))


def read_passage_texts(db: sqlite3.Connection) -> Iterator[tuple[int, str]]:
    """Yield every passage's number, and its text with its context."""
    for document, text in db.execute("SELECT number, text FROM documents"):
        rows = db.execute("SELECT number, start, end, context FROM passages WHERE document = ?", [document])
        for number, start, end, context in rows:
            yield number, context + text[start:end]


def _jsonable(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_to_json = json.JSONEncoder(default=_jsonable, ensure_ascii=False).encode
