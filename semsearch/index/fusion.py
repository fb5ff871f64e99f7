"""Combine cosines and BM25 scores into one ranking."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

CANDIDATES = 100
"""Each side is scaled over this many of its best passages, however many hits are asked for."""
LEADERS = 30
"""How many of the best fused passages may lift each other."""
_NEIGHBOURS = 3
_LIFT = 0.5
_KEYWORD_WEIGHT = 1.2
_NAMED_BONUS = 1 + _KEYWORD_WEIGHT  # Enough to put a passage that the query names above all others.


@dataclass(frozen=True, slots=True)
class Scale:
    """Maps a side's best score to 1, and that of its last candidate to 0."""

    floor: float
    span: float

    @classmethod
    def of(cls, scores: Sequence[float], floor_if_few: float | None = None) -> "Scale":
        best = scores[:CANDIDATES] or [0.0]
        floor = best[-1] if floor_if_few is None or len(best) == CANDIDATES else floor_if_few
        return cls(floor, best[0] - floor) if best[0] - floor > 1e-6 else cls(0, abs(best[0]) or 1)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray((scores - self.floor) / self.span)


@dataclass(frozen=True, slots=True)
class Fusion:
    """The hybrid scoring of one query."""

    dense: Scale
    keyword: Scale
    coverage: float
    """The share of the query's terms that the index knows. A few stray matches count for little."""

    def scores(
        self, cosines: np.ndarray, bm25: np.ndarray, is_foreign: np.ndarray | bool = False, named: np.ndarray | int = 0
    ) -> np.ndarray:
        """A passage is foreign if the keywords partly matched in another language than its own."""
        dense, keyword = self.dense(cosines), np.maximum(0, self.keyword(bm25))
        dense = np.maximum(dense, dense / 100)  # Below zero: still in order, but not held against a keyword match.
        # A foreign passage's words had no chance to match, so a low BM25 score says nothing against it.
        keyword = np.where(is_foreign, np.maximum(keyword, dense), keyword)
        total = dense + _KEYWORD_WEIGHT * self.coverage * keyword + _NAMED_BONUS * named
        return np.asarray(total / (1 + _KEYWORD_WEIGHT))


def lifted(scores: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Move each score towards those of its nearest passages that did better. The best stays the best.

    Passages that resemble each other tend to answer the same queries, whichever words they use.
    """
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, -np.inf)
    neighbours = np.argsort(-likeness, axis=1, kind="stable")[:, :_NEIGHBOURS]
    return np.asarray(scores + _LIFT * np.maximum(scores[neighbours] - scores[:, None], 0).mean(axis=1))
