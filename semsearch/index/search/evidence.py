"""Judge whether anything suggests that a hit is about its query. docs/architecture.md has the reasons."""

import math
from collections.abc import Sequence

import numpy as np

from semsearch.index.search.corpus import Corpus, Queries
from semsearch.index.search.hits import ScoredPassage

_CHANCE_DISTANCE, _NEARER_BY_SIZE = 0.84, 0.03  # As shares of the model's spread.
_MOST_PASSAGES = 10_000
_MOST_WORDS, _SOME_WORDS = 0.8, 0.3  # Shares of a full keyword match.


def weak_passages(corpus: Corpus, queries: Queries, at: int, found: Sequence[ScoredPassage], total: int) -> set[int]:
    """Return the numbers of those of a query's passages that neither their cosine nor their words speak for.

    A cosine can be judged only if the model is known. Without one, no hit that has a cosine is weak.
    """
    vector, model = None if queries.vectors is None else queries.vectors[at], queries.model
    if not found or (vector is not None and model is None):
        return set()
    numbers = [passage.number for *_, passage in found]
    if vector is not None and model:
        cosines = np.array([cosine for _, cosine, _ in found])
        if (shortness := float(vector @ model.shortness)) > model.usual_shortness:
            own = corpus.vectors(numbers) @ model.shortness
            cosines -= shortness * np.maximum(0, own - model.usual_shortness)
        least = _chance_cosine(model.spread, max(total, len(found)))
        numbers = [number for number, cosine in zip(numbers, cosines, strict=True) if cosine < least]
    if not (numbers and queries.keywords):
        return set(numbers)
    if vector is None:  # The scores are BM25 already.
        scores, enough = {passage.number: score for score, _, passage in found}, _SOME_WORDS
    else:
        scores, enough = corpus.scores(queries.keywords[at], numbers), _MOST_WORDS
    least = enough * queries.keywords[at].full_score
    return {number for number in numbers if scores.get(number, 0) < least or not scores.get(number)}


def _chance_cosine(spread: float, passages: int) -> float:
    """Return the cosine that the closest passage reaches for most queries on other subjects."""
    return 1 - spread * (_CHANCE_DISTANCE - _NEARER_BY_SIZE * math.log(min(passages, _MOST_PASSAGES)))
