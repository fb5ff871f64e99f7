"""What training with default settings gains, on test splits that training never saw."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import parser, print_header, print_row
from semsearch import Index, evaluate, train
from semsearch.encoding import SEARCH_MODEL, SENTENCE_MODEL
from semsearch.evaluation.beir import read_beir
from semsearch.evaluation.retrieval import retrieval_metrics

STS_LANGUAGES = ["de", "es", "fr", "it", "nl", "pl", "pt", "ru", "zh"]
PERSIAN = ["tatoeba-manythings", "parsinlu-qqp-dev", "parsinlu-mizan-dev", "ntrex", "tico19"]


def trained(work: Path, name: str, *data: Path) -> Path:
    if not (work / name).exists():
        started = time.perf_counter()
        result = train(*data, out=work / name)
        print_row(f"{name}: the gate's {result.metric}", result.before, result.after)
        print_row(f"{name}: minutes", "", f"{(time.perf_counter() - started) / 60:.0f}")
        assert result.saved, result.reason
    return work / name


def compare(name, metric, base, model, *data, **columns):
    scores = (np.mean([r.metrics[metric] for r in evaluate(*data, model=each, **columns)]) for each in (base, model))
    print_row(name, *map(float, scores))


def scifact(data: Path, work: Path) -> None:
    test, scores = read_beir(data / "scifact", "test"), []
    for name, model in (("auto", SEARCH_MODEL), ("trained", trained(work, "scifact", data / "scifact"))):
        with Index.create(work / f"scifact-{name}", model, exist_ok=True) as index:
            index.sync(test.corpus)
            scores.append([retrieval_metrics(index, test, mode)["ndcg@10"] for mode in ("dense", "hybrid")])
    for mode, both in zip(("dense", "hybrid"), zip(*scores, strict=True), strict=True):
        print_row(f"SciFact, {mode} nDCG@10", *both)


def sts(data: Path, work: Path) -> None:
    folders = [data / "stsb" / language for language in STS_LANGUAGES]
    compare(
        "STS in nine languages, mean Spearman", "spearman", SENTENCE_MODEL, trained(work, "sts", *folders), *folders
    )


def persian(data: Path, work: Path) -> None:
    model = trained(work, "persian", *(data / "parallel-en-fa" / f"{name}.tsv" for name in PERSIAN))
    test = data / "tatoeba" / "eng-pes.tsv"
    compare(
        "Tatoeba, Persian to English, accuracy", "accuracy", SEARCH_MODEL, model, test, anchor="pes", positive="eng"
    )
    compare("Tatoeba, English to Persian, accuracy", "accuracy", SEARCH_MODEL, model, test)


def triplets(data: Path, work: Path) -> None:
    folder = data / "triplets"
    model = trained(work, "triplets", folder / "paws", folder / "snli-cad")
    for name in ("paws/test", "snli-cad/test", "semantoneg/test-negation", "semantoneg/test-antonym"):
        compare(f"{name}, accuracy", "accuracy", SEARCH_MODEL, model, folder / f"{name}.csv")
    compare("English STS, Spearman", "spearman", SEARCH_MODEL, model, data / "stsb" / "en")


def batches(data: Path, work: Path) -> None:
    """On a GPU: the CPU's batch and precision, and then the GPU's defaults, for three epochs each."""
    persian = [data / "parallel-en-fa" / f"{name}.tsv" for name in PERSIAN]
    for name, sets, test, metric in (
        ("Tatoeba, English to Persian", persian, data / "tatoeba" / "eng-pes.tsv", "accuracy"),
        ("Quora", [data / "quora" / "train.csv"], data / "quora" / "test.csv", "average_precision"),
    ):
        for options in ({"batch_size": 32, "precision": "fp32"}, {}):
            model = train(*sets, model=SEARCH_MODEL, out=work / "batches", force=True, epochs=3, **options).path
            settings = json.loads((model / "training.json").read_bytes())["settings"]
            compare("{}, batch {batch_size} in {precision}".format(name, **settings), metric, SEARCH_MODEL, model, test)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scifact, sts, persian, triplets)}
    options = parser(__doc__)
    options.add_argument("--only", choices=[*parts, "batches"])
    options.add_argument("--work", type=Path, help="keep the models and indexes in this folder, for the next run")
    arguments = options.parse_args()
    print_header("", "before", "after")
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.only] if arguments.only else parts:
            (parts | {"batches": batches})[name](arguments.data, arguments.work or Path(scratch))
