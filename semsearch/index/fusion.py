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

    def __call__(self, score: float) -> float:
        return (score - self.floor) / self.span


@dataclass(frozen=True, slots=True)
class Fusion:
    """The hybrid scoring of one query."""

    dense: Scale
    keyword: Scale
    coverage: float
    """The share of the query's terms that the index knows. A few stray matches count for little."""
    language: str | None
    """The language in which the keywords partly matched. A match of the whole query is trusted as it is."""

    def score(self, cosine: float, bm25: float, language: str | None, named: float = 0) -> float:
        dense, keyword = self.dense(cosine), max(0, self.keyword(bm25))
        if dense < 0:
            dense /= 100  # Still in order, but no longer held against a keyword match.
        if language and self.language and language != self.language:
            # Its words had no chance to match, so a low BM25 score says nothing against this passage.
            keyword = max(keyword, dense)
        total = dense + _KEYWORD_WEIGHT * self.coverage * keyword + _NAMED_BONUS * named
        return total / (1 + _KEYWORD_WEIGHT)


def lifted(scores: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Move each score towards those of its nearest passages that did better. The best stays the best.

    Passages that resemble each other tend to answer the same queries, whichever words they use.
    """
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, -np.inf)
    neighbours = np.argsort(-likeness, axis=1, kind="stable")[:, :_NEIGHBOURS]
    return np.asarray(scores + _LIFT * np.maximum(scores[neighbours] - scores[:, None], 0).mean(axis=1))
