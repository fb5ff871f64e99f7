"""The tables of documents and passages. The caller holds the transaction."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from itertools import accumulate
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from semsearch.document import NESTING, Document, Extract, Heading, Layout, json_value, valid_unicode
from semsearch.errors import SemsearchError
from semsearch.index.store.database import IN_LIST, Connection, GarbledError, insert_rows
from semsearch.index.store.fields import delete_fields, insert_fields
from semsearch.text import KeywordFields, Passage

_NO_LAYOUT = "[[],[],[]]"
_SHORT_BYTES = 8192
_HAVING = f"number IN (SELECT document FROM passages WHERE number {IN_LIST})"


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
    metadata: str = ""
    """As JSON. By default, that of the extract."""
    layout: str = field(init=False, default=_NO_LAYOUT)

    def __post_init__(self) -> None:
        extract, layout = self.extract, self.extract.layout
        if any(parts := [layout.headings, layout.lines, layout.pages, extract.keywords, extract.labels]):
            self.layout = _to_compact_json(parts)
        self.metadata = self.metadata or metadata_json(self.id, extract.metadata)

    @property
    def digest(self) -> bytes:
        return digest(f"{self.path}\0{self.metadata}\0{self.layout}\0{self.extract.text}".encode())


def metadata_json(id: str, metadata: Mapping[str, Any] | None) -> str:
    """Return a document's metadata as it is stored."""
    if not (metadata is None or isinstance(metadata, Mapping)):
        raise SemsearchError(f"The metadata of {id!r} must be a dict.")
    try:  # Twice, so that what is stored is strict JSON.
        return json.dumps(json_value(json.loads(valid_unicode(_to_json(dict(metadata)))))) if metadata else "{}"
    except RecursionError as error:
        raise SemsearchError(f"The metadata of {id!r} is nested deeper than {NESTING} levels.") from error
    except (TypeError, ValueError) as error:
        raise SemsearchError(f"The metadata of {id!r} cannot be stored as JSON: {error}.") from error


@dataclass(frozen=True, slots=True)
class IndexedPassage:
    """A passage, as `Index.passages` gives it."""

    id: str
    """That of its document."""
    text: str
    start: int
    """Its character offset in the document's stored text."""
    heading: str | None
    language: str | None
    vector: np.ndarray = field(repr=False, compare=False)


class Analysis(NamedTuple):
    """All that indexing works out from one document. Each list has an element for each passage."""

    passages: list[Passage]
    places: list[tuple[int, int, str | None]]
    """Each passage's start and end in UTF-8 bytes, and its language."""
    keywords: list[KeywordFields]
    keys: list[bytes]
    """The keys under which the vectors are stored. Like `ids`, empty in an index without a model."""
    ids: list[bytes]
    sketch: bytes | None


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
    """None if the document is long. `read_passage_text` then reads the passage without the rest."""


def insert_documents(db: Connection, entries: Sequence[Entry], analyses: Sequence[Analysis], first: int) -> int:
    """Add documents and their passages, which are numbered from `first` on. Return how many passages they have.

    A document takes the number of its first passage, so that document numbers are never reused either.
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


def insert_passages(db: Connection, documents: Iterable[tuple[int, Analysis]], first: int) -> int:
    """Number the passages from `first` on, and count them. The vectors under their keys are stored already."""
    rows = (row for number, document in documents for row in _passage_rows(number, document))
    values = "(?, ?, (SELECT number FROM vectors WHERE key = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    return insert_rows(db, "INTO passages", values, ((number, *row) for number, row in enumerate(rows, first)))


def _passage_rows(number: int, analysis: Analysis) -> Iterator[tuple[Any, ...]]:
    for p, (byte_start, byte_end, language), key in zip(analysis.passages, analysis.places, analysis.keys, strict=True):
        yield number, key, p.start, p.end, byte_start, byte_end, p.line, p.page, language, p.heading, p.context


def delete_passages(db: Connection, documents: Sequence[int]) -> list[int]:
    """Delete some documents' passages, and return their numbers. The vectors stay, as a rename will reuse them."""
    rows = db.execute(
        f"SELECT number, vector FROM passages WHERE document {IN_LIST}", [json.dumps(documents)]
    ).fetchall()
    db.executemany("INSERT INTO deleted_passages VALUES (?)", [row[:1] for row in rows])
    db.executemany("INSERT OR IGNORE INTO spare_vectors VALUES (?)", [row[1:] for row in rows])
    db.execute(f"DELETE FROM passages WHERE document {IN_LIST}", [json.dumps(documents)])
    delete_fields(db, list(documents), numbers := [number for number, _ in rows])
    return numbers


def delete_documents(db: Connection, documents: Sequence[int]) -> int:
    return db.execute(f"DELETE FROM documents WHERE number {IN_LIST}", [json.dumps(documents)]).rowcount


def replace_metadata(db: Connection, document: int, metadata: str) -> None:
    query = "SELECT number FROM passages WHERE document = ? ORDER BY number"
    passages = [number for (number,) in db.execute(query, [document])]
    delete_fields(db, [document], passages)
    db.execute("UPDATE documents SET metadata = ? WHERE number = ?", [metadata, document])
    query = "SELECT id, source, file, metadata, ?, ? FROM documents WHERE number = ?"
    insert_fields(db, db.execute(query, [passages[0], len(passages), document]))


def deleted_passages(db: Connection) -> list[int]:
    """Return the numbers of the deleted passages that the search files may still hold."""
    return [number for (number,) in db.execute("SELECT number FROM deleted_passages")]


def count_deleted_passages(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM deleted_passages").fetchone()[0])


def forget_deleted_passages(db: Connection) -> None:
    db.execute("DELETE FROM deleted_passages")


def passage_languages(db: Connection, numbers: list[int]) -> dict[int, str | None]:
    """Return the language of each of these passages that exists, in the order of their numbers."""
    query = f"SELECT number, language FROM passages WHERE number {IN_LIST} ORDER BY number"
    return dict(db.execute(query, [json.dumps(numbers)]))


def has_documents(db: Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM documents").fetchone())


def document_texts(db: Connection, numbers: Sequence[int] | None = None) -> Iterator[str]:
    """Yield the text of some documents, by default of all."""
    where, arguments = ("", []) if numbers is None else (f"WHERE number {IN_LIST}", [json.dumps(numbers)])
    return (text for (text,) in db.execute(f"SELECT text FROM documents {where}", arguments))


def find_documents(db: Connection, ids: Iterable[str]) -> dict[str, tuple[int, str | None, str | None]]:
    """Return the number, source and file of each id that is in the index."""
    rows = db.execute(f"SELECT id, number, source, file FROM documents WHERE id {IN_LIST}", [json.dumps(list(ids))])
    return {row[0]: row[1:] for row in rows}


def owners_of(db: Connection, passages: list[int]) -> dict[str, tuple[int, str | None, str | None]]:
    """Like `find_documents`, for the documents that some passages belong to."""
    rows = db.execute(f"SELECT id, number, source, file FROM documents WHERE {_HAVING}", [json.dumps(passages)])
    return {row[0]: row[1:] for row in rows}


def passage_starts(db: Connection, id: str) -> dict[int, int]:
    """Return the offset at which each of a document's passages starts, by number."""
    query = "SELECT number, start FROM passages WHERE document = (SELECT number FROM documents WHERE id = ?)"
    return dict(db.execute(query, [valid_unicode(id)]))


def read_passages(db: Connection, numbers: list[int]) -> Iterator[StoredPassage]:
    """Read some passages, with their text if their document is short. A short one has under five passages."""
    rows = db.execute(
        "SELECT own.number, document, documents.id, documents.path, sketch, metadata, line, page, heading, start, end, "
        "byte_start, byte_end, CASE WHEN byte_end < ? "
        "AND document IS NOT (SELECT document FROM passages WHERE number = own.number + 4) "
        "THEN CAST(substr(CAST(text AS BLOB), byte_start + 1, byte_end - byte_start) AS TEXT) END "
        "FROM json_each(?) JOIN passages own ON own.number = value JOIN documents ON documents.number = document",
        [_SHORT_BYTES, json.dumps(numbers)],
    )
    return map(StoredPassage._make, rows)


def passages_after(db: Connection, number: int, count: int) -> list[int]:
    query = "SELECT number FROM passages WHERE number > ? ORDER BY number LIMIT ?"
    return [own for (own,) in db.execute(query, [number, count])]


def first_passages(db: Connection, numbers: list[int]) -> list[int]:
    """Return those of some passages that exist, and are the first of their document."""
    rows = db.execute(
        f"SELECT number FROM passages own WHERE number {IN_LIST} "
        "AND document IS NOT (SELECT document FROM passages WHERE number = own.number - 1) ORDER BY number",
        [json.dumps(numbers)],
    )
    return [number for (number,) in rows]


def documents_from(db: Connection, passages: list[int]) -> list[Document]:
    """Return the documents that begin with one of some passages."""
    query = f"SELECT id, text, metadata FROM documents WHERE {_HAVING} ORDER BY number"
    rows = db.execute(query, [json.dumps(first_passages(db, passages))])
    return [Document(id, text, json.loads(metadata)) for id, text, metadata in rows]


def indexed_passages(db: Connection, numbers: list[int]) -> list[IndexedPassage]:
    rows = db.execute(
        "SELECT id, document, byte_start, byte_end, start, heading, language, data FROM passages own "
        "JOIN documents ON documents.number = document JOIN vectors ON vectors.number = vector "
        f"WHERE own.number {IN_LIST} ORDER BY own.number",
        [json.dumps(numbers)],
    )
    return [
        IndexedPassage(
            id,
            read_passage_text(db, document, first, last),
            start,
            heading,
            language,
            np.frombuffer(data, "<f2").astype("f4"),
        )
        for id, document, first, last, start, heading, language, data in rows.fetchall()
    ]


def read_passage_text(db: Connection, document: int, byte_start: int, byte_end: int) -> str:
    """Read one passage without loading its whole document."""
    try:
        with db.blobopen("documents", "text", document, readonly=True) as text:
            text.seek(byte_start)
            return text.read(byte_end - byte_start).decode()
    except (TypeError, ValueError, OverflowError) as error:
        raise GarbledError from error


def read_document(db: Connection, id: str) -> Document | None:
    row = db.execute("SELECT id, text, metadata FROM documents WHERE id = ?", [valid_unicode(id)]).fetchone()
    return Document(row[0], row[1], json.loads(row[2])) if row else None


def read_extracts(db: Connection) -> Iterator[tuple[int, Extract]]:
    """Yield every document as its reader gave it. The connection may be written to meanwhile."""
    for (number,) in db.execute("SELECT number FROM documents").fetchall():
        text, layout = db.execute("SELECT text, layout FROM documents WHERE number = ?", [number]).fetchone()
        headings, lines, pages, *words = json.loads(layout)
        yield number, Extract(text, Layout([Heading(*h) for h in headings], list(map(tuple, lines)), pages), {}, *words)


def read_passage_texts(db: Connection, first: int = 0) -> Iterator[tuple[int, tuple[str, str | None, str, str]]]:
    """Yield the passages of the documents from the number `first` on.

    Each comes as its number, with its text and context, its language, its keywords and its labels.
    """
    for document, text, layout in db.execute("SELECT number, text, layout FROM documents WHERE number >= ?", [first]):
        keywords, labels = json.loads(layout)[3:] or ("", "")
        query = "SELECT number, start, end, context, language FROM passages WHERE document = ? ORDER BY number"
        for number, start, end, context, language in db.execute(query, [document]):
            yield number, (context + text[start:end], language, keywords, labels)
            keywords = ""  # They belong to the first passage.


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _jsonable(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray):
        return (value.astype("M8[us]") if value.dtype == "M8[ns]" else value).tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Decimal | PurePath | UUID | timedelta):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_to_json = json.JSONEncoder(default=_jsonable, ensure_ascii=False).encode


_to_compact_json = json.JSONEncoder(separators=(",", ":")).encode
