"""Documents, passages and vectors as rows. The caller holds the transaction."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from semsearch.errors import SemsearchError
from semsearch.index.chunking import Passage
from semsearch.index.copies import sketch
from semsearch.index.fields import field_rows
from semsearch.index.languages import guess_language
from semsearch.sources.document import Document, Extract, Heading, Layout, valid_unicode

IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Matches a JSON array given as one argument, which unlike a row of placeholders has no length limit."""


@dataclass(frozen=True)
class Entry:
    """A document on its way into the store."""

    id: str
    extract: Extract
    source: str | None = None
    file: str | None = None
    """The file's name inside its source."""
    path: str | None = None
    is_whole_file: bool = False

    @cached_property
    def metadata(self) -> str:
        try:
            return json.dumps(dict(self.extract.metadata), default=_jsonable)
        except (TypeError, ValueError) as error:
            raise SemsearchError(f"The metadata of {self.id!r} cannot be stored as JSON: {error}.") from error

    @cached_property
    def layout(self) -> str:
        layout = self.extract.layout
        return json.dumps([layout.headings, layout.lines, layout.pages], separators=(",", ":"))

    @cached_property
    def digest(self) -> bytes:
        return digest(f"{self.path}\0{self.metadata}\0{self.layout}\0{self.extract.text}".encode())


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def insert_document(db: sqlite3.Connection, entry: Entry) -> int:
    text = entry.extract.text
    row = [entry.id, entry.source, entry.file, entry.path, entry.digest]
    row += [sketch(text) if entry.is_whole_file else None, entry.metadata, entry.layout, text]
    number = db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
    assert number is not None
    fields = field_rows(json.loads(entry.metadata))
    db.executemany("INSERT INTO fields VALUES (?, ?, ?, ?)", ((number, *field) for field in fields))
    return number


def insert_passages(
    db: sqlite3.Connection, document: int, text: str, passages: list[Passage], keys: list[bytes], first: int
) -> None:
    """Number the passages from `first` on. The vectors under their keys are stored already."""
    rows, at, byte_end = [], 0, 0
    for number, (passage, key) in enumerate(zip(passages, keys, strict=True), first):
        own_text = text[passage.start : passage.end]
        byte_start = byte_end + len(text[at : passage.start].encode())
        at, byte_end = passage.end, byte_start + len(own_text.encode())
        place = (passage.start, passage.end, byte_start, byte_end, passage.line, passage.page)
        rows.append((number, document, key, *place, guess_language(own_text), passage.heading, passage.context))
    db.executemany(
        "INSERT INTO passages VALUES (?, ?, (SELECT number FROM vectors WHERE key = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        rows,
    )


def delete_passages(db: sqlite3.Connection, documents: Sequence[int]) -> list[int]:
    """Return the numbers that the passages had. Their vectors stay, as spares, for a rename to use."""
    rows = db.execute(
        f"SELECT number, vector FROM passages WHERE document {IN_LIST}", [json.dumps(documents)]
    ).fetchall()
    db.executemany("INSERT INTO deleted_passages VALUES (?)", [row[:1] for row in rows])
    db.executemany("INSERT OR IGNORE INTO spare_vectors VALUES (?)", [row[1:] for row in rows])
    db.execute(f"DELETE FROM passages WHERE document {IN_LIST}", [json.dumps(documents)])
    return [number for number, _ in rows]


def delete_documents(db: sqlite3.Connection, documents: Sequence[int]) -> None:
    db.execute(f"DELETE FROM fields WHERE document {IN_LIST}", [json.dumps(documents)])
    db.execute(f"DELETE FROM documents WHERE number {IN_LIST}", [json.dumps(documents)])


def find_documents(db: sqlite3.Connection, ids: Iterable[str]) -> dict[str, tuple[int, str | None, str | None]]:
    """Return the number, source and file of each id that is in the index."""
    found = (db.execute("SELECT id, number, source, file FROM documents WHERE id = ?", [id]).fetchone() for id in ids)
    return {row[0]: row[1:] for row in found if row}


def has_vector(db: sqlite3.Connection, key: bytes) -> bool:
    return db.execute("SELECT 1 FROM vectors WHERE key = ?", [key]).fetchone() is not None


def insert_vectors(db: sqlite3.Connection, keys: Sequence[bytes], vectors: np.ndarray) -> None:
    """A vector is a spare until a passage uses it, so that an interrupted run leaves none behind for good."""
    last = db.execute("SELECT coalesce(max(number), 0) FROM vectors").fetchone()[0]
    rows = zip(keys, (row.tobytes() for row in vectors.astype("<f2")), strict=True)
    db.executemany("INSERT OR IGNORE INTO vectors (key, data) VALUES (?, ?)", rows)
    db.execute("INSERT OR IGNORE INTO spare_vectors SELECT number FROM vectors WHERE number > ?", [last])


def sweep_vectors(db: sqlite3.Connection) -> None:
    db.execute(
        "DELETE FROM vectors WHERE number IN (SELECT number FROM spare_vectors) "
        "AND NOT EXISTS (SELECT 1 FROM passages WHERE vector = vectors.number)"
    )
    db.execute("DELETE FROM spare_vectors")


def read_vectors(db: sqlite3.Connection, condition: str, argument: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, in blocks, the numbers that meet a condition such as `>= ?`, and their passages' vectors."""
    cursor = db.execute(
        "SELECT passages.number, data FROM passages JOIN vectors ON vectors.number = vector "
        f"WHERE passages.number {condition} ORDER BY passages.number",
        [argument],
    )
    while rows := cursor.fetchmany(16384):
        numbers, blobs = zip(*rows, strict=True)
        vectors = np.frombuffer(b"".join(blobs), dtype="<f2").reshape(len(rows), -1)
        yield np.array(numbers, dtype=np.int64), vectors.astype(np.float32)


def read_text(db: sqlite3.Connection, document: int, byte_start: int, byte_end: int) -> str:
    """Read one passage without loading its whole document."""
    with db.blobopen("documents", "text", document, readonly=True) as text:
        text.seek(byte_start)
        return text.read(byte_end - byte_start).decode()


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
