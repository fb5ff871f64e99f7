"""Embed passages and store their vectors, committing every few seconds."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from semsearch.encoding.encoder import Encoder
from semsearch.index import store
from semsearch.index.analysis import Analyser, Analysis
from semsearch.index.database import transaction
from semsearch.texts import in_groups

COMMIT_SECONDS = 4.0
_FIRST_BUDGET = 60_000  # Characters: about 60 passages, which is a few seconds on two cores.
_LARGEST_BUDGET = 4_000_000

Job = list[tuple[Sequence[bytes], Future[np.ndarray]]]
"""Batches of keys, each with the vectors that are being made for it."""


class Embedder:
    """Vectors are keyed by the model's exact input, so no text is embedded twice.

    The model runs in a thread of its own, so that the caller can read and write between `start` and `finish`.
    """

    def __init__(self, db: sqlite3.Connection, encoder: Encoder) -> None:
        self._db, self._encoder = db, encoder
        self.analyser = Analyser(
            encoder.tokenizer, encoder.model.fingerprint, encoder.prompts["document"], encoder.room("document")
        )
        self._thread = ThreadPoolExecutor(1)
        self._under_way: set[bytes] = set()
        self.embedded = 0
        self.budget = _FIRST_BUDGET
        """How many characters the model gets through between two commits."""

    def start(self, documents: Sequence[tuple[str, Analysis]]) -> Job:
        """Begin on the vectors that are missing. Jobs must be finished in the order in which they were started."""
        missing, stored = [], set(store.stored_keys(self._db, (key for _, each in documents for key in each.keys)))
        for text, analysis in documents:
            for passage, key, ids in zip(analysis.passages, analysis.keys, analysis.ids, strict=True):
                if key not in self._under_way and key not in stored:
                    self._under_way.add(key)
                    missing.append((key, passage.with_context(text), ids))
        job: Job = []
        for group in in_groups(missing, lambda each: len(each[1]), self.budget * 3 // 2):
            keys, texts, own_ids = zip(*group, strict=True)
            job.append((keys, self._thread.submit(self._encode, texts, own_ids)))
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

    def _encode(self, texts: Sequence[str], ids: Sequence[bytes]) -> np.ndarray:
        started, size = time.perf_counter(), sum(map(len, texts))
        vectors = self._encoder.encode(texts, "document", progress=False, ids=ids)
        vectors[~vectors.any(axis=1)] = vectors.shape[1] ** -0.5  # A stored vector of zeros would pass for damage.
        if 2 * size > self.budget:
            self.budget = int(
                min(size * COMMIT_SECONDS / (time.perf_counter() - started), 8 * self.budget, _LARGEST_BUDGET)
            )
        return vectors
