"""The layout for many vectors: cells of 4-bit codes, searched as widely as a measured recall needs."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.encoding.whole_texts import unit_rows
from semsearch.index.faiss_library import load_faiss
from semsearch.index.gpu import Gpu
from semsearch.index.vector_file import BLOCK, cosines, map_halves, widen

RECALL = 0.995
_K = 10
_QUERIES = 200
_POINTS_A_CELL = 32
_MOST_RESCORED = 2000
_BLEND = 0.8


def trained_index(halves: np.ndarray, gpu: Gpu | None) -> Any:
    faiss, (count, dimension) = load_faiss(), halves.shape
    cells = round(2 * math.sqrt(count))
    width = next(width for width in (4, 3, 2, 1) if dimension % width == 0 and (width == 1 or dimension >= 32 * width))
    index = faiss.index_factory(dimension, f"IVF{cells},PQ{dimension // width}x4fs", faiss.METRIC_INNER_PRODUCT)
    sample = widen(halves[np.sort(np.random.default_rng(0).permutation(count)[: _POINTS_A_CELL * cells])])
    index.quantizer.add(centroids(sample, cells, gpu))
    index.pq.cp.max_points_per_centroid, index.pq.cp.niter = 128, 10
    index.train(sample)
    return index


def centroids(vectors: np.ndarray, count: int, gpu: Gpu | None) -> np.ndarray:
    options = {"niter": 5, "spherical": True, "min_points_per_centroid": 1, "max_points_per_centroid": 64}
    if gpu and (found := gpu.centroids(vectors, count, options)) is not None:
        return found
    means = load_faiss().Kmeans(vectors.shape[1], count, **options)
    means.train(vectors)
    return np.asarray(means.centroids)


def tune(index: Any, path: Path) -> tuple[int, int, float]:
    """Return how many cells to probe and candidates to rescore, and the recall at ten that they gave.

    A stored vector would be too easy a query, as it sits in the middle of its neighbours. A blend of
    two is harder, though still easier than a question on a subject that the index lacks.
    """
    faiss = load_faiss()
    inner, halves = faiss.downcast_index(index.index), map_halves(path, index.ntotal, index.d)
    first, second = (widen(halves[rows]) for rows in np.random.default_rng(1).integers(len(halves), size=(2, _QUERIES)))
    queries = unit_rows(first + _BLEND * second)
    bars = _tenth_best(queries, path, len(halves)) - 1e-5

    def recall(probes: int, rescored: int) -> float:
        found = inner.search(queries, rescored, params=faiss.SearchParametersIVF(nprobe=probes))[1]
        rights = (cosines(widen(halves[r[r >= 0]]), q) >= bar for r, q, bar in zip(found, queries, bars, strict=True))
        return sum(min(_K, int(right.sum())) for right in rights) / (_K * _QUERIES)

    rescored = 64
    while (best := recall(inner.nlist, rescored)) < (1 + RECALL) / 2 and rescored < _MOST_RESCORED:
        rescored = rescored * 3 // 2
    probes = 16
    while (found := recall(probes, rescored)) < min(RECALL, best) and probes < inner.nlist:
        probes = min(inner.nlist, probes * 4 // 3)
    return probes, rescored, found


def _tenth_best(queries: np.ndarray, path: Path, count: int) -> np.ndarray:
    best = np.empty((len(queries), 0), dtype=np.float32)
    for start in range(0, count, BLOCK):
        block = widen(map_halves(path, count, queries.shape[1])[start : start + BLOCK])
        best = np.partition(np.hstack([best, queries @ block.T]), -_K)[:, -_K:]
    return np.asarray(best.min(axis=1))
