"""Everything in an index at one moment, with one vector a document."""

import json
from dataclasses import dataclass

import numpy as np

from semsearch.encoding.models import Model
from semsearch.encoding.unit import unit_rows
from semsearch.index import store
from semsearch.index.database import Database
from semsearch.index.state import State
from semsearch.sources.document import Document


@dataclass(frozen=True, slots=True)
class Contents:
    documents: list[Document]
    vectors: np.ndarray
    """The mean of each document's stored passage vectors, weighted by length."""
    model: Model | None


def read_contents(database: Database) -> Contents:
    with database.connection() as db:
        db.execute("BEGIN")
        state = State.read(db)
        rows = db.execute("SELECT number, id, text, metadata FROM documents ORDER BY number").fetchall()
        places = {row[0]: place for place, row in enumerate(rows)}
        passages = db.execute("SELECT document, end - start FROM passages ORDER BY number")
        sums = np.zeros((len(rows), state.dimension), dtype=np.float32)
        for numbers, vectors in store.read_halves(db, 0):
            owners, lengths = zip(*passages.fetchmany(len(numbers)), strict=True)
            np.add.at(sums, [places[owner] for owner in owners], vectors * np.maximum(lengths, 1)[:, None])
    documents = [Document(id, text, json.loads(metadata)) for _, id, text, metadata in rows]
    return Contents(documents, unit_rows(sums), state.bound_model(database.folder))
