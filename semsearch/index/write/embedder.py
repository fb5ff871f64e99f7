"""Analyse documents on all cores, then embed their passages and store the vectors."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from semsearch.document import Extract, Layout
from semsearch.encoding import ID_BYTES, Encoder, Tokenizer, text_blocks
from semsearch.index import store
from semsearch.index.store import DISK_ERRORS, Analysis, Connection
from semsearch.processes import parallel_map
from semsearch.sequences import in_groups
from semsearch.text import (
    CHARACTERS_PER_TOKEN,
    KeywordFields,
    Passage,
    chunk,
    detect_languages,
    keyword_fields,
    minhash,
    paragraphs,
    whole_passage,
)

T = TypeVar("T")
_AT_ONCE = 1_000_000  # A longer document is tokenised as the chunker comes to its parts.

COMMIT_SECONDS = 4.0
_FIRST_BUDGET = 60_000  # Characters: about 60 passages, which is a few seconds on two cores.
_LARGEST_BUDGET = 4_000_000

Job = list[Future[None]]
"""The groups of passages that are being embedded for one batch."""


@dataclass(frozen=True, slots=True)
class Analyser:
    """Works out a document's passages, token ids, keys and terms. It pickles, so worker processes can run it.

    Without a tokenizer, each document is one passage.
    """

    tokenizer: Tokenizer | None = None
    fingerprint: str = ""
    prompt: str = ""
    room: int = 0

    def stream(
        self, items: Iterable[T], document: Callable[[T], tuple[Extract, bool] | None]
    ) -> Generator[tuple[T, Analysis | None], None, None]:
        """`document` gives an item's extract and whether that is a whole file, or None if it has none."""

        def argument(item: T) -> tuple[Any, ...] | None:  # Tuples pickle several times faster than dataclasses.
            if (found := document(item)) is None:
                return None
            own, layout = found[0], found[0].layout
            return own.text, own.keywords, own.labels, found[1], layout.headings, layout.lines, layout.pages

        return parallel_map(self, items, argument, lambda item: len(found[0].text) if (found := document(item)) else 0)

    def __call__(self, arguments: list[tuple[Any, ...] | None]) -> list[Analysis | None]:
        documents = [
            (Extract(text, Layout(*landmarks), {}, keywords, labels), is_file)
            for text, keywords, labels, is_file, *landmarks in filter(None, arguments)
        ]
        ids = _Ids(self.tokenizer, [extract.text for extract, _ in documents], self.room) if self.tokenizer else None
        cuts = [chunk(extract, ids.count, self.room) if ids else [whole_passage(extract)] for extract, _ in documents]
        texts = [
            own.text[p.start : p.end] for (own, _), passages in zip(documents, cuts, strict=True) for p in passages
        ]
        languages = iter(detect_languages(texts))
        found = (self._analysis(*own, passages, languages, ids) for own, passages in zip(documents, cuts, strict=True))
        return [next(found) if argument else None for argument in arguments]

    def _analysis(
        self,
        extract: Extract,
        is_whole_file: bool,
        passages: list[Passage],
        languages: Iterator[str | None],
        ids: "_Ids | None",
    ) -> Analysis:
        text, places, inputs, terms = extract.text, [], [], list[KeywordFields]()
        at = byte_end = 0
        for passage in passages:
            own = text[passage.start : passage.end]
            byte_start = byte_end + len(text[at : passage.start].encode())
            at, byte_end = passage.end, byte_start + len(own.encode())
            places.append((byte_start, byte_end, language := next(languages)))
            inputs.append(passage.context + own)
            terms.append(keyword_fields(inputs[-1], language, "" if terms else extract.keywords, extract.labels))
        keys = [store.digest((self.fingerprint + each).encode()) for each in inputs] if ids else []
        own_ids = ids.of([self.prompt + each for each in inputs]) if ids else []
        return Analysis(passages, places, terms, keys, own_ids, minhash(text) if is_whole_file else None)


class _Ids:
    """Token ids for some documents, for the chunker to count and the model to read.

    Their paragraphs are tokenised in one call. Any other passage is then put together from cached words.
    """

    def __init__(self, tokenizer: Tokenizer, texts: list[str], room: int) -> None:
        self._tokenizer = tokenizer
        parts = (part for text in texts if len(text) <= _AT_ONCE for part in paragraphs(text))
        likely = ["", *(part for part in parts if len(part) <= room * CHARACTERS_PER_TOKEN)]
        self._known = dict(zip(likely, tokenizer.ids(likely), strict=True))

    def of(self, texts: Sequence[str]) -> list[bytes]:
        if not (new := [text for text in texts if text not in self._known]):
            return [self._known[text] for text in texts]
        found = (ids for block in text_blocks(new) for ids in self._tokenizer.ids(block))
        return [self._known[text] if text in self._known else next(found) for text in texts]

    def count(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) // ID_BYTES for ids in self.of(texts)]


class Embedder:
    """Embeds the passages that have no stored vector yet. Vectors are keyed by the model's exact input.

    The model runs in a thread of its own, so that the caller can read and write between `start` and `finish`.
    """

    def __init__(self, db: Connection, encoder: Encoder) -> None:
        self._db, self._encoder = db, encoder
        self.analyser = Analyser(
            encoder.tokenizer, encoder.model.fingerprint, encoder.prompts["document"], encoder.room("document")
        )
        self._thread = ThreadPoolExecutor(1)
        self._under_way: set[bytes] = set()
        self._arrived: deque[tuple[list[bytes], np.ndarray]] = deque()
        self._has_failed = False
        self.embedded = 0
        self.budget = _FIRST_BUDGET
        """How many characters to embed between two commits. It adapts to the model's speed."""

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
            job.append(self._thread.submit(self._encode, *zip(*group, strict=True)))
        return job

    def finish(self, job: Job, weight: float, advance: Callable[[float], object]) -> None:
        """Store a job's vectors as they come, and `advance` by `weight` in all."""
        if not job:
            advance(weight)
        share = weight / max(1, len(job))
        while job:
            job.pop(0).result()
            self._store()
            advance(share)

    def close(self) -> None:
        """Store what an interrupted run has got so far, as it may have been paid for."""
        self._thread.shutdown(wait=False, cancel_futures=True)
        with suppress(*DISK_ERRORS):
            self._store()

    def _store(self) -> None:
        if arrived := [self._arrived.popleft() for _ in range(len(self._arrived))]:
            keys, vectors = [key for own, _ in arrived for key in own], np.vstack([own for _, own in arrived])
            vectors[~vectors.any(axis=1)] = vectors.shape[1] ** -0.5  # A stored vector of zeros would pass for damage.
            with store.transaction(self._db):
                store.insert_vectors(self._db, keys, vectors)
            self._under_way.difference_update(keys)
            self.embedded += len(keys)

    def _encode(self, keys: Sequence[bytes], texts: Sequence[str], ids: Sequence[bytes]) -> None:
        def arrived(rows: np.ndarray, vectors: np.ndarray) -> None:
            self._arrived.append(([keys[row] for row in rows.tolist()], vectors.copy()))

        if self._has_failed:
            return
        started, size = time.perf_counter(), sum(map(len, texts))
        try:
            self._encoder.encode(texts, "document", progress=False, ids=ids, arrived=arrived)
        except BaseException:
            self._has_failed = True
            raise
        if 2 * size > self.budget:
            self.budget = int(
                min(size * COMMIT_SECONDS / (time.perf_counter() - started), 8 * self.budget, _LARGEST_BUDGET)
            )
