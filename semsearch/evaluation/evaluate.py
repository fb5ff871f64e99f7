"""Measure models on labelled data."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from semsearch.encoding import SEARCH_MODEL
from semsearch.encoding.devices import Device, Precision
from semsearch.evaluation.beir import read_beir
from semsearch.evaluation.retrieval import retrieval_metrics
from semsearch.index.index import Index
from semsearch.index.search import Mode


@dataclass(frozen=True, slots=True)
class Evaluation:
    data: str
    model: str
    metrics: dict[str, float]


def evaluate(
    *data: str | os.PathLike[str],
    models: Sequence[str] = (),
    split: str = "test",
    mode: Mode = "hybrid",
    device: Device = "auto",
    precision: Precision = "auto",
    trust_remote_code: bool = False,
) -> list[Evaluation]:
    """Return one result for each BEIR folder and model. Each corpus goes through a temporary index."""
    sets = [(os.fspath(folder), read_beir(Path(folder), split)) for folder in data]
    results = []
    for name, retrieval in sets:
        for model in models or [SEARCH_MODEL]:
            with (
                tempfile.TemporaryDirectory() as folder,
                Index.create(
                    folder, model, device=device, precision=precision, trust_remote_code=trust_remote_code
                ) as index,
            ):
                index.sync(retrieval.corpus)
                results.append(Evaluation(name, model, retrieval_metrics(index, retrieval, mode)))
    return results
