"""Measure models on labelled data."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from semsearch.choices import SEARCH_MODEL, Device, Mode, Precision
from semsearch.encoding import Encoder
from semsearch.evaluation.metrics import RANKING_DEPTH, measure, ranking_metrics
from semsearch.files import PathLike
from semsearch.index import Index, marked_model
from semsearch.sources import ColumnHints, Data, Retrieval, default_model, open_data, text_key


@dataclass(frozen=True, slots=True)
class Evaluation:
    data: str
    model: str
    metrics: dict[str, float]


def evaluate(
    *data: Data,
    model: PathLike | Sequence[PathLike] = (),
    split: str = "test",
    mode: Mode = "hybrid",
    device: Device = "auto",
    precision: Precision = "auto",
    trust_remote_code: bool = False,
    **columns: Any,
) -> list[Evaluation]:
    """Return one result for each data set and model. A BEIR corpus goes through a temporary index.

    `columns` are `anchor`, `positive`, `negative`, `score`, `label` and `positive_label`.
    """
    sets = [(each.name, each.read(split)) for each in open_data(data, ColumnHints(**columns))]
    models = [os.fspath(name) for name in ([model] if isinstance(model, str | os.PathLike) else model)]
    loading: dict[str, Any] = {"device": device, "precision": precision, "trust_remote_code": trust_remote_code}
    encoder = lru_cache(maxsize=2)(partial(Encoder, **loading))
    results = []
    for name, examples in sets:
        usual = SEARCH_MODEL if isinstance(examples, Retrieval) else default_model([examples])
        for each in models or [usual]:
            marked = None if models else marked_model([name])
            if isinstance(examples, Retrieval):
                with tempfile.TemporaryDirectory() as folder, Index.create(folder, each, **loading) as index:
                    index.sync(examples.corpus)
                    metrics = retrieval_metrics(index, examples, mode)
            else:
                metrics = measure(encoder(marked or each), examples).metrics
            results.append(Evaluation(name, marked.name if marked else each, metrics))
    return results


def retrieval_metrics(index: Index, data: Retrieval, mode: Mode) -> dict[str, float]:
    """Return the mean of each metric over the queries, for an index that holds the corpus."""
    scores, results = [], index.search_many(list(data.queries.values()), RANKING_DEPTH + 1, mode=mode)
    for (id, query), hits in zip(data.queries.items(), results, strict=True):
        # As in BEIR, a query does not find itself. Many sets number both from 1, so the id alone does not show it.
        is_in_corpus = id not in data.grades[id] and (own := index.get(id)) and text_key(query) in text_key(own.text)
        scores.append(ranking_metrics([hit.id for hit in hits if not (is_in_corpus and hit.id == id)], data.grades[id]))
    return {metric: float(np.mean([score[metric] for score in scores])) for metric in scores[0]}
