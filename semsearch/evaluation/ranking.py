"""Metrics of one ranked list, as trec_eval defines them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

DEPTH = 100
"""How many documents are ranked. Average precision is cut off here too."""
_Id = TypeVar("_Id")


def ranking_metrics(ranked: Sequence[_Id], grades: Mapping[_Id, float]) -> dict[str, float]:
    """`grades` holds the relevant documents, of which there is at least one."""
    ranks = [rank for rank, id in enumerate(ranked[:DEPTH], 1) if id in grades]
    ideal = sorted(grades.values(), reverse=True)
    return {
        "ndcg@10": _discounted(grades.get(id, 0) for id in ranked[:10]) / _discounted(ideal[:10]),
        "recall@100": len(ranks) / len(grades),
        "mrr@10": 1 / ranks[0] if ranks and ranks[0] <= 10 else 0,
        "map": sum(found / rank for found, rank in enumerate(ranks, 1)) / len(grades),
    }


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
