"""FAISS on the GPU beside FAISS on the CPU: building, searching and mining. It needs no data."""

import sys
import tempfile
import time

import numpy as np

from benchmarks.common import print_header, print_row
from semsearch import Document, Index
from semsearch.encoding.unit import unit_rows
from semsearch.index.gpu import find_gpu
from semsearch.mining.neighbours import Neighbours

SIZE, QUERIES = 200_000, 5000


def seconds(device: str, vectors: np.ndarray) -> list[float]:
    times = [time.perf_counter()]
    with tempfile.TemporaryDirectory() as folder, Index.create(folder, dimension=384, device=device) as index:
        index.add((Document(str(n), "") for n in range(len(vectors))), vectors)
        times.append(time.perf_counter())
        index.search_many(vectors=vectors[:QUERIES] + vectors[-QUERIES:])
        times.append(time.perf_counter())
    Neighbours(vectors, gpu=find_gpu(device)).pairs(0.85, 1_000_000)
    return np.diff([*times, time.perf_counter()]).tolist()


if __name__ == "__main__":
    if not find_gpu("auto"):
        sys.exit("FAISS finds no GPU.")
    rng = np.random.default_rng(0)
    vectors = unit_rows(rng.normal(size=(5000, 384))[rng.integers(5000, size=SIZE)] + rng.normal(size=(SIZE, 384)) / 2)
    print_header(f"{SIZE:,} made-up vectors", "CPU seconds", "GPU seconds", "ratio")
    jobs = "load", f"{QUERIES:,} searches", "all close pairs"
    for job, cpu, gpu in zip(jobs, seconds("cpu", vectors), seconds("auto", vectors), strict=True):
        print_row(job, cpu, gpu, f"{cpu / gpu:.1f}x")
