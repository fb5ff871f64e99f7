"""Measure models on labelled data."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from semsearch.encoding import SEARCH_MODEL
from semsearch.encoding.devices import Device, Precision
from semsearch.encoding.encoder import Encoder
from semsearch.evaluation.beir import Retrieval
from semsearch.evaluation.columns import Hints
from semsearch.evaluation.examples import default_model
from semsearch.evaluation.measures import measure
from semsearch.evaluation.retrieval import retrieval_metrics
from semsearch.evaluation.splits import open_data
from semsearch.index.asking import Mode
from semsearch.index.index import Index
from semsearch.index.marks import marked_model
from semsearch.sources.tables import Data


@dataclass(frozen=True, slots=True)
class Evaluation:
    data: str
    model: str
    metrics: dict[str, float]


def evaluate(
    *data: Data,
    model: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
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
    sets = [(each.name, each.read(split)) for each in open_data(data, Hints(**columns))]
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
