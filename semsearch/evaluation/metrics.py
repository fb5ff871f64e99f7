"""Measure an encoder on examples of any shape, and score ranked lists as trec_eval does."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from semsearch.choices import Role
from semsearch.encoding import BaseEncoder
from semsearch.sources import Examples

_BLOCK = 256
_TIE = 1e-6  # A tie counts against the model, or one that gave every text the same vector would be perfect.

Embed = Callable[[Sequence[str], Role], np.ndarray]

RANKING_DEPTH = 100
"""How many documents are ranked. Average precision is cut off here too."""
_Id = TypeVar("_Id")


@dataclass(frozen=True, slots=True)
class Measurement:
    metrics: dict[str, float]
    main: str
    """The metric by which training is judged."""
    rows: np.ndarray
    """What `score` needs to know of each example, so that examples can be resampled."""
    score: Callable[[np.ndarray], float]
    chance: float
    """The main metric under a model that guesses."""
    separation: Callable[[np.ndarray], float]
    """How far the cosines set right answers apart from wrong ones. It shows changes too small to alter a rank."""
    is_correlation: bool = False


def measure(encoder: BaseEncoder, data: Examples) -> Measurement:
    def embed(texts: Sequence[str], role: Role) -> np.ndarray:
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        return encoder.encode(list(places), role, exact=True)[[places[text] for text in texts]]

    if data.has_values:
        rows = np.column_stack([_pair_cosines(embed, data), [row.value for row in data.rows]])
        return _scored(rows) if data.shape == "scored pairs" else _labelled(rows)
    if data.shape == "retrieval":
        return _retrieval(embed, data)
    has_enough_negatives = 2 * sum(bool(row.negatives) for row in data.rows) >= len(data.rows)
    return _triplets(embed, data) if has_enough_negatives else _pairs(embed, data)


def _pair_cosines(embed: Embed, data: Examples) -> np.ndarray:
    anchors = embed([row.anchor for row in data.rows], data.roles[0])
    return np.asarray(np.sum(anchors * embed([row.partner for row in data.rows], data.roles[1]), axis=1))


def _scored(rows: np.ndarray) -> Measurement:
    from scipy.stats import rankdata

    def spearman(rows: np.ndarray) -> float:
        return _pearson(rankdata(rows, axis=0))

    metrics = {"spearman": spearman(rows), "pearson": _pearson(rows)}
    return Measurement(metrics, "spearman", rows, spearman, 0, _pearson, True)


def _labelled(rows: np.ndarray) -> Measurement:
    from sklearn.metrics import average_precision_score, precision_recall_curve

    def average_precision(rows: np.ndarray) -> float:
        return float(average_precision_score(rows[:, 1], rows[:, 0])) if rows[:, 1].any() else 0.0

    precision, recall, thresholds = precision_recall_curve(rows[:, 1], rows[:, 0])
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    metrics = {"average_precision": average_precision(rows), "f1": float(f1.max())}
    metrics["threshold"] = float(thresholds[f1.argmax()])
    return Measurement(metrics, "average_precision", rows, average_precision, float(rows[:, 1].mean()), _pearson, True)


def _triplets(embed: Embed, data: Examples) -> Measurement:
    """Measure accuracy. A row is right if its positive is closer than every one of its negatives."""
    rows = [row for row in data.rows if row.negatives]
    anchors = embed([row.anchor for row in rows], data.roles[0])
    others = embed([text for row in rows for text in row.texts[1:]], data.roles[1])
    sizes = np.array([len(row.texts) - 1 for row in rows])
    cosines = np.split(np.sum(anchors.repeat(sizes, axis=0) * others, axis=1), sizes.cumsum()[:-1])
    margins = np.array([row[0] - row[1:].max() for row in cosines])
    return _averaged({}, "accuracy", margins > _TIE, margins, float(np.mean(1 / sizes)))


def _pairs(embed: Embed, data: Examples) -> Measurement:
    """Measure how well each anchor finds its own partner among all the partners."""
    candidates = data.candidates()
    found, margins = [], []
    for cosines, grades in _searches(embed, data, candidates):
        best = cosines[list(grades)].max()
        found.append(1 + np.sum(np.delete(cosines, list(grades)) >= best - _TIE))
        margins.append(_margin(cosines, grades))
    ranks = np.array(found)
    reciprocal = np.where(ranks <= 10, 1 / ranks, 0)
    chance = sum(1 / rank for rank in range(1, min(10, len(candidates)) + 1)) / len(candidates)
    return _averaged({"accuracy": float(np.mean(ranks == 1))}, "mrr@10", reciprocal, margins, chance)


def _retrieval(embed: Embed, data: Examples) -> Measurement:
    scores, margins = [], []
    for cosines, grades in _searches(embed, data, data.corpus):
        cosines[list(grades)] -= _TIE
        scores.append(ranking_metrics(np.argsort(-cosines)[:RANKING_DEPTH].tolist(), grades)["ndcg@10"])
        margins.append(_margin(cosines, grades))
    return _averaged({}, "ndcg@10", scores, margins, _chance_ndcg(len(data.corpus)))


def measure_rankings(
    rankings: Sequence[Sequence[str]], grades: Sequence[Mapping[str, float]], documents: int
) -> Measurement:
    """Measure the results of a search among so many documents. Average precision serves as their separation."""
    found = list(map(ranking_metrics, rankings, grades))
    scores, precisions = ([each[name] for each in found] for name in ("ndcg@10", "map"))
    return _averaged({}, "ndcg@10", scores, precisions, _chance_ndcg(documents))


def _chance_ndcg(documents: int) -> float:
    return _discounted([1] * min(10, documents)) / documents


def _searches(embed: Embed, data: Examples, candidates: list[str]) -> Iterator[tuple[np.ndarray, dict[int, float]]]:
    """Yield each anchor's cosines with the candidates, and the places and grades of its own partners."""
    places = {text: place for place, text in enumerate(candidates)}
    grades: dict[str, dict[int, float]] = defaultdict(dict)
    for row in data.rows:
        grades[row.anchor][places[row.partner]] = row.value
    anchors = list(grades)
    queries, documents = embed(anchors, data.roles[0]), embed(candidates, data.roles[1])
    for start in range(0, len(anchors), _BLOCK):
        block = slice(start, start + _BLOCK)
        for anchor, cosines in zip(anchors[block], queries[block] @ documents.T, strict=True):
            if anchor in places and places[anchor] not in grades[anchor]:  # Finding itself is no mistake.
                cosines[places[anchor]] = -np.inf
            yield cosines, grades[anchor]


def _margin(cosines: np.ndarray, grades: dict[int, float]) -> float:
    return float(cosines[list(grades)].max() - np.delete(cosines, list(grades)).max(initial=-1))


def _averaged(others: dict[str, float], main: str, scores: ArrayLike, margins: ArrayLike, chance: float) -> Measurement:
    """Build a measurement from each example's score, and the margin by which its right answer leads."""

    def mean(rows: np.ndarray) -> float:
        return float(rows[:, 0].mean())

    def separation(rows: np.ndarray) -> float:
        return float(rows[:, 1].mean() / (rows[:, 1].std() + _TIE))

    rows = np.column_stack([scores, margins]).astype(float)
    return Measurement(others | {main: mean(rows)}, main, rows, mean, chance, separation)


def _pearson(rows: np.ndarray) -> float:
    return float(np.corrcoef(rows.T)[0, 1]) if np.ptp(rows, axis=0).all() else 0.0


def ranking_metrics(ranked: Sequence[_Id], grades: Mapping[_Id, float]) -> dict[str, float]:
    """Score one ranked list. `grades` holds the relevant documents, of which there is at least one."""
    ranks = [rank for rank, id in enumerate(ranked[:RANKING_DEPTH], 1) if id in grades]
    ideal = sorted(grades.values(), reverse=True)
    return {
        "ndcg@10": _discounted(grades.get(id, 0) for id in ranked[:10]) / _discounted(ideal[:10]),
        "recall@100": len(ranks) / len(grades),
        "mrr@10": 1 / ranks[0] if ranks and ranks[0] <= 10 else 0,
        "map": sum(found / rank for found, rank in enumerate(ranks, 1)) / len(grades),
    }


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def mean_score(measurements: Sequence[Measurement]) -> float:
    return float(np.mean([each.metrics[each.main] for each in measurements]))
