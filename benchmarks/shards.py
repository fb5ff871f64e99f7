"""Four shards beside one index: their ranking, their speed here and through Dask, and what an addition writes."""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.common import Setup, print_header, print_row, read_jsonl, run, timed
from benchmarks.corpora import blends, embedded, judged_questions, ndcgs, sentences
from semsearch import Document, Encoder, Index

SHARDS = [f"{number}/4" for number in range(1, 5)]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@contextmanager
def cluster(work: Path):
    """Yield the address of a scheduler with two workers, once they have joined."""
    import distributed

    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)

        (path := work / "scheduler.json").unlink(missing_ok=True)
        start("scheduler", "--port", 0, "--scheduler-file", path)
        while not (path.exists() and path.read_text().rstrip().endswith("}")):
            time.sleep(0.1)
        address = json.loads(path.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", work)
        with distributed.Client(address) as client:
            client.wait_for_workers(2)
        yield address


@contextmanager
def three_ways(setup: Setup, name: str, fill, **options):
    """Yield the whole index, its shards in this process, and its shards through Dask."""
    paths = [setup.work / f"{name}-{number}" for number in range(1 + len(SHARDS))]
    for path, shard in zip(paths, [None, *SHARDS], strict=True):
        with Index.create(path, shard=shard, exist_ok=True, **options) as index:
            len(index) or fill(index)
    with (
        cluster(setup.work) as address,
        Index.open(paths[0]) as whole,
        Index.open_many(paths[1:]) as here,
        Index.open_many(paths[1:], scheduler=address) as remote,
    ):
        yield whole, here, remote


def ranking(setup: Setup) -> None:
    folder = setup.data / "scifact"
    print_header("SciFact, nDCG@10", "one index", "four shards", "through Dask")
    with three_ways(setup, "scifact", lambda own: own.sync(folder / "corpus.jsonl"), model=setup.search_model) as ways:
        for mode in ("hybrid", "dense", "keyword"):
            for name, path in {"": None, ", filtered": "*[0-4]"}.items():
                scores = (ndcgs(way, judged_questions(folder), mode, path=path).mean() for way in ways)
                print_row(mode + name, *(f"{score:.4f}" for score in scores))


def million(setup: Setup) -> None:
    real = embedded(setup, "sentences", texts := sentences(setup))
    vectors, first, second = blends(real, setup.size(1_000_000))

    def rows(prefix, places):
        return (Document(f"{prefix}{n}", f"{texts[first[n]]} {texts[second[n]]}") for n in places)

    folders = (setup.data / "xquad" / language for language in ("en", "de", "es", "zh", "ru"))
    asked = [row["text"] for start, own in enumerate(folders) for row in read_jsonl(own / "queries.jsonl")[start::30]]
    queries = list(zip(asked, Encoder(setup.search_model).encode(asked, "query"), strict=True))
    print_header("median ms", "one index", "four shards", "ratio", "through Dask", "more than one index")
    with three_ways(
        setup, "million", lambda own: own.add(rows("", range(len(vectors))), vectors), dimension=vectors.shape[1]
    ) as ways:
        for mode in ("dense", "keyword", "hybrid"):
            jobs = [[partial(way.search, text, vector=vector, mode=mode) for text, vector in queries] for way in ways]
            one, four, remote = ([median(timed(job)[1] for job in own) for _ in range(2)][1] for own in jobs)
            print_row(mode, f"{one:.1f}", f"{four:.1f}", f"{four / one:.2f}x", f"{remote:.1f}", f"{remote - one:.1f}")
        print_header("`add` of 1,000 more", "MB written", "seconds")
        ways[0].add(rows("warm-", range(20)), vectors[:20])  # The language detector unpacks into a temporary file.
        for round in range(4):
            places, before = range(setup.size(1000)), written()
            new = vectors[places] + np.random.default_rng().normal(0, 0.01, vectors[places].shape)
            _, ms = timed(ways[0].add, rows(f"{len(ways[0])}-", places), new)
            print_row(f"round {round + 1}", f"{(written() - before) / 1e6:.1f}", f"{ms / 1000:.2f}")


def written() -> int:
    """Linux only."""
    return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])


if __name__ == "__main__":
    run(__doc__, ranking, million)
