"""What each recipe in examples/recipes gains on test data, and what the default models gain on the same tasks."""

import json
import time
import tomllib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.common import Setup, print_header, print_row, read_rows, run
from benchmarks.training import PERSIAN
from examples.contrast import contrasts
from examples.mine_triplets import triplets
from semsearch import evaluate, train

RECIPES = Path(__file__).parent.parent / "examples" / "recipes"
LANGUAGES = ["de", "es", "fr", "it", "nl", "pl", "pt", "ru", "zh"]


def trained(setup: Setup, name: str, *data: Path, **options) -> tuple[str, Path]:
    """Train by the recipe of this name, or if there is none, by the defaults. Return the base and the model."""
    recipe = path if (path := RECIPES / f"{name}.toml").exists() else None
    base = setup.model or options.pop("model", None) or tomllib.loads(path.read_text())["model"]
    if not (out := setup.work / name).exists():
        started = time.perf_counter()
        result = train(*data, config=recipe, **options | {"model": base, "out": out})
        minutes = (time.perf_counter() - started) / 60
        print_row(f"{name}: the gate, {minutes:.0f} minutes, {result.reason or 'saved'}", result.before, result.after)
        out = result.path
    return base, out


def compare(name: str, metric: str, models: Iterable, *data, **columns) -> None:
    scores = (np.mean([own.metrics[metric] for own in evaluate(*data, model=model, **columns)]) for model in models)
    print_row(name, *map(float, scores))


def saved(path: Path, rows: Iterable[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def tatoeba(setup: Setup, name: str, models: tuple, code: str) -> None:
    test = setup.data / "tatoeba" / f"eng-{code}.tsv"
    compare(f"{name}: Tatoeba, {code} to English", "accuracy", models, test, anchor=code, positive="eng")
    compare(f"{name}: Tatoeba, English to {code}", "accuracy", models, test)


def dev_splits(setup: Setup) -> list[Path]:
    """Judging by all nine languages would take as long as training does."""
    return [setup.data / "stsb" / "de" / "dev.csv"]


def similarity(setup: Setup) -> None:
    folders = [setup.data / "stsb" / language for language in LANGUAGES]
    models = trained(setup, "multilingual-similarity", *folders, eval=dev_splits(setup), epochs=setup.extra.epochs)
    compare("distiluse: STS in nine languages, Spearman", "spearman", models, *folders)


def default_similarity(setup: Setup) -> None:
    folders = [setup.data / "stsb" / language for language in LANGUAGES]
    models = trained(setup, "sts", *folders, model=setup.sentence_model, eval=dev_splits(setup))
    compare("default: STS in nine languages, Spearman", "spearman", models, *folders)


def quora(setup: Setup, name: str, **options) -> None:
    folder = setup.data / "quora"
    mined, test = (list(triplets(read_rows(folder / f"{own}.csv"))) for own in ("train", "test"))
    models = trained(setup, name, mined, **options)
    compare(f"{name}: mined test triplets, accuracy", "accuracy", models, test)
    compare(f"{name}: labelled held-out triplets, accuracy", "accuracy", models, folder / "triplets-heldout.csv")


def duplicates(setup: Setup) -> None:
    quora(setup, "duplicate-questions", max_rows=setup.size(1600))


def default_duplicates(setup: Setup) -> None:
    quora(setup, "duplicates", model="google-bert/bert-base-uncased")


def persian(setup: Setup) -> None:
    tables = [setup.data / "parallel-en-fa" / f"{name}.tsv" for name in PERSIAN]
    literature = read_rows(tables[2])
    test, rest = literature[: len(literature) // 3], literature[len(literature) // 3 :]  # LaBSE finds the others easy.
    models = trained(setup, "english-persian", rest, tables[0], max_rows=setup.size(1100))
    compare("LaBSE: held-out pairs, accuracy", "accuracy", models, test)
    tatoeba(setup, "LaBSE", models, "pes")


def default_persian(setup: Setup) -> None:
    tables = [setup.data / "parallel-en-fa" / f"{name}.tsv" for name in PERSIAN]
    tatoeba(setup, "default", trained(setup, "persian", *tables, model=setup.search_model), "pes")


def cantonese(setup: Setup) -> None:
    table = setup.data / "parallel-en-yue" / "ntrex.tsv"
    tatoeba(setup, "default", trained(setup, "cantonese", table, model=setup.search_model), "yue")


def negation(setup: Setup) -> None:
    folder, sts = setup.data / "triplets", setup.data / "stsb" / "en"
    sentences = [row["eng"] for row in read_rows(setup.data / "parallel-en-fa" / "tatoeba-manythings.tsv")]
    sentences += (row["sentence1"] for path in (sts, setup.data / "quora") for row in read_rows(path / "train.csv"))
    made = saved(setup.work / "contrast.jsonl", contrasts(sentences))
    quicker = {"batch_size": 32, "epochs": 1, "lr": 1e-4, "embedding_lr": 1e-3, "dropout": False}
    models = trained(setup, "word-order-and-negation", folder / "paws", folder / "snli-cad", made, sts, **quicker)
    for name in ("paws/test", "snli-cad/test", "semantoneg/test-negation", "semantoneg/test-antonym"):
        compare(f"{name}, accuracy", "accuracy", models, folder / f"{name}.csv")
    compare("English STS, Spearman", "spearman", models, sts)


if __name__ == "__main__":
    print_header("", "before", "after")
    defaults = default_similarity, default_duplicates, default_persian, cantonese
    run(
        __doc__,
        similarity,
        duplicates,
        persian,
        negation,
        *defaults,
        epochs={"type": float, "default": 0.1, "help": "for distiluse; the recipe has 4"},
    )
