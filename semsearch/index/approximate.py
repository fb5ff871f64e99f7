"""The layout for many vectors: cells of 4-bit codes, searched as widely as a measured recall needs."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.encoding.whole_texts import unit_rows
from semsearch.index.faiss_library import load_faiss
from semsearch.index.gpu import Gpu
from semsearch.index.state import Filed
from semsearch.index.vector_file import BLOCK, STRETCH, cosines, map_halves, widen

_K = 10
_QUERIES = 300
_BLENDED = 16
_POINTS_A_CELL = 32
_MOST_RESCORED = 2000
_LOST_TO_CELLS, _LOST_TO_CODES = 0.003, 0.001


def trained_index(halves: np.ndarray, gpu: Gpu | None) -> Any:
    faiss, (count, dimension) = load_faiss(), halves.shape
    cells = round(2 * math.sqrt(count))
    width = next(width for width in (3, 2, 1) if dimension % width == 0 and (width == 1 or dimension >= 32 * width))
    index = faiss.index_factory(dimension, f"IVF{cells},PQ{dimension // width}x4fs_64", faiss.METRIC_L2)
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


def tuned(filed: Filed, index: Any, path: Path) -> Filed:
    """Work out how many cells to probe and which candidates to rescore, and the recall at ten that this gives."""
    faiss = load_faiss()
    inner, halves = faiss.downcast_index(index.index), map_halves(path, index.ntotal, index.d)
    queries = _hard_queries(halves)
    scores, rows = _closest(queries, path, len(halves))

    homes = inner.quantizer.assign(widen(halves[rows.ravel()]), 1).reshape(rows.shape)
    cell_ranks = np.argsort(inner.quantizer.assign(queries, inner.nlist))
    probes = max(16, _enough(np.take_along_axis(cell_ranks, homes, axis=1), _LOST_TO_CELLS))

    distances, found = inner.search(STRETCH * queries, _MOST_RESCORED, params=faiss.SearchParametersIVF(nprobe=probes))
    places = [  # A copy of one of the ten closest is as good as the original.
        np.flatnonzero(cosines(widen(halves[own[own >= 0]]), query) >= best.min() - 1e-5)[:_K]
        for own, query, best in zip(found, queries, scores, strict=True)
    ]
    ranks = np.concatenate(places)
    gaps = np.concatenate([own[at] - own[_K - 1] for own, at in zip(distances, places, strict=True)])
    rescored, margin = max(64, _enough(ranks, _LOST_TO_CODES)), max(0.0, float(np.quantile(gaps, 1 - _LOST_TO_CODES)))
    recall = int(((ranks < rescored) & (gaps <= margin)).sum()) / rows.size
    return replace(filed, probes=probes, rescored=rescored, margin=margin, recall=recall, tuned=len(halves))


def _hard_queries(halves: np.ndarray) -> np.ndarray:
    """Make vectors that spread as the stored ones do, and are close to none of them.

    A stored vector would be too easy a query, as it sits among its neighbours. These are as hard as
    questions on a subject that the index lacks.
    """
    drawn = widen(halves[np.random.default_rng(1).integers(len(halves), size=_BLENDED * _QUERIES)])
    mean = drawn.mean(axis=0)
    return unit_rows(mean + (drawn - mean).reshape(_BLENDED, _QUERIES, -1).sum(axis=0) / math.sqrt(_BLENDED))


def _enough(ranks: np.ndarray, lost: float) -> int:
    return int(np.quantile(ranks, 1 - lost, method="higher")) + 1


def _closest(queries: np.ndarray, path: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    best = load_faiss().ResultHeap(len(queries), _K, keep_max=True)
    for start in range(0, count, BLOCK):
        block = widen(map_halves(path, count, queries.shape[1])[start : start + BLOCK])
        best.add_result_subset(np.arange(len(queries)), queries @ block.T, np.arange(start, start + len(block)))
    best.finalize()
    return best.D, best.I
