"""Measure retrieval through a real index."""

import numpy as np

from semsearch.evaluation.beir import Retrieval
from semsearch.evaluation.ranking import DEPTH, ranking_metrics
from semsearch.index.asking import Mode
from semsearch.index.index import Index


def retrieval_metrics(index: Index, data: Retrieval, mode: Mode) -> dict[str, float]:
    """Return the mean of each metric over the queries, for an index that holds the corpus."""
    results = index.search_many(list(data.queries.values()), DEPTH, mode=mode)
    rankings = (list(dict.fromkeys(hit.id for hit in hits)) for hits in results)
    scores = [ranking_metrics(ranked, data.grades[id]) for id, ranked in zip(data.queries, rankings, strict=True)]
    return {metric: float(np.mean([score[metric] for score in scores])) for metric in scores[0]}
