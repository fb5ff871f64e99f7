"""Find a query's candidates on the dense and the keyword side, and look up what fusion needs to know of them."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from semsearch.index.derived.bm25 import KeywordQuery
from semsearch.index.search.corpus import EQUAL_SCORES, RARE, Corpus
from semsearch.index.search.hits import Limits
from semsearch.text import codes
from semsearch.vectors import exact_cosines

HYBRID_DEPTH = 100
"""How many passages each side of a hybrid search contributes, at the least."""


@dataclass(frozen=True, slots=True)
class SideScores:
    """What one side found for a query."""

    scores: dict[int, float]
    """By passage number, best first."""
    bound: float
    """The highest score that a passage beyond these could have. It is -inf if there are no more."""


@dataclass(frozen=True, slots=True)
class Pool:
    """The passages that either side found for a query. Each array has an element for each passage."""

    dense: SideScores
    keyword: SideScores
    numbers: np.ndarray
    cosines: np.ndarray
    bm25: np.ndarray
    code_shares: np.ndarray
    """The share of the query's rare codes, such as part numbers, that each passage holds."""
    is_foreign: np.ndarray
    """Whether each is in another language than the best keyword match, and so had no chance to match by keyword."""
    coverage: float
    """The share of the query's terms that occur in the index at all."""
    vectors: Callable[[list[int]], np.ndarray]
    """Reads the vectors of some of the passages, by number."""


def dense_candidates(corpus: Corpus, vectors: np.ndarray, depth: int, limits: Limits) -> tuple[np.ndarray, ...]:
    """Return the numbers and cosines of each query's closest `depth` passages, and its bound, as in `SideScores`."""
    numbers, cosines = corpus.nearest(vectors, depth)
    bounds = cosines[:, -1].astype(float) if cosines.shape[1] == depth else np.full(len(vectors), -math.inf)
    if limits.min_similarity is not None:
        bounds[bounds < limits.min_similarity] = -math.inf
    return numbers, cosines, bounds


def keyword_candidates(corpus: Corpus, query: KeywordQuery, depth: int) -> SideScores:
    scores = corpus.best(query, depth)
    return SideScores(scores, min(scores.values()) if len(scores) == depth else -math.inf)


def pool_candidates(
    corpus: Corpus, query: KeywordQuery, vector: np.ndarray, dense: SideScores, keyword: SideScores
) -> Pool:
    """Join both sides' passages, and give each keyword match its cosine."""
    languages, bm25 = corpus.languages([*dense.scores, *keyword.scores]), keyword.scores
    matched = {number: score for number, score in bm25.items() if number in languages}  # tantivy may hold extra ones.
    language = next(filter(None, map(languages.get, matched)), None)
    is_foreign = np.array([bool(language and own and own != language) for own in languages.values()], dtype=bool)
    if is_foreign.any() and corpus.has_all_words(query):
        is_foreign[:] = False  # A passage that matches the whole query is trusted, whatever the others' language.
    best = list(islice(bm25.values(), HYBRID_DEPTH))
    if len(best) == HYBRID_DEPTH and best[0] - best[-1] <= EQUAL_SCORES:  # The tie may go on beyond the list.
        bm25 = bm25 | corpus.scores(query, list(dense.scores))
    unscored = [number for number in matched if number not in dense.scores]
    cosines = dict(zip(unscored, exact_cosines(corpus.vectors(unscored), vector).tolist(), strict=True))
    sides = dense.scores | cosines, bm25, _code_shares(corpus, query.text)
    arrays = (np.fromiter((side.get(n, 0) for n in languages), float) for side in sides)
    numbers, keyword = np.array(list(languages), dtype=np.int64), SideScores(matched, keyword.bound)
    return Pool(
        dense, keyword, numbers, next(arrays), next(arrays), next(arrays), is_foreign, query.coverage, corpus.vectors
    )


def _code_shares(corpus: Corpus, text: str) -> dict[int, float]:
    """Return the passages that hold rare codes of a query, such as part numbers, with their share of them."""
    holders = map(corpus.code_holders, set(codes(text)))
    rare = [numbers for numbers in holders if 0 < len(numbers) <= RARE]
    counts = Counter(number for numbers in rare for number in numbers)
    return {number: count / len(rare) for number, count in counts.items()}
