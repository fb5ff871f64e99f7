"""Chunk documents and store their passages' vectors, committing every few seconds."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from semsearch.encoding.encoder import Encoder
from semsearch.index import store
from semsearch.index.chunking import Passage, chunk
from semsearch.index.database import transaction
from semsearch.sources.document import Extract

COMMIT_SECONDS = 4.0
_FIRST_BUDGET = 60_000  # Characters: about 60 passages, which is enough to be worth a GPU.


@dataclass(frozen=True, slots=True)
class Chunked:
    """A document's passages, and the key under which each one's vector is stored."""

    text: str
    passages: list[Passage]
    keys: list[bytes]

    def inputs(self) -> list[str]:
        return [passage.with_context(self.text) for passage in self.passages]


class Embedder:
    """Vectors are keyed by the model's exact input, so no text is embedded twice."""

    def __init__(self, db: sqlite3.Connection, encoder: Encoder) -> None:
        self._db, self._encoder = db, encoder
        self._room = encoder.room("document")
        self.embedded = 0
        self.budget = _FIRST_BUDGET
        """How many characters the model gets through between two commits."""

    def chunk(self, extract: Extract) -> Chunked:
        passages = chunk(extract, self._encoder.count_tokens, self._room)
        fingerprint = self._encoder.model.fingerprint
        keys = [store.digest((fingerprint + p.with_context(extract.text)).encode()) for p in passages]
        return Chunked(extract.text, passages, keys)

    def embed(self, documents: Iterable[Chunked], weight: float, advance: Callable[[float], object]) -> None:
        """Store the vectors that are missing, and `advance` by `weight` in all as that goes on."""
        inputs = {key: text for each in documents for key, text in zip(each.keys, each.inputs(), strict=True)}
        missing = [(key, text) for key, text in inputs.items() if not store.has_vector(self._db, key)]
        total = sum(len(text) for _, text in missing)
        batch, size = {}, 0
        for position, (key, text) in enumerate(missing, 1):
            batch[key], size = text, size + len(text)
            if size >= 1.5 * self.budget or position == len(missing):
                self._embed_batch(batch, size)
                advance(weight * size / total)
                batch, size = {}, 0
        if not missing:
            advance(weight)

    def _embed_batch(self, batch: dict[bytes, str], size: int) -> None:
        started = time.perf_counter()
        vectors = self._encoder.encode(list(batch.values()), "document", progress=False)
        if 2 * size > self.budget:
            self.budget = int(min(size * COMMIT_SECONDS / (time.perf_counter() - started), 8 * self.budget))
        with transaction(self._db):
            store.insert_vectors(self._db, list(batch), vectors)
        self.embedded += len(batch)
