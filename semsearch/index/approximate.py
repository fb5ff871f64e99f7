"""The layout for many vectors: cells of 4-bit codes, searched as widely as a measured recall needs."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.encoding.unit import unit_rows
from semsearch.index.faiss_library import load_faiss
from semsearch.index.gpu import Gpu
from semsearch.index.state import Filed
from semsearch.index.vector_file import BLOCK, FEWEST_RESCORED, STRETCH, cosines, map_halves, widen

_K = 10
_QUERIES = 300
_MANY = 16
_TIE = 1e-5
_POINTS_A_CELL = 32
_MOST_RESCORED = 2000
_LOST_TO_CELLS, _LOST_TO_REACH, _LOST_TO_CODES = 0.004, 0.001, 0.001
_REMOTE = 0.9
_STRAYING = 1.2  # Real questions stray further than blends do.


def trained_index(halves: np.ndarray, gpu: Gpu | None) -> Any:
    faiss, (count, dimension) = load_faiss(), halves.shape
    cells = round(2 * math.sqrt(count))
    width = next(width for width in (3, 2, 1) if dimension % width == 0 and (width == 1 or dimension >= 32 * width))
    index = faiss.index_factory(dimension, f"IVF{cells},PQ{dimension // width}x4fs_64", faiss.METRIC_L2)
    sample = widen(halves[np.sort(np.random.default_rng(0).permutation(count)[: _POINTS_A_CELL * cells])])
    index.quantizer.add(centroids(sample, cells, gpu))
    index.pq.cp.min_points_per_centroid, index.pq.cp.max_points_per_centroid, index.pq.cp.niter = 1, 128, 10
    index.train(sample)
    return index


def centroids(vectors: np.ndarray, count: int, gpu: Gpu | None) -> np.ndarray:
    faiss = load_faiss()

    def clustering() -> Any:
        means = faiss.Clustering(vectors.shape[1], count)
        means.niter, means.spherical, means.min_points_per_centroid, means.max_points_per_centroid = 5, True, 1, 64
        return means

    if not (gpu and gpu.train(means := clustering(), vectors)):
        (means := clustering()).train(vectors, faiss.IndexFlatIP(vectors.shape[1]))
    return np.asarray(faiss.vector_to_array(means.centroids).reshape(count, -1))


def tuned(filed: Filed, index: Any, path: Path) -> Filed:
    """Work out how many cells to probe and which candidates to rescore, and the recall at ten that this gives."""
    faiss = load_faiss()
    halves = map_halves(path, index.ntotal, index.d)
    blends = np.vstack([_blends(halves, _MANY), _blends(halves, 2)])
    scores, rows = _closest(blends, path, len(halves))

    centres = index.quantizer.reconstruct_n(0, index.nlist)
    closeness = blends @ centres.T
    cells = (widen(halves[rows.ravel()]) @ centres.T).argmax(axis=1).reshape(rows.shape)
    homes = np.take_along_axis(closeness, cells, axis=1)  # How close each true neighbour's cell is to its query.
    reach = _TIE + _STRAYING * float(np.quantile(closeness.max(axis=1, keepdims=True) - homes, 1 - _LOST_TO_REACH))
    queries, scores, homes, closeness = (each[:_QUERIES] for each in (blends, scores, homes, closeness))
    remote = float(np.quantile(closeness.max(axis=1), 0.02)) * _REMOTE
    probes = max(16, _enough((closeness[:, None] >= homes[..., None] - _TIE).sum(axis=2) - 1, _LOST_TO_CELLS))

    distances, found = index.search(STRETCH * queries, _MOST_RESCORED, params=faiss.SearchParametersIVF(nprobe=probes))
    places = [
        np.flatnonzero(cosines(widen(halves[own[own >= 0]]), query) >= best.min() - _TIE)[:_K]
        for own, query, best in zip(found, queries, scores, strict=True)
    ]
    ranks = np.concatenate(places)
    gaps = np.concatenate([own[at] - own[_K - 1] for own, at in zip(distances, places, strict=True)])
    rescored = max(FEWEST_RESCORED, _enough(ranks, _LOST_TO_CODES))
    margin = max(0.0, float(np.quantile(gaps, 1 - _LOST_TO_CODES)))
    recall = int(((ranks < rescored) & (gaps <= margin)).sum()) / scores.size
    filed = replace(filed, probes=probes, reach=reach, remote=remote)
    return replace(filed, rescored=rescored, margin=margin, recall=recall, tuned=len(halves))


def _blends(halves: np.ndarray, parts: int) -> np.ndarray:
    """Make queries that spread as the stored vectors do, each from a few of them.

    A stored vector would be too easy, as it sits among its neighbours. A blend of two is like a question
    on the index's subjects, and a blend of many is as hard as one on a subject that it lacks.
    """
    rng, count = np.random.default_rng(parts), parts * _QUERIES
    distinct = widen(halves[list(dict.fromkeys(rng.integers(len(halves), size=count).tolist()))])
    drawn = np.vstack([distinct, rng.choice(distinct, count - len(distinct))])
    mean = drawn.mean(axis=0)
    return unit_rows(mean + (drawn - mean).reshape(parts, _QUERIES, -1).sum(axis=0) / math.sqrt(parts))


def _enough(ranks: np.ndarray, lost: float) -> int:
    return int(np.quantile(ranks, 1 - lost, method="higher")) + 1


def _closest(queries: np.ndarray, path: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    best = load_faiss().ResultHeap(len(queries), _K, keep_max=True)
    for start in range(0, count, BLOCK):
        block = widen(map_halves(path, count, queries.shape[1])[start : start + BLOCK])
        best.add_result_subset(np.arange(len(queries)), queries @ block.T, np.arange(start, start + len(block)))
    best.finalize()
    return best.D, best.I
