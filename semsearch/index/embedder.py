"""Chunk documents and store their passages' vectors, committing every few seconds."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from semsearch.encoding.encoder import Encoder
from semsearch.index import store
from semsearch.index.chunking import Chunked, chunk
from semsearch.index.database import transaction
from semsearch.sources.document import Extract

COMMIT_SECONDS = 4.0
_FIRST_BUDGET = 60_000  # Characters: about 60 passages, which is enough to be worth a GPU.

Job = list[tuple[list[bytes], Future[np.ndarray]]]
"""Batches of keys, each with the vectors that are being made for it."""


class Embedder:
    """Vectors are keyed by the model's exact input, so no text is embedded twice.

    The model runs in a thread of its own, so that the caller can read and write between `start` and `finish`.
    """

    def __init__(self, db: sqlite3.Connection, encoder: Encoder) -> None:
        self._db, self._encoder = db, encoder
        self._room = encoder.room("document")
        self._thread = ThreadPoolExecutor(1)
        self._under_way: set[bytes] = set()
        self.embedded = 0
        self.budget = _FIRST_BUDGET
        """How many characters the model gets through between two commits."""

    def chunk(self, extract: Extract) -> Chunked:
        passages = chunk(extract, self._encoder.count_tokens, self._room)
        fingerprint = self._encoder.model.fingerprint
        keys = [store.digest((fingerprint + p.with_context(extract.text)).encode()) for p in passages]
        return Chunked(extract.text, passages, keys)

    def start(self, documents: Iterable[Chunked]) -> Job:
        """Begin on the vectors that are missing. Jobs must be finished in the order in which they were started."""
        inputs = {key: text for each in documents for key, text in zip(each.keys, each.inputs(), strict=True)}
        missing = [key for key in inputs if key not in self._under_way and not store.has_vector(self._db, key)]
        self._under_way.update(missing)
        job, start, size = [], 0, 0
        for end, key in enumerate(missing, 1):
            size += len(inputs[key])
            if size >= 1.5 * self.budget or end == len(missing):
                keys = missing[start:end]
                job.append((keys, self._thread.submit(self._encode, [inputs[key] for key in keys], size)))
                start, size = end, 0
        return job

    def finish(self, job: Job, weight: float, advance: Callable[[float], object]) -> None:
        """Store a job's vectors as they come, and `advance` by `weight` in all."""
        if not job:
            advance(weight)
        share = weight / max(1, len(job))
        while job:
            keys, future = job.pop(0)
            vectors = future.result()
            with transaction(self._db):
                store.insert_vectors(self._db, keys, vectors)
            self._under_way.difference_update(keys)
            self.embedded += len(keys)
            advance(share)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _encode(self, texts: list[str], size: int) -> np.ndarray:
        started = time.perf_counter()
        vectors = self._encoder.encode(texts, "document", progress=False)
        vectors[~vectors.any(axis=1)] = vectors.shape[1] ** -0.5  # A stored vector of zeros would pass for damage.
        if 2 * size > self.budget:
            self.budget = int(min(size * COMMIT_SECONDS / (time.perf_counter() - started), 8 * self.budget))
        return vectors
