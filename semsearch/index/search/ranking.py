"""Rank a batch of queries, looking ever deeper until no passage further down could change an answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from semsearch.index.search.candidates import (
    HYBRID_DEPTH,
    SideScores,
    dense_candidates,
    keyword_candidates,
    pool_candidates,
)
from semsearch.index.search.corpus import Corpus, Queries
from semsearch.index.search.evidence import weak_passages
from semsearch.index.search.fusion import fuse
from semsearch.index.search.hits import SCORE_DIGITS, Hit, Limits, PassageCache, Ranking, choose_hits
from semsearch.index.search.members import Hold
from semsearch.index.search.reranking import RERANKED, Rerank, reranked
from semsearch.processes import rare_collections, side_by_side
from semsearch.vectors import exact_cosines

_QUERIES_AT_ONCE = 2048


@rare_collections()
def ranked_hits(
    hold: Hold, paths: Sequence[str], queries: Queries, limits: Limits, most: float, rerank: Rerank | None = None
) -> list[list[Hit]]:
    """Return each query's hits. `most` is how many there can be; looking for more would read the whole index."""
    wanted = replace(limits, k=int(min(most, max(limits.k, RERANKED) if rerank else limits.k)))
    depth = max(HYBRID_DEPTH if queries.vectors is not None and queries.keywords else 0, 2 * wanted.k)
    results: list[list[Hit]] = [[] for _ in queries.texts]
    unsettled = list(range(len(results) if wanted.k else 0))
    while unsettled:
        size, asking, unsettled = max(1, min(_QUERIES_AT_ONCE, hold.batch // depth)), unsettled, []
        for part in (asking[start : start + size] for start in range(0, len(asking), size)):
            corpus = hold.corpus(some := queries.some(part), depth)
            settled = _settled(corpus, PassageCache(corpus, paths), some, depth, wanted, limits, rerank)
            unsettled += (query for at, query in enumerate(part) if at not in settled)
            for at, hits in settled.items():
                results[part[at]] = hits
        depth *= 4
    return results


def _settled(
    corpus: Corpus,
    passages: PassageCache,
    queries: Queries,
    depth: int,
    wanted: Limits,
    limits: Limits,
    rerank: Rerank | None,
) -> dict[int, list[Hit]]:
    """Return the hits of the queries for which this depth is enough. A reranker narrows `wanted` down to `limits`."""
    rankings, best = list(_rankings(corpus, queries, depth, wanted)), {}
    passages.load(number for ranking in rankings for number in ranking.numbers[: wanted.k])
    for at, ranking in enumerate(rankings):
        chosen = choose_hits(passages.ranked(ranking, wanted.k), wanted)
        if ranking.unseen == -math.inf or (
            len(chosen) == wanted.k and chosen[-1][0] > round(ranking.unseen, SCORE_DIGITS)
        ):
            best[at] = chosen
    weak = {at: weak_passages(corpus, queries, at, own, limits.passages) for at, own in best.items()}
    if rerank and best:
        again = reranked(rerank, [queries.texts[at] for at in best], list(best.values()), passages)
        best = {at: choose_hits(own, limits) for at, own in zip(best, again, strict=True)}
    return {at: passages.hits(own, weak[at]) for at, own in best.items()}


def _rankings(corpus: Corpus, queries: Queries, depth: int, limits: Limits) -> Iterator[Ranking]:
    """Rank each query's best `depth` passages from each side. The dense side searches all queries at once."""
    if queries.ranking is None:
        for found in _matches(corpus, queries, depth):
            numbers, scores = np.array([list(found.scores)], int), np.array([list(found.scores.values())])
            yield from Ranking.each_of(numbers, scores, None, [found.bound], limits)
    elif not queries.keywords:
        numbers, cosines, bounds = dense_candidates(corpus, queries.ranking, depth, limits)
        yield from Ranking.each_of(numbers, cosines, cosines, bounds.tolist(), limits)
    else:
        yield from _hybrid_rankings(corpus, queries, depth, limits)


def _hybrid_rankings(corpus: Corpus, queries: Queries, depth: int, limits: Limits) -> Iterator[Ranking]:
    assert queries.vectors is not None and queries.ranking is not None
    sides: list[Callable[[], Any]] = [
        partial(dense_candidates, corpus, queries.ranking, depth, limits),
        partial(_matches, corpus, queries, depth),
    ]
    closest, matches = side_by_side(sides)
    for query, keyword, vector, original, own, scores, bound in zip(
        queries.keywords, matches, queries.ranking, queries.vectors, *closest, strict=True
    ):
        dense = SideScores(dict(zip(own.tolist(), scores.tolist(), strict=True)), bound)
        pool = pool_candidates(corpus, query, vector, dense, keyword)
        fused, unseen = fuse(pool, limits.keyword_weight)
        is_plain = np.array_equal(vector, original)
        cosines = pool.cosines if is_plain else exact_cosines(pool.vectors(pool.numbers.tolist()), original)
        order = np.argsort(-fused)[None]
        yield from Ranking.each_of(pool.numbers[order], fused[order], cosines[order], [unseen], limits)


def _matches(corpus: Corpus, queries: Queries, depth: int) -> list[SideScores]:
    return [keyword_candidates(corpus, query, depth) for query in queries.keywords]
