"""Load and search the same vectors in semsearch, Chroma, LanceDB and txtai; then at a million."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import Setup, median_seconds, print_header, print_row, read_jsonl, read_rows, reported_peak, run
from benchmarks.corpora import blends, embedded, sentences
from semsearch import Encoder

ONE_QUERY = """
import sys; from semsearch import Encoder, Index
text, model, folder = sys.argv[1:]
Index.open(folder).search(text, vector=Encoder(model).encode([text], "query")[0])
print(open("/proc/self/status").read(), file=sys.stderr)
"""
KINDS = ("held-out sentences", "questions on other subjects")


class Bench:
    def __init__(self, setup: Setup) -> None:
        data, self.work, self.peers, self.texts = setup.data, setup.work, setup.extra.python, sentences(setup)
        self.vectors = embedded(setup, "sentences", self.texts)
        questions = [
            row["text"]
            for start, language in enumerate(("en", "de", "es", "zh", "ru"))
            for row in read_jsonl(data / "xquad" / language / "queries.jsonl")[start::15]
        ]
        count, encoder = len(questions), Encoder(setup.search_model)
        self.queries = np.vstack([self.vectors[:count], encoder.encode(questions, "query")])
        # LanceDB would take quotes for a phrase, which its default index cannot search.
        self._save("queries", [text.replace('"', "") for text in (*self.texts[:count], *questions)], self.queries)
        # The sentences that became queries give their places to others.
        self.texts[:count] = [row["sentence1"] for row in read_rows(data / "quora" / "dev.csv")][:count]
        self.vectors[:count] = encoder.encode(self.texts[:count])

    def corpus(self, size: int) -> np.ndarray:
        """At any size but the real one, a passage is one sentence and a second that is drawn at random."""
        if size == len(self.texts):
            return self._save("corpus", self.texts, self.vectors)
        vectors, first, second = blends(self.vectors, size)
        texts = [f"{self.texts[a]} {self.texts[b]}" for a, b in zip(first, second, strict=True)]
        return self._save("corpus", texts, vectors)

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
    columns = (f"{kind}: {column}" for kind in KINDS for column in ("recall at 10", "median ms"))
    print_header("passages", "engine", "search", "seconds to load", *columns)
    for engine in ("semsearch", *(peers if bench.peers else ())):
        results[engine] = bench.run(engine, vectors)
        report(engine, size, results[engine], results["semsearch"])
    return results


def plot(results: dict, size: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    figure.suptitle(f"Dense search in {size:,} sentences, with their text")
    for half, axes in enumerate(figure.subplots(1, 2, sharex=True, sharey=True)):
        axes.set(title=KINDS[half], xscale="log", xlabel="median milliseconds a query", ylabel="recall at 10")
        for engine, result in results.items():
            dense = [search for name, search in result["searches"].items() if not name.startswith("hybrid")]
            axes.plot(*([each[key][half] for each in dense] for key in ("ms", "recall")), marker="o", label=engine)
        axes.set_xticks([1, 2, 3, 5, 10], ["1", "2", "3", "5", "10"])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def real(setup: Setup) -> None:
    bench = Bench(setup)
    results = compare(bench, len(bench.texts), ["chroma", "lancedb", "txtai"])
    plot(results, len(bench.texts), setup.work / "recall-latency.png")


def million(setup: Setup) -> None:
    bench, sizes = Bench(setup), [setup.size(size) for size in (1000, 100_000, 1_000_000)]
    for size in sizes:
        compare(bench, size, ["lancedb"] * (size == sizes[-1]))
    command = [sys.executable, "-c", ONE_QUERY, "Who plays the guitar?", setup.search_model]
    commands = ([*command, setup.work / f"semsearch-{size}"] for size in sizes)
    jobs = [partial(subprocess.run, each, check=True, capture_output=True, text=True) for each in commands]
    peaks = [reported_peak(job()) for job in jobs]
    print_header("a process that answers one query", "seconds", "peak GB")
    for size, seconds, peak in zip(sizes, median_seconds(jobs, setup.size(5, least=1)), peaks, strict=True):
        print_row(f"{size:,}", f"{seconds:.2f}", f"{peak:.2f}")


if __name__ == "__main__":
    run(__doc__, real, million, python={"help": "one that has benchmarks/peers.txt installed; without it, no peers"})
