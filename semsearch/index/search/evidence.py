"""Judge whether anything suggests that a hit is about its query. docs/architecture.md has the reasons."""

import math
from collections.abc import Sequence

import numpy as np

from semsearch.encoding import Background
from semsearch.index.search.hits import ScoredPassage
from semsearch.index.search.snapshots import Snapshot

_CHANCE_DISTANCE, _NEARER_BY_SIZE = 0.84, 0.03  # As shares of the model's spread.
_MOST_PASSAGES = 10_000
_MOST_WORDS, _SOME_WORDS = 0.8, 0.3  # Shares of a full keyword match.


def weak_passages(
    snapshot: Snapshot, text: str, vector: np.ndarray | None, found: Sequence[ScoredPassage], model: Background | None
) -> set[int]:
    """Return the numbers of the passages that neither their cosine nor their words speak for.

    A cosine can be judged only if the model is known. Without one, no hit that has a cosine is weak.
    """
    numbers = [passage.number for *_, passage in found]
    if vector is not None and snapshot.vectors:
        if model is None:
            return set()
        cosines = np.array([cosine for _, cosine, _ in found])
        if (shortness := float(vector @ model.shortness)) > model.usual_shortness:
            own = snapshot.vectors.vectors(numbers) @ model.shortness
            cosines -= shortness * np.maximum(0, own - model.usual_shortness)
        least = _chance_cosine(model.spread, snapshot.state.passages)
        numbers = [number for number, cosine in zip(numbers, cosines, strict=True) if cosine < least]
    if not (numbers and snapshot.keywords):
        return set(numbers)
    shares, enough = snapshot.keywords.match_shares(text, numbers), _SOME_WORDS if vector is None else _MOST_WORDS
    return {number for number in numbers if shares.get(number, 0) < enough}


def _chance_cosine(spread: float, passages: int) -> float:
    """Return the cosine that the closest passage reaches for most queries on other subjects."""
    return 1 - spread * (_CHANCE_DISTANCE - _NEARER_BY_SIZE * math.log(min(passages, _MOST_PASSAGES)))
