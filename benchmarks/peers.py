"""Load and search the same vectors in semsearch, Chroma, LanceDB and txtai; then at a million."""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import (
    MEASURED_COMMAND,
    median_seconds,
    parser,
    print_header,
    print_row,
    read_jsonl,
    reported_peak,
)
from benchmarks.sentences import COUNT, sentences, vectors_file
from semsearch import Encoder
from semsearch.encoding.unit import unit_rows
from semsearch.index.binding import bind
from semsearch.index.database import Database, transaction
from semsearch.sources.tables import read_tables

PLOT = Path(__file__).parent.parent / "docs" / "recall-latency.png"
MILLION = 1_000_000
KINDS = ("held-out sentences", "questions on other subjects")


class Bench:
    def __init__(self, data: Path, work: Path, peers: str) -> None:
        self.work, self.peers = work, peers
        self.texts, self.vectors = sentences(data), np.load(vectors_file(data, work))
        questions = [
            row["text"]
            for start, language in enumerate(("en", "de", "es", "zh", "ru"))
            for row in read_jsonl(data / "xquad" / language / "queries.jsonl")[start::15]
        ]
        count, encoder = len(questions), Encoder()
        self.queries = np.vstack([self.vectors[:count], encoder.encode(questions, "query")])
        # LanceDB would take quotes for a phrase, which its default index cannot search.
        self._save("queries", [text.replace('"', "") for text in (*self.texts[:count], *questions)], self.queries)
        # The sentences that became queries give their places to others.
        self.texts[:count] = [row["sentence1"] for row in read_tables(data / "quora" / "dev.csv")[0].rows][:count]
        self.vectors[:count] = encoder.encode(self.texts[:count])

    def corpus(self, size: int) -> np.ndarray:
        """At any size but the real one, a passage is one sentence and a second that is drawn at random."""
        if size == COUNT:
            return self._save("corpus", self.texts, self.vectors)
        first, second = np.arange(size) % COUNT, np.random.default_rng(0).integers(COUNT, size=size)
        texts = [f"{self.texts[a]} {self.texts[b]}" for a, b in zip(first, second, strict=True)]
        return self._save("corpus", texts, unit_rows(self.vectors[first] + 0.5 * self.vectors[second]))

    def run(self, engine: str, vectors: np.ndarray) -> dict:
        """A hit is right if it is as close as the true tenth, as many sentences occur more than once."""
        folder, out = self.work / f"{engine}-{len(vectors)}", self.work / "result.json"
        shutil.rmtree(folder, ignore_errors=True)
        python = sys.executable if engine == "semsearch" else self.peers
        script = Path(__file__).with_name("engines.py")
        subprocess.run([python, script, engine, self.work / "corpus", self.work / "queries", folder, out], check=True)
        result = json.loads(out.read_bytes())
        bars = (
            np.concatenate([np.partition(q @ vectors.T, -10)[:, -10] for q in np.array_split(self.queries, 16)]) - 1e-4
        )
        for search in result["searches"].values():
            found = zip(search["ids"], self.queries, bars, strict=True)
            rights = np.array([np.sum(vectors[ids] @ query >= bar) / 10 for ids, query, bar in found])
            search["recall"] = [half.mean() for half in np.split(rights, 2)]
            search["ms"] = [np.median(half) for half in np.split(np.array(search["ms"]), 2)]
        return result

    def _save(self, name: str, texts: list[str], vectors: np.ndarray) -> np.ndarray:
        (self.work / f"{name}.json").write_text(json.dumps(texts))
        np.save(self.work / f"{name}.npy", vectors)
        return vectors


def report(engine: str, size: int, result: dict, ours: dict) -> None:
    for name, search in result["searches"].items():
        is_hybrid = name.startswith("hybrid")
        own = ours["searches"]["hybrid" if is_hybrid else "default"]
        cells = [f"{result['load']:.1f} ({result['load'] / ours['load']:.1f}x)" if name == "default" else ""]
        for recall, ms, own_ms in zip(search["recall"], search["ms"], own["ms"], strict=True):
            cells += ["" if is_hybrid else float(recall), f"{ms:.2f} ({ms / own_ms:.1f}x)"]
        print_row(f"{size:,}", engine, name, *cells)


def compare(bench: Bench, size: int, peers: list[str]) -> dict:
    vectors, results = bench.corpus(size), {}
    for engine in ("semsearch", *peers):
        results[engine] = bench.run(engine, vectors)
        report(engine, size, results[engine], results["semsearch"])
    return results


def plot(results: dict) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    figure.suptitle(f"Dense search in {COUNT:,} sentences, with their text")
    for half, axes in enumerate(figure.subplots(1, 2, sharex=True, sharey=True)):
        axes.set(title=KINDS[half], xscale="log", xlabel="median milliseconds a query", ylabel="recall at 10")
        for engine, result in results.items():
            dense = [search for name, search in result["searches"].items() if not name.startswith("hybrid")]
            axes.plot(*([each[key][half] for each in dense] for key in ("ms", "recall")), marker="o", label=engine)
        axes.set_xticks([1, 2, 3, 5, 10], ["1", "2", "3", "5", "10"])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(PLOT, dpi=110)


def give_model(folder: Path) -> None:
    """The ready vectors are the search model's, so their index is told so, and then answers like any other."""
    state = (database := Database(folder)).state()
    bind(state, Encoder(), folder)
    with database.connection() as db, transaction(db):
        state.write(db)
    database.close()


def processes(bench: Bench) -> None:
    bench.run("semsearch", bench.corpus(1000))
    folders = [bench.work / f"semsearch-{size}" for size in (1000, MILLION)]
    for folder in folders:
        give_model(folder)
    command = [*MEASURED_COMMAND, "query", "Who plays the guitar?", "--index"]
    jobs = [
        partial(subprocess.run, [*command, folder], check=True, capture_output=True, text=True) for folder in folders
    ]
    peaks = [reported_peak(job()) for job in jobs]
    print_header("a whole `query` process", "seconds", "peak GB")
    for size, seconds, peak in zip((1000, MILLION), median_seconds(jobs, rounds=5), peaks, strict=True):
        print_row(f"{size:,}", f"{seconds:.2f}", f"{peak:.2f}")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("peers", help="a Python that has benchmarks/peers.txt installed")
    options.add_argument("--only", choices=["real", "million"])
    options.add_argument("--work", type=Path, help="keep the vectors in this folder, for the next run")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data, arguments.work or Path(scratch), arguments.peers)
        print_header(
            "passages",
            "engine",
            "search",
            "seconds to load",
            *(f"{k}: {c}" for k in KINDS for c in ("recall at 10", "median ms")),
        )
        if arguments.only != "million":
            plot(compare(bench, COUNT, ["chroma", "lancedb", "txtai"]))
        if arguments.only != "real":
            compare(bench, 100_000, [])
            compare(bench, MILLION, ["lancedb"])
            processes(bench)
