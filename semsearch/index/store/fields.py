"""The table that filters read: a row for each metadata value's text, and for each of its readings.

A row names its document by its range of passages, so that a filter needs no join.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from semsearch.document import valid_unicode
from semsearch.index.store.database import IN_LIST, Connection, insert_rows
from semsearch.sources import may_have_rows
from semsearch.text import Kind, plain_text, readings

TEXTS = f"kind IN ({Kind.WORDS}, {Kind.TEXT})"
FEW_VALUES = 50
_MOST_FIELDS = 1000

Owner = tuple[str, str | None, str | None, str, int, int]
"""A document's id, source, file and metadata, its first passage, and how many it has."""


def create_fields(db: Connection) -> None:
    """Create the table. `value` has no type, so text stays text. `origin` tells which table a value came from."""
    db.execute(
        "CREATE TABLE fields (name TEXT, kind INTEGER, value, first INTEGER, count INTEGER, origin INTEGER, "
        "utc_offset INTEGER, PRIMARY KEY (name, kind, value, first)) WITHOUT ROWID"
    )
    db.execute(f"CREATE INDEX fields_by_passage ON fields (first) WHERE kind != {Kind.ID}")


def insert_fields(db: Connection, owners: Iterator[Owner]) -> None:
    insert_rows(db, "OR IGNORE INTO fields", "(?, ?, ?, ?, ?, ?, ?)", (row for own in owners for row in _rows(*own)))


def delete_fields(db: Connection, documents: list[int], passages: list[int]) -> None:
    db.execute(f"DELETE FROM fields WHERE kind != {Kind.ID} AND first {IN_LIST}", [json.dumps(passages)])
    db.execute(
        f"DELETE FROM fields WHERE name = '' AND kind = {Kind.ID} "
        f"AND value IN (SELECT id FROM documents WHERE number {IN_LIST})",
        [json.dumps(documents)],
    )


def stored_owners(db: Connection) -> Iterator[Owner]:
    return db.execute(
        "SELECT id, source, file, metadata, first, count FROM documents JOIN "
        "(SELECT document, min(number) AS first, count(*) AS count FROM passages GROUP BY document) "
        "ON number = document"
    )


def fields_in_memory(db: Connection) -> Connection:
    """Build the table in memory, for an index of format 1 that cannot be upgraded just now."""
    own = sqlite3.connect(":memory:", check_same_thread=False)
    create_fields(own)
    insert_fields(own, stored_owners(db))
    own.commit()
    return own


def field_names(db: Connection) -> Iterator[str]:
    if db.execute(f"SELECT 1 FROM fields WHERE name = '' AND kind > {Kind.ID}").fetchone():
        yield ""
    name = ""
    while name := db.execute("SELECT min(name) FROM fields WHERE name > ?", [name]).fetchone()[0]:
        yield name


def first_texts(db: Connection, name: str, count: int) -> list[str]:
    """Return so many of a field's distinct texts. Stepping from one to the next is quick however often each occurs."""

    def texts(kind: Kind, text: str = "") -> Iterator[str]:
        query = "SELECT min(value) FROM fields WHERE name = ? AND kind = ? AND value > ?"
        while text := db.execute(query, [name, kind, text]).fetchone()[0]:
            yield text

    return sorted({text for kind in (Kind.WORDS, Kind.TEXT) for text in islice(texts(kind), count)})[:count]


def field_values(db: Connection) -> dict[str, list[str] | None]:
    """Return each field's values, or None if they are many or long."""

    def if_few(texts: list[str]) -> list[str] | None:
        return texts if len(texts) <= FEW_VALUES and all(len(text) < 100 for text in texts) else None

    return {name: if_few(first_texts(db, name, FEW_VALUES + 1)) for name in islice(field_names(db), _MOST_FIELDS)}


def _rows(
    id: str, source: str | None, file: str | None, metadata: str, first: int, count: int
) -> Iterator[tuple[Any, ...]]:
    yield "", int(Kind.ID), id, first, count, 0, None
    if metadata == "{}":
        return
    origin = zlib.crc32(f"{source}/{file if may_have_rows(file or '') else ''}".encode())
    for name, value in _flattened(json.loads(metadata)):
        found = readings(value, text := plain_text(value))
        yield name, int(Kind.TEXT if found else Kind.WORDS), text, first, count, 0, None
        for reading in found:
            yield name, int(reading.kind), reading.value, first, count, origin, reading.offset


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each element of a list by itself. Nested names have dots."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value or [None]:
            yield from _flattened(item, name)
    else:
        yield valid_unicode(name), value
