"""The gate's two errors on 500 to 2,000 rows: good models that it rejects, and noise that it lets through."""

import multiprocessing
import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks.common import parser, print_header, print_row
from semsearch import train
from semsearch.encoding import SEARCH_MODEL, SENTENCE_MODEL
from semsearch.encoding.loading import load_encoder
from semsearch.encoding.models import Model
from semsearch.evaluation.columns import Hints
from semsearch.evaluation.measures import measure
from semsearch.evaluation.splits import open_data
from semsearch.processes import CORES
from semsearch.sources.tables import read_tables
from semsearch.training.gate import mean_score
from semsearch.training.learner import Learner

BASES = {"quora": SENTENCE_MODEL, "triplets/paws": SEARCH_MODEL}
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
    """In torch, which spares each model an export."""
    learner = Learner(str(model), load_encoder(str(model), Model.resolve(model).files(), False))
    return mean_score([measure(learner, open_data([folder], Hints())[0].read("test"))])


def trial(folder: Path, base: str, labels: str, size: int, seed: int) -> tuple[bool, float]:
    """Train with default settings. Return whether the model was saved, and what it gains on the test split."""
    rng = random.Random(f"{size} {seed}")
    rows = rng.sample(list(read_tables(folder / "train.csv")[0].rows), size)
    if labels != "true":
        cells = [row["label"] for row in rows]
        cells = rng.sample(cells, size) if labels == "shuffled" else [str(1 - int(cell)) for cell in cells]
        rows = [row | {"label": cell} for row, cell in zip(rows, cells, strict=True)]
    with tempfile.TemporaryDirectory() as scratch:
        result = train(rows, model=base, out=Path(scratch, "model"), seed=seed)
        gain = test_score(folder, result.path) - test_score(folder, base) if labels == "true" else 0
    print(folder.name, labels, size, seed, f"{gain:+.4f}", result.reason or "saved", file=sys.stderr, flush=True)
    return result.saved, gain


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3)
    arguments = options.parse_args()
    print_header("Data", "Labels", "Rows", "Runs", "Saved", "Test gains, in points")
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        started = [
            [pool.submit(trial, arguments.data / name, BASES[name], labels, size, seed) for name, labels, size in CASES]
            for seed in range(arguments.seeds)
        ]
        for case, futures in zip(CASES, zip(*started, strict=True), strict=True):
            found = [future.result() for future in futures]
            gains = ", ".join(f"{100 * gain:.1f}{'' if saved else ' (rejected)'}" for saved, gain in found)
            print_row(*case, len(found), sum(saved for saved, _ in found), gains if case[1] == "true" else "")
