"""The gate's two errors on 500 to 2,000 rows: good models that it rejects, and noise that it lets through."""

import random
import sys
import tempfile
from functools import cache
from pathlib import Path

from sentence_transformers import SentenceTransformer
from sklearn.metrics import average_precision_score

from benchmarks.common import Setup, print_header, print_row, read_rows, run
from semsearch import train

CASES = [
    ("quora", "true", 2000),
    ("quora", "true", 1000),
    ("triplets/paws", "true", 500),
    ("triplets/paws", "true", 1000),
    ("quora", "shuffled", 500),
    ("quora", "shuffled", 2000),
    ("quora", "inverted", 1000),
]


@cache
def test_score(folder: Path, model: str | Path) -> float:
    """Average precision on labelled pairs, or accuracy on triplets, computed without semsearch."""
    rows, encoder = read_rows(folder / "test.csv"), SentenceTransformer(str(model), model_kwargs={"dtype": "float32"})
    names = ("sentence1", "sentence2") if "label" in rows[0] else ("anchor", "positive", "negative")
    first, *others = (encoder.encode([row[name] for row in rows], normalize_embeddings=True) for name in names)
    cosines = [(first * other).sum(axis=1) for other in others]
    if "label" in rows[0]:
        return average_precision_score([int(row["label"]) for row in rows], cosines[0])
    return (cosines[0] > cosines[1]).mean()


def trial(folder: Path, base: str, labels: str, size: int, seed: int) -> tuple[bool, float]:
    """Train with default settings. Return whether the model was saved, and what it gains on the test split."""
    rng = random.Random(f"{size} {seed}")
    rows = rng.sample(read_rows(folder / "train.csv"), size)
    if labels != "true":
        cells = [row["label"] for row in rows]
        cells = rng.sample(cells, size) if labels == "shuffled" else [str(1 - int(cell)) for cell in cells]
        rows = [row | {"label": cell} for row, cell in zip(rows, cells, strict=True)]
    with tempfile.TemporaryDirectory() as scratch:
        result = train(rows, model=base, out=Path(scratch, "model"), seed=seed)
        gain = test_score(folder, result.path) - test_score(folder, base) if labels == "true" else 0
    print(folder.name, labels, size, seed, f"{gain:+.4f}", result.reason or "saved", file=sys.stderr, flush=True)
    return result.saved, gain


def gate(setup: Setup) -> None:
    print_header("Data", "Labels", "Rows", "Runs", "Saved", "Test gains, in points")
    for name, labels, size in CASES:
        base, size = setup.sentence_model if name == "quora" else setup.search_model, setup.size(size)
        found = [trial(setup.data / name, base, labels, size, seed) for seed in range(setup.size(3, least=1))]
        gains = ", ".join(f"{100 * gain:.1f}{'' if saved else ' (rejected)'}" for saved, gain in found)
        print_row(name, labels, size, len(found), sum(saved for saved, _ in found), gains if labels == "true" else "")


if __name__ == "__main__":
    run(__doc__, gate)
