"""What a ranking can ask of the passages that it searches: those of one index, of several, or of a remote one."""

from collections.abc import Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from semsearch.encoding import Background
from semsearch.index import store
from semsearch.index.derived.bm25 import KeywordQuery
from semsearch.index.search.snapshots import Snapshot
from semsearch.index.store import FilterMask, StoredPassage
from semsearch.processes import side_by_side
from semsearch.text import codes
from semsearch.vectors import widen

T = TypeVar("T")
EQUAL_SCORES = 1e-6
RARE = 3
"""A code in no more passages than this is taken to name them."""


class Queries(NamedTuple):
    """A batch of queries. A side that is not searched is None or empty."""

    texts: Sequence[str]
    vectors: np.ndarray | None
    ranking: np.ndarray | None
    """The vectors to rank by, which for a very short query differ from its own."""
    keywords: Sequence[KeywordQuery] = ()
    model: Background | None = None
    """None unless the index's own model made the vectors."""

    def some(self, places: Sequence[int]) -> "Queries":
        vectors, ranking = (None if own is None else own[places] for own in (self.vectors, self.ranking))
        keywords = self.keywords and [self.keywords[at] for at in places]
        return Queries([self.texts[at] for at in places], vectors, ranking, keywords, self.model)


class Corpus(Protocol):
    """Passages are known by number. Only those that pass the search's filter are found."""

    def nearest(self, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and cosines of each query's closest passages, best first."""

    def best(self, query: KeywordQuery, count: int) -> dict[int, float]:
        """Return the best BM25 scores, best first. After a crash, some may be of passages that do not exist."""

    def scores(self, query: KeywordQuery, numbers: list[int]) -> dict[int, float]:
        """Return the BM25 scores of those among some passages that match at all."""

    def has_all_words(self, query: KeywordQuery) -> bool:
        """Whether some one passage holds every word of a query."""

    def code_holders(self, code: str) -> list[int]:
        """Return the passages that hold a term, filter or not. Of a term that is not rare, return more than `RARE`."""

    def languages(self, numbers: list[int]) -> dict[int, str | None]:
        """Return the language of each of these passages that exists."""

    def vectors(self, numbers: list[int]) -> np.ndarray: ...

    def passages(self, numbers: list[int]) -> Iterable[StoredPassage]:
        """Read those of some passages that exist."""

    def text(self, passage: StoredPassage) -> str:
        """Read the text of a passage that came without it."""


class LocalCorpus:
    """One snapshot of an index on this machine."""

    def __init__(self, snapshot: Snapshot, allowed: FilterMask | None) -> None:
        self._db, self._vectors, self._keywords = snapshot.db, snapshot.vectors, snapshot.keywords
        self._allowed = allowed

    def nearest(self, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        assert self._vectors
        return self._vectors.nearest(vectors, count, self._allowed)

    def best(self, query: KeywordQuery, count: int) -> dict[int, float]:
        assert self._keywords
        return self._keywords.best(query.weights, count, self._allowed)

    def scores(self, query: KeywordQuery, numbers: list[int]) -> dict[int, float]:
        assert self._keywords
        return self._keywords.scores(query.weights, numbers) if numbers else {}

    def has_all_words(self, query: KeywordQuery) -> bool:
        assert self._keywords
        return not query.words or bool(self._keywords.holders(query.words, 1, self._allowed))

    def code_holders(self, code: str) -> list[int]:
        assert self._keywords
        return self._keywords.holders([[code]], RARE + 1)

    def languages(self, numbers: list[int]) -> dict[int, str | None]:
        return store.passage_languages(self._db, numbers)

    def vectors(self, numbers: list[int]) -> np.ndarray:
        assert self._vectors
        return self._vectors.vectors(numbers)

    def passages(self, numbers: list[int]) -> Iterable[StoredPassage]:
        return store.read_passages(self._db, numbers)

    def text(self, passage: StoredPassage) -> str:
        return store.read_passage_text(self._db, passage.document, passage.byte_start, passage.byte_end)


class FetchedCorpus:
    """All that some queries can ask of one snapshot at one depth, read ahead so that it travels in one message."""

    def __init__(self, corpus: Corpus, queries: Queries, depth: int) -> None:
        self._nearest = (
            (np.empty(0), np.empty(0)) if queries.ranking is None else corpus.nearest(queries.ranking, depth)
        )
        dense: Any = self._nearest[0].tolist()
        self._best = {query.text: corpus.best(query, depth) for query in queries.keywords}
        found = corpus.passages(sorted({number for own in (*dense, *self._best.values()) for number in own}))
        self._passages = {own.number: tuple(own if own.text else own._replace(text=corpus.text(own))) for own in found}
        self._places = {number: place for place, number in enumerate(self._passages)}
        if queries.ranking is not None:
            self._fp16 = corpus.vectors(list(self._places)).astype(np.float16)
        if queries.ranking is not None and queries.keywords:
            self._languages = corpus.languages(list(self._places))
            self._scores = dict(self._best)
            for query, own in zip(queries.keywords, dense, strict=True):
                best = list(self._best[query.text].values())
                if queries.model or (len(best) == depth and best[0] - best[-1] <= EQUAL_SCORES):  # Else none is asked.
                    self._scores[query.text] = self._best[query.text] | corpus.scores(query, own)
            self._has_all = {query.text: corpus.has_all_words(query) for query in queries.keywords}
            self._holders = {code: corpus.code_holders(code) for text in queries.texts for code in codes(text)}

    @staticmethod
    def hold_the_best(parts: Sequence["FetchedCorpus"], fetched: int, wanted: int) -> bool:
        """Whether parts of one depth have between them the `wanted` best passages on each side of each query."""
        for lists in zip(*(part._rankings for part in parts), strict=True):
            floor = max((own[-1] for own in lists if len(own) == fetched), default=None)
            if floor is not None and sum(score >= floor for own in lists for score in own) < wanted:
                return False
        return True

    @property
    def _rankings(self) -> list[list[float]]:
        return [*self._nearest[1].tolist(), *(list(own.values()) for own in self._best.values())]

    def nearest(self, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self._nearest

    def best(self, query: KeywordQuery, count: int) -> dict[int, float]:
        return self._best[query.text]

    def scores(self, query: KeywordQuery, numbers: list[int]) -> dict[int, float]:
        return {number: self._scores[query.text][number] for number in numbers if number in self._scores[query.text]}

    def has_all_words(self, query: KeywordQuery) -> bool:
        return self._has_all[query.text]

    def code_holders(self, code: str) -> list[int]:
        return self._holders[code]

    def languages(self, numbers: list[int]) -> dict[int, str | None]:
        return {number: self._languages[number] for number in numbers if number in self._languages}

    def vectors(self, numbers: list[int]) -> np.ndarray:
        return widen(self._fp16[[self._places[number] for number in numbers]])

    def passages(self, numbers: list[int]) -> Iterable[StoredPassage]:
        return [StoredPassage._make(self._passages[number]) for number in numbers if number in self._passages]

    def text(self, passage: StoredPassage) -> str:
        return ""  # Every passage that has any text came with it.


class PooledCorpus:
    """Several corpora as one. Of N, the number n in the one at place p becomes n × N + p."""

    def __init__(self, parts: Sequence[Corpus]) -> None:
        self._parts, self._size = parts, len(parts)

    @classmethod
    def of(cls, parts: Sequence[Corpus]) -> Corpus:
        return parts[0] if len(parts) == 1 else cls(parts)

    def nearest(self, vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        found = side_by_side([partial(part.nearest, vectors, count) for part in self._parts])
        numbers = np.hstack([own * self._size + place for place, (own, _) in enumerate(found)])
        cosines = np.hstack([own for _, own in found])
        order = np.argsort(-cosines, kind="stable")[:, :count]
        return np.take_along_axis(numbers, order, 1), np.take_along_axis(cosines, order, 1)

    def best(self, query: KeywordQuery, count: int) -> dict[int, float]:
        found = self._joined(side_by_side([partial(part.best, query, count) for part in self._parts]))
        return dict(sorted(found.items(), key=itemgetter(1), reverse=True)[:count])

    def scores(self, query: KeywordQuery, numbers: list[int]) -> dict[int, float]:
        return self._joined(part.scores(query, own) for part, own in self._split(numbers))

    def has_all_words(self, query: KeywordQuery) -> bool:
        return any(part.has_all_words(query) for part in self._parts)

    def code_holders(self, code: str) -> list[int]:
        return list(self._joined(dict.fromkeys(part.code_holders(code)) for part in self._parts))

    def languages(self, numbers: list[int]) -> dict[int, str | None]:
        return self._joined(part.languages(own) for part, own in self._split(numbers))

    def vectors(self, numbers: list[int]) -> np.ndarray:
        by_part = np.vstack([part.vectors(own) for part, own in self._split(numbers) if own or not numbers])
        return by_part[np.argsort(np.argsort(np.array(numbers, int) % self._size, kind="stable"))]

    def passages(self, numbers: list[int]) -> Iterable[StoredPassage]:
        return [
            StoredPassage._make((own[0] * self._size + place, own[1] * self._size + place, *own[2:]))
            for place, (part, wanted) in enumerate(self._split(numbers))
            for own in (part.passages(wanted) if wanted else ())
        ]

    def text(self, passage: StoredPassage) -> str:
        document, place = divmod(passage.document, self._size)
        return self._parts[place].text(passage._replace(document=document))

    def _split(self, numbers: list[int]) -> Iterable[tuple[Corpus, list[int]]]:
        lists: list[list[int]] = [[] for _ in self._parts]
        for number in numbers:
            lists[number % self._size].append(number // self._size)
        return zip(self._parts, lists, strict=True)

    def _joined(self, answers: Iterable[dict[int, T]]) -> dict[int, T]:
        size = self._size
        return {number * size + place: value for place, own in enumerate(answers) for number, value in own.items()}
