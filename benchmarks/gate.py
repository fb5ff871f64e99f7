"""The gate's two errors on 500 to 2,000 rows: good models that it rejects, and noise that it lets through."""

import multiprocessing
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path

from benchmarks.common import parser, print_header, print_row
from semsearch import evaluate, train
from semsearch.encoding import SEARCH_MODEL, SENTENCE_MODEL
from semsearch.sources.tables import read_tables

SIZES = (500, 1000, 2000)
SETS = {  # The rows to draw from, the test split, the base, and the column that noise goes into.
    "Quora, labelled pairs": ("quora/train.csv", "quora/test.csv", SENTENCE_MODEL, "label"),
    "PAWS, triplets": ("triplets/paws/train.csv", "triplets/paws/test.csv", SEARCH_MODEL, "anchor"),
    "English-Persian pairs": ("parallel-en-fa/tatoeba-manythings.tsv", "tatoeba/eng-pes.tsv", SEARCH_MODEL, "pes"),
}


@cache
def scores(test: Path, model: str | Path) -> dict[str, float]:
    return evaluate(test, model=model)[0].metrics


def trial(data: Path, name: str, kind: str, size: int, seed: int) -> tuple[bool, float]:
    """Train with default settings. Return whether the model was saved, and what it gains on the test split."""
    source, test, base, column = SETS[name]
    rng = random.Random(f"{size} {seed}")
    rows = rng.sample(list(read_tables(data / source)[0].rows), size)
    if kind != "true":
        cells = [row[column] for row in rows]
        cells = rng.sample(cells, size) if kind == "shuffled" else [str(1 - int(cell)) for cell in cells]
        rows = [row | {column: cell} for row, cell in zip(rows, cells, strict=True)]
    with tempfile.TemporaryDirectory() as scratch:
        result = train(rows, model=base, out=Path(scratch, "model"), seed=seed)
        after = scores(data / test, result.path) if kind == "true" else scores(data / test, base)
    return result.saved, after[result.metric] - scores(data / test, base)[result.metric]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--processes", type=int, default=1)
    arguments = options.parse_args()
    cases = [(name, "true") for name in SETS] + [(name, "shuffled") for name in SETS] + [(next(iter(SETS)), "inverted")]
    print_header("Data", "Labels", "Runs", "Saved", "Gain 2 points or more", "of those, saved", "Saved, but worse")
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        run = partial(pool.submit, trial, arguments.data)
        started = {case: [run(*case, *own) for own in product(SIZES, range(arguments.seeds))] for case in cases}
        for case, futures in started.items():
            found = [future.result() for future in futures]
            good, worse = [saved for saved, gain in found if gain >= 0.02], sum(s and gain < 0 for s, gain in found)
            judged = (len(good), sum(good), worse) if case[1] == "true" else ("", "", "")
            print_row(*case, len(found), sum(saved for saved, _ in found), *judged)
