"""Measure retrieval through a real index."""

import numpy as np

from semsearch.evaluation.beir import Retrieval
from semsearch.evaluation.examples import text_key
from semsearch.evaluation.ranking import DEPTH, ranking_metrics
from semsearch.index.asking import Mode
from semsearch.index.index import Index


def retrieval_metrics(index: Index, data: Retrieval, mode: Mode) -> dict[str, float]:
    """Return the mean of each metric over the queries, for an index that holds the corpus."""
    scores, results = [], index.search_many(list(data.queries.values()), DEPTH + 1, mode=mode)
    for (id, query), hits in zip(data.queries.items(), results, strict=True):
        # As in BEIR, a query does not find itself. Many sets number both from 1, so the id alone does not show it.
        is_in_corpus = id not in data.grades[id] and (own := index.get(id)) and text_key(query) in text_key(own.text)
        scores.append(ranking_metrics([hit.id for hit in hits if not (is_in_corpus and hit.id == id)], data.grades[id]))
    return {metric: float(np.mean([score[metric] for score in scores])) for metric in scores[0]}
