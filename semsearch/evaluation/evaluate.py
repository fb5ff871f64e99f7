"""Measure models on labelled data."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.choices import SEARCH_MODEL, Device, Mode, Precision
from semsearch.encoding import Encoder
from semsearch.errors import SemsearchError
from semsearch.evaluation.metrics import RANKING_DEPTH, measure, ranking_metrics
from semsearch.files import PathLike
from semsearch.index import Index, Searchable, marked_model
from semsearch.sources import (
    ColumnHints,
    Data,
    Retrieval,
    answers_by_question,
    default_model,
    flatten_paths,
    is_beir,
    open_data,
    read_questions,
    text_key,
)


@dataclass(frozen=True, slots=True)
class Evaluation:
    data: str
    model: str
    metrics: dict[str, float]


def evaluate(
    *data: Data,
    model: PathLike | Sequence[PathLike] = (),
    index: Searchable | PathLike | None = None,
    split: str = "test",
    mode: Mode = "hybrid",
    rerank: bool | str = False,
    device: Device = "auto",
    precision: Precision = "auto",
    trust_remote_code: bool = False,
    **columns: Any,
) -> list[Evaluation]:
    """Return one result for each data set and model. A BEIR corpus goes through a temporary index.

    With an `index`, that is searched instead, and other models are tried on a copy of its text. The data is then a BEIR
    folder, a table of `question` and `id`, or a marks file.

    `columns` are `anchor`, `positive`, `negative`, `score`, `label` and `positive_label`.
    """
    models = [os.fspath(name) for name in ([model] if isinstance(model, str | os.PathLike) else model)]
    loading: dict[str, Any] = {"device": device, "precision": precision, "trust_remote_code": trust_remote_code}
    if index is not None:
        if any(columns.values()):
            raise SemsearchError("With --index, a table's columns must be named question and id. Leave out the others.")
        with nullcontext(index) if isinstance(index, Searchable) else Index.open(index, **loading) as own:
            return _evaluate_index(own, flatten_paths(data), models, split, mode, rerank)
    sets = [(each.name, each.read(split)) for each in open_data(data, ColumnHints(**columns))]
    if rerank and not all(isinstance(examples, Retrieval) for _, examples in sets):
        raise SemsearchError("--rerank is measured on a search. Give a BEIR folder, or an --index.")
    encoder = lru_cache(maxsize=2)(partial(Encoder, **loading))
    results = []
    for name, examples in sets:
        usual = SEARCH_MODEL if isinstance(examples, Retrieval) else default_model([examples])
        for each in models or [usual]:
            marked = None if models else marked_model([name])
            if isinstance(examples, Retrieval):
                with tempfile.TemporaryDirectory() as folder, Index.create(folder, each, **loading) as own:
                    own.sync(examples.corpus)
                    metrics = retrieval_metrics(own, examples, mode, rerank)
            else:
                metrics = measure(encoder(marked or each), examples).metrics
            results.append(Evaluation(name, marked.name if marked else each, metrics))
    return results


def _evaluate_index(
    index: Searchable, data: list[Data], models: list[str], split: str, mode: Mode, rerank: bool | str
) -> list[Evaluation]:
    if models and not isinstance(index, Index):
        raise SemsearchError("Another --model can be tried on one index at a time, without --scheduler.")
    sets, results = [_judged(index, each, split) for each in data], list[Evaluation]()
    for model in [None, *dict.fromkeys(models)]:
        with index.trial(model) if model and isinstance(index, Index) else nullcontext(index) as tried:
            if not model or tried is not index:
                name = model or index.info().model or "none"
                results += (Evaluation(own.name, name, retrieval_metrics(tried, own, mode, rerank)) for own in sets)
    return results


def _judged(index: Searchable, data: Data, split: str) -> Retrieval:
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else "data"
    if isinstance(data, str | os.PathLike) and is_beir(Path(data).expanduser()):
        found = open_data([data], ColumnHints())[0].read(split)
        assert isinstance(found, Retrieval)
        ids = [id for grades in found.grades.values() for id in grades]
        if not any(map(index.get, ids)):
            raise SemsearchError(f"The index has none of the documents that {name} names, such as {ids[0]!r}.")
        return replace(found, name=name)
    grades = answers_by_question(read_questions(data, index.get))
    return Retrieval(name, Path(index.paths[0]), {text: text for text in grades}, grades)


def retrieval_metrics(index: Searchable, data: Retrieval, mode: Mode, rerank: bool | str = False) -> dict[str, float]:
    """Return the mean of each metric over the queries, for an index that holds the corpus."""
    scores, results = [], index.search_many(list(data.queries.values()), RANKING_DEPTH + 1, mode=mode, rerank=rerank)
    for (id, query), hits in zip(data.queries.items(), results, strict=True):
        # As in BEIR, a query does not find itself. Many sets number both from 1, so the id alone does not show it.
        is_in_corpus = id not in data.grades[id] and (own := index.get(id)) and text_key(query) in text_key(own.text)
        ranking = [own for own in dict.fromkeys(hit.id for hit in hits) if not (is_in_corpus and own == id)]
        scores.append(ranking_metrics(ranking, data.grades[id]))
    return {metric: float(np.mean([score[metric] for score in scores])) for metric in scores[0]}
