"""Answer a batch of queries from one snapshot. One query is a batch of one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from semsearch.choices import RERANK_MODEL, Mode
from semsearch.encoding import Background
from semsearch.errors import NoDocumentError, SemsearchError
from semsearch.index import store
from semsearch.index.conditions import Filter
from semsearch.index.derived.bm25 import KeywordQuery
from semsearch.index.models import ModelLoader
from semsearch.index.search.candidates import (
    HYBRID_DEPTH,
    SideScores,
    dense_candidates,
    keyword_candidates,
    pool_candidates,
)
from semsearch.index.search.evidence import weak_passages
from semsearch.index.search.fusion import fuse, without_shortness
from semsearch.index.search.hits import SCORE_DIGITS, Hit, Limits, PassageCache, Ranking, ScoredPassage, choose_hits
from semsearch.index.search.request import Selection, clean_queries, usable_mode
from semsearch.index.search.reranking import RERANKED, Rerank, reranked
from semsearch.index.search.snapshots import Snapshot, Snapshots
from semsearch.index.store import Connection, Database
from semsearch.index.write.rows import outside_vectors
from semsearch.index.write.upkeep import repair_index
from semsearch.processes import rare_collections
from semsearch.vectors import exact_cosines, unit_rows

_QUERIES_AT_ONCE, _CANDIDATES_AT_ONCE = 2048, 200_000
_PAGE = 1000
T = TypeVar("T")


class _Queries(NamedTuple):
    texts: Sequence[str]
    vectors: np.ndarray | None
    model: Background | None = None
    """None unless the index's own model made the vectors."""
    keywords: Sequence[KeywordQuery] = ()

    def some(self, places: Sequence[int]) -> "_Queries":
        vectors, keywords = None if self.vectors is None else self.vectors[places], self.keywords
        return _Queries(
            [self.texts[at] for at in places], vectors, self.model, keywords and [keywords[at] for at in places]
        )


class Searcher:
    """Answers the searches of one open index. Any number of threads may use it."""

    def __init__(self, database: Database, models: ModelLoader) -> None:
        self._database, self._models = database, models
        self._snapshots = Snapshots(database, models.hardware.device, partial(repair_index, database, models))

    def search(
        self, texts: Iterable[str] | None, vectors: Any, mode: Mode, selection: Selection, rerank: bool | str
    ) -> list[list[Hit]]:
        queries = clean_queries(texts, vectors, needs_text=bool(rerank) or mode == "keyword")
        has_vector = vectors is not None or self._database.state().model is not None
        mode = usable_mode(mode, selection, texts is not None, has_vector)
        reranker = self._models.reranker(RERANK_MODEL if rerank is True else rerank).logits if rerank else None

        def answer(snapshot: Snapshot) -> list[list[Hit]]:
            state, limits = snapshot.state, self._limits(snapshot, selection)
            rows = None if vectors is None else outside_vectors(state, vectors)
            if rows is not None and len(rows) != len(queries):
                raise SemsearchError(f"There are {len(queries):,} queries and {len(rows):,} vectors.")
            if not (selection.k and state.passages):
                return [[] for _ in queries]
            if rows is not None or mode == "keyword":
                return _search(snapshot, _Queries(queries, None if mode == "keyword" else rows), limits, reranker)
            encoder = self._models.encoder(state)
            return _search(
                snapshot, _Queries(queries, encoder.encode(queries, "query"), encoder.background), limits, reranker
            )

        return self._snapshots.read(answer, vectors=mode != "keyword", keywords=mode != "dense")

    def similar(self, id: str, start: int | None, selection: Selection) -> list[Hit]:
        """Search by a document's stored vectors. If it is the only document, find its other passages."""

        def answer(snapshot: Snapshot) -> list[Hit]:
            assert snapshot.vectors
            if not (starts := store.passage_starts(snapshot.db, id)):
                raise NoDocumentError(id)
            own = list(starts)
            if start is not None:
                own = [max((number for number, at in starts.items() if at <= start), default=min(starts))]
            vector = unit_rows(snapshot.vectors.vectors(own).sum(axis=0, keepdims=True))
            left_out = {*own} if snapshot.state.documents == 1 else {*starts}
            limits = replace(self._limits(snapshot, selection), left_out=left_out)
            return _search(snapshot, _Queries([""], vector), limits)[0]

        return self._snapshots.read(answer, vectors=True, keywords=False)

    def warm_up(self) -> None:
        self.search(["warm"], None, "hybrid", Selection(1, 1, None), rerank=False)
        if (state := self._database.state()).model:  # The search of an empty index has not loaded it.
            self._models.encoder(state).encode(["warm"], "query")

    def pages(self, filter: Filter | None, read: Callable[[Connection, list[int]], list[T]]) -> Iterator[T]:
        """Yield what `read` makes of the passages that pass a filter, leaving out those added meanwhile.

        They are read a page at a time, so that no transaction stays open while the caller works.
        """
        begun = self._database.state()

        def page(after: int, snapshot: Snapshot) -> tuple[list[int], list[T]]:
            if snapshot.state.fingerprint != begun.fingerprint:
                raise SemsearchError("The index changed its model while it was being listed. Start again.")
            if allowed := self._snapshots.allowed(snapshot, filter):
                numbers = allowed.numbers[allowed.numbers.searchsorted(after, "right") :][:_PAGE].tolist()
            else:
                numbers = store.passages_after(snapshot.db, after, _PAGE)
            numbers = [number for number in numbers if number < begun.next_passage]
            return numbers, read(snapshot.db, numbers)

        numbers = [0]
        while numbers:
            numbers, found = self._snapshots.read(partial(page, numbers[-1]), vectors=False, keywords=False)
            yield from found

    def fields(self) -> dict[str, list[str]]:
        return self._snapshots.read(lambda snapshot: store.field_values(self._snapshots.fields(snapshot)), False, False)

    def check_fields(self, filter: Filter | None) -> None:
        def check(snapshot: Snapshot) -> None:
            if snapshot.state.documents:
                store.refuse_unknown_fields(self._snapshots.fields(snapshot), filter)

        if filter:
            self._snapshots.read(check, vectors=False, keywords=False)

    def close(self) -> None:
        self._snapshots.close()

    def _limits(self, snapshot: Snapshot, selection: Selection) -> Limits:
        """An index of one document has no cap on the hits from one document."""
        per_document = selection.per_document if snapshot.state.documents > 1 else 0
        allowed = self._snapshots.allowed(snapshot, selection.filter)
        weight = snapshot.state.keyword_weight if selection.keyword_weight is None else selection.keyword_weight
        return Limits(selection.k, per_document, selection.min_similarity, allowed, weight)


@rare_collections()
def _search(snapshot: Snapshot, queries: _Queries, limits: Limits, rerank: Rerank | None = None) -> list[list[Hit]]:
    """Answer queries from whichever sides the snapshot has: vectors, keywords or both."""
    if view := snapshot.keywords:
        queries = queries._replace(keywords=[KeywordQuery.of(text, view.statistics(text)) for text in queries.texts])
    (texts, vectors, model, keywords), wanted = (
        queries,
        replace(limits, k=max(limits.k, RERANKED)) if rerank else limits,
    )
    wanted = replace(wanted, k=_most_hits(snapshot, wanted))
    depth = max(HYBRID_DEPTH if snapshot.vectors and snapshot.keywords else 0, 2 * wanted.k)
    results: list[list[Hit]] = [[] for _ in texts]
    for asking in _parts(range(len(texts) if wanted.k else 0), depth):
        passages = PassageCache(snapshot.db)
        best = dict(_best(snapshot, queries, asking, depth, wanted, passages))
        weak = {
            query: weak_passages(
                snapshot, keywords[query] if keywords else None, None if vectors is None else vectors[query], own, model
            )
            for query, own in best.items()
        }
        if rerank:
            again = reranked(rerank, [texts[query] for query in best], list(best.values()), passages)
            best = {query: choose_hits(own, limits) for query, own in zip(best, again, strict=True)}
        for query, own in best.items():
            results[query] = passages.hits(own, weak[query])
    return results


def _best(
    snapshot: Snapshot,
    queries: _Queries,
    asking: Sequence[int],
    depth: int,
    limits: Limits,
    passages: PassageCache,
) -> Iterator[tuple[int, list[ScoredPassage]]]:
    """Look ever deeper into the rankings, until no passage further down could change a query's answer."""
    rankings = list(_rankings(snapshot, queries.some(asking), depth, limits))
    passages.load(number for ranking in rankings for number in ranking.numbers[: limits.k])
    unsettled = []
    for query, ranking in zip(asking, rankings, strict=True):
        chosen = choose_hits(passages.ranked(ranking, limits.k), limits)
        if ranking.unseen == -math.inf or (
            len(chosen) == limits.k and chosen[-1][0] > round(ranking.unseen, SCORE_DIGITS)
        ):
            yield query, chosen
        else:
            unsettled.append(query)
    for part in _parts(unsettled, 4 * depth):
        yield from _best(snapshot, queries, part, 4 * depth, limits, passages)


def _rankings(snapshot: Snapshot, queries: _Queries, depth: int, limits: Limits) -> Iterator[Ranking]:
    """Rank each query's best `depth` passages from each side. The dense side searches all queries at once."""
    if snapshot.vectors is None or queries.vectors is None:
        assert snapshot.keywords
        for found in (keyword_candidates(snapshot.keywords, query, depth, limits) for query in queries.keywords):
            numbers, scores = np.array([list(found.scores)], int), np.array([list(found.scores.values())])
            yield from Ranking.each_of(numbers, scores, None, [found.bound], limits)
    elif snapshot.keywords is None:
        numbers, cosines, bounds = dense_candidates(snapshot.vectors, queries.vectors, depth, limits)
        yield from Ranking.each_of(numbers, cosines, cosines, bounds.tolist(), limits)
    else:
        yield from _hybrid_rankings(snapshot, queries, depth, limits)


def _hybrid_rankings(snapshot: Snapshot, queries: _Queries, depth: int, limits: Limits) -> Iterator[Ranking]:
    assert snapshot.vectors and snapshot.keywords and queries.vectors is not None
    texts, vectors = queries.texts, queries.vectors
    if queries.model and limits.min_similarity is None:
        vectors = without_shortness(texts, vectors, queries.model)
    found = dense_candidates(snapshot.vectors, vectors, depth, limits)
    for text, query, vector, original, own, scores, bound in zip(
        texts, queries.keywords, vectors, queries.vectors, *found, strict=True
    ):
        dense = SideScores(dict(zip(own.tolist(), scores.tolist(), strict=True)), bound)
        keyword = keyword_candidates(snapshot.keywords, query, depth, limits)
        pool = pool_candidates(snapshot, text, query, vector, dense, keyword, limits)
        fused, unseen = fuse(pool, limits.keyword_weight)
        is_plain = np.array_equal(vector, original)
        cosines = pool.cosines if is_plain else exact_cosines(pool.vectors(pool.numbers.tolist()), original)
        order = np.argsort(-fused)[None]
        yield from Ranking.each_of(pool.numbers[order], fused[order], cosines[order], [unseen], limits)


def _parts(queries: Sequence[int], depth: int) -> Iterator[Sequence[int]]:
    size = max(1, min(_QUERIES_AT_ONCE, _CANDIDATES_AT_ONCE // max(1, depth)))
    return (queries[start : start + size] for start in range(0, len(queries), size))


def _most_hits(snapshot: Snapshot, limits: Limits) -> int:
    """Return how many hits there can be. Looking for more than that would read the whole index."""
    allowed = limits.allowed
    documents = allowed.documents if allowed else snapshot.state.documents
    documents -= any(not allowed or allowed.mask[number] for number in limits.left_out)
    return min(limits.k, limits.per_document * documents) if limits.per_document else limits.k
