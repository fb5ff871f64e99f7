"""Fuse cosines and BM25 scores into one score. docs/architecture.md has what each rule gains."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from semsearch.encoding import Background
from semsearch.index.search.candidates import HYBRID_DEPTH, Pool, SideScores
from semsearch.index.search.corpus import EQUAL_SCORES
from semsearch.index.search.hits import SCORE_DIGITS
from semsearch.text import query_words
from semsearch.vectors import unit_rows

_LEADERS, _NEIGHBOURS, _LIFT = 30, 3, 0.5


def fuse(pool: Pool, keyword_weight: float) -> tuple[np.ndarray, float]:
    """Return the score of each passage in the pool, and the highest that a passage outside it could have."""
    dense_scale = _scaling(pool.dense)
    keyword_scale = _scaling(pool.keyword, floor_if_few=0 if pool.keyword.bound == -math.inf else None)

    def combined(cosines: Any, bm25: Any, is_foreign: Any = False, code_shares: Any = 0) -> np.ndarray:
        dense, keyword = dense_scale(cosines), np.maximum(0, keyword_scale(bm25))
        dense = np.maximum(dense, dense / 100)  # Below zero they keep their order, but cannot outweigh a keyword match.
        keyword = np.where(is_foreign, np.maximum(keyword, dense), keyword)  # Its dense score stands in.
        total = (dense + keyword_weight * pool.coverage * keyword) / (1 + keyword_weight)
        return np.asarray(total + code_shares)  # This puts a passage that holds the query's codes above all others.

    scores = combined(pool.cosines, pool.bm25, pool.is_foreign, pool.code_shares).round(SCORE_DIGITS)
    if len(scores) >= HYBRID_DEPTH:  # Among fewer, a passage's nearest neighbours need not resemble it.
        leaders = np.sort(np.argsort(-scores, kind="stable")[:_LEADERS])
        scores[leaders] = _lifted(scores[leaders], pool.vectors(pool.numbers[leaders].tolist()))
    if pool.dense.bound == -math.inf:
        return scores, -math.inf
    return scores, float(combined(pool.dense.bound, max(0, pool.keyword.bound)))


def without_shortness(texts: Sequence[str], vectors: np.ndarray, model: Background) -> np.ndarray:
    """Return the vectors to rank by. That of a word or two would otherwise be closest to any passage of one word."""
    # Some scripts have no spaces.
    short = [at for at, text in enumerate(texts) if len(text.split(maxsplit=2)) <= 2 and len(query_words(text)) <= 3]
    vectors = vectors.copy()
    for at in short:
        vectors[at] = unit_rows((vectors[at] - (vectors[at] @ model.shortness) * model.shortness)[None])
    return vectors


def _scaling(side: SideScores, floor_if_few: float | None = None) -> Callable[[Any], Any]:
    """Return the min-max scaling that maps a side's best score to 1, and its hundredth, or else its last, to 0."""
    best = list(islice(side.scores.values(), HYBRID_DEPTH)) or [0.0]
    floor = best[-1] if floor_if_few is None or len(best) == HYBRID_DEPTH else floor_if_few
    floor, span = (floor, best[0] - floor) if best[0] - floor > EQUAL_SCORES else (0, abs(best[0]) or 1)
    return lambda scores: (scores - floor) / span


def _lifted(scores: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Move each score towards those of the passage's nearest neighbours that did better. The best stays the best.

    Passages that resemble each other tend to answer the same queries, whichever words they use.
    """
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, -np.inf)
    neighbours = np.argsort(-likeness, axis=1, kind="stable")[:, :_NEIGHBOURS]
    return np.asarray(scores + _LIFT * np.maximum(scores[neighbours] - scores[:, None], 0).mean(axis=1))
