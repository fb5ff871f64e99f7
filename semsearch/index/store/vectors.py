"""The table of vectors. Each is stored once, in fp16, under a hash of the model and its input."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from semsearch.document import Document
from semsearch.index.store.database import IN_LIST, ROWS_A_STATEMENT, Connection, GarbledVectorError, insert_rows
from semsearch.index.store.documents import read_passage_text
from semsearch.vectors import garbled_rows, unit_rows, widen


def stored_keys(db: Connection, keys: Iterator[bytes]) -> Iterator[bytes]:
    """Yield those of the keys that have a vector."""
    while some := list(islice(keys, ROWS_A_STATEMENT)):
        yield from chain(*db.execute(f"SELECT key FROM vectors WHERE key IN ({', '.join('?' * len(some))})", some))


def insert_vectors(db: Connection, keys: Sequence[bytes], vectors: np.ndarray, are_spare: bool = True) -> None:
    """Store vectors. Spare ones are swept away if an interrupted run never uses them."""
    last = db.execute("SELECT coalesce(max(number), 0) FROM vectors").fetchone()[0]
    rows = zip(keys, (row.tobytes() for row in vectors.astype("<f2")), strict=True)
    mend = "ON CONFLICT (key) DO UPDATE SET data = excluded.data WHERE data != excluded.data"
    insert_rows(db, "INTO vectors (key, data)", "(?, ?)", rows, mend)
    if are_spare:
        db.execute("INSERT OR IGNORE INTO spare_vectors SELECT number FROM vectors WHERE number > ?", [last])


def replace_vectors(db: Connection, numbers: Iterable[int], vectors: np.ndarray) -> None:
    rows = zip(map(bytes, vectors.astype("<f2")), numbers, strict=True)
    db.executemany("UPDATE vectors SET data = ? WHERE number = ?", rows)


def sweep_vectors(db: Connection) -> None:
    """Delete the spare vectors that no passage uses."""
    db.execute(
        "DELETE FROM vectors WHERE number IN (SELECT number FROM spare_vectors) "
        "AND NOT EXISTS (SELECT 1 FROM passages WHERE vector = vectors.number)"
    )
    db.execute("DELETE FROM spare_vectors")


def model_inputs(db: Connection, passages: list[int]) -> dict[int, str]:
    """Return what was embedded for some passages, by the number of its vector."""
    rows = db.execute(
        f"SELECT vector, context, document, byte_start, byte_end FROM passages WHERE number {IN_LIST} GROUP BY vector",
        [json.dumps(passages)],
    )
    return {vector: context + read_passage_text(db, *place) for vector, context, *place in rows.fetchall()}


def read_vectors(db: Connection, start: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, in blocks, the passage numbers from `start` on, with their vectors in fp16."""
    cursor = db.execute(
        "SELECT passages.number, data FROM passages JOIN vectors ON vectors.number = vector "
        "WHERE passages.number >= ? ORDER BY passages.number",
        [start],
    )
    while rows := cursor.fetchmany(4096):
        numbers, blobs = zip(*rows, strict=True)
        yield np.array(numbers, dtype=np.int64), np.frombuffer(b"".join(blobs), dtype="<f2").reshape(len(rows), -1)


def checked_vectors(db: Connection, start: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Like `read_vectors`, but at the end, raise `GarbledVectorError` for all that are damaged."""
    garbled = []
    for numbers, fp16 in read_vectors(db, start):
        garbled += numbers[garbled_rows(widen(fp16))].tolist()
        yield numbers, fp16
    if garbled:
        query = f"SELECT id FROM documents WHERE number IN (SELECT document FROM passages WHERE number {IN_LIST})"
        raise GarbledVectorError(garbled, [id for (id,) in db.execute(query, [json.dumps(garbled)])])


def documents_with_vectors(db: Connection, dimension: int) -> tuple[list[Document], np.ndarray]:
    """Return every document, and the mean of its passages' vectors, weighted by their length."""
    rows = db.execute("SELECT number, id, text, metadata FROM documents ORDER BY number").fetchall()
    places = {row[0]: place for place, row in enumerate(rows)}
    passages = db.execute("SELECT document, end - start FROM passages ORDER BY number")
    sums = np.zeros((len(rows), dimension), dtype=np.float32)
    for numbers, vectors in read_vectors(db, 0):
        owners, lengths = zip(*passages.fetchmany(len(numbers)), strict=True)
        starts = np.flatnonzero(np.diff(owners, prepend=-1))  # A document's passages have consecutive numbers.
        weighted = widen(vectors) * np.maximum(lengths, 1, dtype=np.float32)[:, None]
        sums[[places[owners[at]] for at in starts]] += (
            weighted if len(starts) == len(owners) else np.add.reduceat(weighted, starts)
        )
    return [Document(id, text, json.loads(metadata)) for _, id, text, metadata in rows], unit_rows(sums)
