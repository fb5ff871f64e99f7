"""What training with default settings gains, on test splits that training never saw."""

import json
import time
from pathlib import Path

import numpy as np

from benchmarks.common import Setup, print_header, print_row, run
from benchmarks.corpora import beir_index, judged_questions, ndcgs
from semsearch import evaluate, train

PERSIAN = ["tatoeba-manythings", "parsinlu-qqp-dev", "parsinlu-mizan-dev", "ntrex", "tico19"]


def trained(setup: Setup, name: str, *data: Path, **settings: float) -> Path:
    """Return the trained model, or if the gate rejected it, say so and return the attempt."""
    if not (path := setup.work / name).exists():
        started = time.perf_counter()
        result = train(*data, out=path, model=setup.model, **settings)
        print_row(f"{name}: the gate's {result.metric}", result.before, result.after)
        print_row(f"{name}: minutes", "", f"{(time.perf_counter() - started) / 60:.0f}")
        print_row(f"{name}: verdict", "", result.reason or "saved")
        path = result.path
    return path


def compare(name, metric, base, model, *data, **columns):
    scores = (np.mean([r.metrics[metric] for r in evaluate(*data, model=each, **columns)]) for each in (base, model))
    print_row(name, *map(float, scores))


def scifact(setup: Setup) -> None:
    questions, scores = judged_questions(setup.data / "scifact"), []
    for model in (setup.search_model, trained(setup, "scifact", setup.data / "scifact")):
        with beir_index(setup, "scifact", model) as index:
            scores.append([ndcgs(index, questions, mode).mean() for mode in ("dense", "hybrid")])
    for mode, both in zip(("dense", "hybrid"), zip(*scores, strict=True), strict=True):
        print_row(f"SciFact, {mode} nDCG@10", *both)


def batches(setup: Setup) -> None:
    """On a GPU: the CPU's batch and precision, and then the GPU's defaults, for three epochs each."""
    persian = [setup.data / "parallel-en-fa" / f"{name}.tsv" for name in PERSIAN]
    for name, sets, test, metric in (
        ("Tatoeba, English to Persian", persian, setup.data / "tatoeba" / "eng-pes.tsv", "accuracy"),
        ("Quora", [setup.data / "quora" / "train.csv"], setup.data / "quora" / "test.csv", "average_precision"),
    ):
        for options in ({"batch_size": 32, "precision": "fp32"}, {}):
            model = train(
                *sets, model=setup.search_model, out=setup.work / "batches", force=True, epochs=3, **options
            ).path
            settings = json.loads((model / "training.json").read_bytes())["settings"]
            compare(
                "{}, batch {batch_size} in {precision}".format(name, **settings),
                metric,
                setup.search_model,
                model,
                test,
            )


if __name__ == "__main__":
    print_header("", "before", "after")
    run(__doc__, scifact, optional=[batches])
