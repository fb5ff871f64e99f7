"""Approximate search in an inverted file (IVF) of 4-bit product codes: training it, tuning it and searching it.

k-means divides the vectors into lists, each with a centroid. A search scans the codes in the lists whose centroids are
closest to its query, and returns candidates for the caller to rescore exactly.
"""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.processes import CORES, side_by_side
from semsearch.vectors.arrays import (
    BLOCK_ROWS,
    RowSubset,
    exact_cosines,
    load_faiss,
    map_fp16,
    threads_for,
    unit_rows,
    widen,
)
from semsearch.vectors.gpu import Gpu

K = 10
"""Searches are tuned, and their recall is measured, for this many hits."""
TIE = 1e-5
"""Cosines that differ by less than this count as equal."""
_QUERIES = 300
_OFF_TOPIC_PARTS = 16
_POINTS_A_LIST = 32
_LIST_RECALL = 0.997  # The share of true neighbours that must lie in the probed lists.
_CUT_RECALL = 0.999  # The share that each further cut must keep: of the lists, and of the candidates.
_GAP_SLACK, _OUTLIER_SLACK = 1.2, 0.9  # Real queries vary more than the tuning queries do.
_FEWEST_RESCORED, _FEWEST_CANDIDATES, _MOST_CANDIDATES = 64, 256, 2000
_CROWDED_CANDIDATES = 4096
_TUNED_DEPTH = 100  # A search for more hits than this probes and rescores proportionally more.
QUERY_LENGTH = 2  # Distance from a query of any length ranks as the cosine does. Code errors matter least at this one.
_BYTES_A_THREAD = 6_000_000  # One core scans this in a millisecond, which is worth starting a thread for.


@dataclass(frozen=True, slots=True)
class Tuning:
    """How widely a search looks. docs/architecture.md has what each setting gains."""

    nprobe: int
    """The most lists that an ordinary query scans."""
    centroid_gap: float
    """Of those, it skips the lists whose centroid's cosine is more than this below the closest centroid's."""
    outlier_cosine: float
    """A query whose closest centroid has a lower cosine than this scans all the lists."""
    candidates: int
    """How many rows the scan returns."""
    margin: float
    """Of those, only the ones whose code distance is within this of the tenth best are rescored."""


def train_ivf(fp16: np.ndarray, gpu: Gpu | None) -> Any:
    """Return an empty FAISS index whose centroids and codes fit these vectors."""
    faiss, (count, dimension) = load_faiss(), fp16.shape
    lists = round(2 * math.sqrt(count))
    width = next(width for width in (3, 2, 1) if dimension % width == 0 and (width == 1 or dimension >= 32 * width))
    index = faiss.index_factory(dimension, f"IVF{lists},PQ{dimension // width}x4fs_64", faiss.METRIC_L2)
    sample = widen(fp16[np.sort(np.random.default_rng(0).permutation(count)[: _POINTS_A_LIST * lists])])
    index.quantizer.add(find_centroids(sample, lists, gpu))
    index.pq.cp.min_points_per_centroid, index.pq.cp.max_points_per_centroid, index.pq.cp.niter = 1, 128, 10
    index.train(sample)
    return index


def find_centroids(vectors: np.ndarray, count: int, gpu: Gpu | None) -> np.ndarray:
    """Run spherical k-means, on the GPU if there is one with room."""
    faiss = load_faiss()

    def clustering() -> Any:
        means = faiss.Clustering(vectors.shape[1], count)
        means.niter, means.spherical, means.min_points_per_centroid, means.max_points_per_centroid = 5, True, 1, 64
        return means

    if not (gpu and gpu.train(means := clustering(), vectors)):
        (means := clustering()).train(vectors, faiss.IndexFlatIP(vectors.shape[1]))
    return np.asarray(faiss.vector_to_array(means.centroids).reshape(count, -1))


def needed_nprobe(closeness: np.ndarray, queries: np.ndarray, lists: np.ndarray) -> int:
    """Return how many lists a query must probe to reach nearly all of its true neighbours.

    `closeness` has each sample query's cosine with each centroid. For each true neighbour, `queries` says whose it is,
    and `lists` says where it lies.
    """
    ranks = [np.sum(closeness[row] >= closeness[row, own] - TIE) for row, own in zip(queries, lists, strict=True)]
    return min(closeness.shape[1], max(8, math.ceil(np.quantile(ranks or [0], _LIST_RECALL))))


def tune_ivf(index: Any, path: Path) -> Tuning:
    """Find the cheapest settings that keep nearly all true neighbours. `path` holds the index's vectors in fp16."""
    fp16 = map_fp16(path, index.ntotal, index.d)
    queries = np.vstack([blended_queries(fp16, seed=0), blended_queries(fp16, seed=1, parts=2)])
    scores, rows = true_neighbours(queries, path, len(fp16))
    centroids = index.quantizer.reconstruct_n(0, index.nlist)
    closeness = queries @ centroids.T
    lists = (widen(fp16[rows.ravel()]) @ centroids.T).argmax(axis=1).reshape(rows.shape)
    list_gaps = closeness.max(axis=1, keepdims=True) - np.take_along_axis(closeness, lists, axis=1)

    # The off-topic queries are the harder half, and set everything but the gap.
    queries, scores, lists, closeness = (each[:_QUERIES] for each in (queries, scores, lists, closeness))
    nprobe = needed_nprobe(closeness, np.arange(_QUERIES).repeat(K), lists.ravel())
    options = load_faiss().SearchParametersIVF(nprobe=nprobe)
    distances, found = index.search(QUERY_LENGTH * queries, _MOST_CANDIDATES, params=options)
    ranks = [  # Where the true neighbours stand among each query's candidates.
        np.flatnonzero(exact_cosines(widen(fp16[own[own >= 0]]), query) >= best.min() - TIE)[:K]
        for own, query, best in zip(found, queries, scores, strict=True)
    ]
    code_gaps = np.concatenate([own[at] - own[K - 1] for own, at in zip(distances, ranks, strict=True)])
    return Tuning(
        nprobe,
        centroid_gap=TIE + _GAP_SLACK * float(np.quantile(list_gaps, _CUT_RECALL)),
        outlier_cosine=_OUTLIER_SLACK * float(np.quantile(closeness.max(axis=1), 0.02)),
        candidates=max(_FEWEST_CANDIDATES, math.ceil(np.quantile(np.concatenate(ranks), _CUT_RECALL)) + 1),
        margin=max(0.0, float(np.quantile(code_gaps, _CUT_RECALL))),
    )


def blended_queries(fp16: np.ndarray, seed: int, parts: int = _OFF_TOPIC_PARTS) -> np.ndarray:
    """Make synthetic queries, each by blending `parts` stored vectors.

    A stored vector by itself would be too easy, as it sits among its neighbours. A blend of two is like a question on
    the index's subjects, and a blend of many is as hard as a question on a subject that the index lacks.
    """
    rng, count = np.random.default_rng(seed), parts * _QUERIES
    distinct = widen(fp16[list(dict.fromkeys(rng.integers(len(fp16), size=count).tolist()))])
    drawn = np.vstack([distinct, rng.choice(distinct, count - len(distinct))])
    mean = drawn.mean(axis=0)
    return unit_rows(mean + (drawn - mean).reshape(parts, _QUERIES, -1).sum(axis=0) / math.sqrt(parts))


def true_neighbours(queries: np.ndarray, path: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosines and rows of each query's `K` closest in a file of fp16 vectors, by brute force."""
    best = load_faiss().ResultHeap(len(queries), K, keep_max=True)
    for start in range(0, count, BLOCK_ROWS):
        block = widen(map_fp16(path, count, queries.shape[1])[start : start + BLOCK_ROWS])
        best.add_result_subset(np.arange(len(queries)), queries @ block.T, np.arange(start, start + len(block)))
    best.finalize()
    return best.D, best.I


class IvfSearcher:
    """Finds candidates in a tuned IVF index. A query gets the same ones in any batch."""

    def __init__(self, index: Any, tuning: Tuning, codes: np.ndarray) -> None:
        """`codes` are those of the rows that follow the index's own, as `sa_encode` gives them."""
        self._index, self._tuning = index, tuning
        self._appended = [_index_of_codes(index, codes.reshape(-1, index.sa_code_size()))] if len(codes) else []
        self._count = sum(own.ntotal for own in (index, *self._appended))
        self._centroids = index.quantizer.reconstruct_n(0, index.nlist)

    def candidates(self, queries: np.ndarray, count: int, subset: RowSubset | None, fewest: int = 0) -> np.ndarray:
        """Return for each query the rows that may be among its closest `count`, padded with -1."""
        tuning, depth = self._tuning, max(1, count / _TUNED_DEPTH)
        wanted = min(max(2 * count, round(tuning.candidates * depth), fewest), self._count)
        closeness = np.array([exact_cosines(self._centroids, query) for query in queries])
        lists = np.argsort(-closeness)
        nprobes = np.full(len(queries), lists.shape[1]) if subset and subset.is_filter else self._nprobes(closeness)
        is_probed = np.arange(lists.shape[1]) < (nprobes * depth).round()[:, None]
        distances, rows = self._scan(queries, wanted, np.where(is_probed, lists, -1)[:, is_probed.any(axis=0)], subset)
        if len(short := np.flatnonzero(rows[:, count - 1] < 0)):
            distances[short], rows[short] = self._scan(queries[short], wanted, lists[short], subset)
        # A search asks for twice the hits that it returns, so the margin counts from halfway down.
        last_hit = distances[:, min(wanted - 1, count, max(K, count // 2))]
        bound = np.maximum(distances[:, min(wanted - 1, max(count, _FEWEST_RESCORED))], last_hit + tuning.margin)
        # Which of the rows that tie for the last place were returned depends on the batch, so none of them is kept.
        is_certain = (distances < distances[:, -1:]) | (distances[:, count - 1 : count] == distances[:, -1:])
        is_kept = (distances <= bound[:, None]) & is_certain
        rows = np.where(is_kept, rows, -1)[:, is_kept.any(axis=0)]
        # Among many near copies the codes cannot tell the closest. It shows: the list ends well inside the margin.
        is_crowded = distances[:, -1] <= last_hit + tuning.margin / 2
        if wanted >= min(_CROWDED_CANDIDATES, self._count) or not is_crowded.any():
            return np.asarray(rows)
        more = self.candidates(queries[is_crowded], count, subset, _CROWDED_CANDIDATES)
        extra = np.full((len(queries), more.shape[1]), -1)
        rows[is_crowded], extra[is_crowded] = -1, more
        return np.hstack([rows, extra])

    def _nprobes(self, closeness: np.ndarray) -> np.ndarray:
        """Return how many lists each query scans: never fewer than a quarter of the tuned number."""
        tuning, best = self._tuning, closeness.max(axis=1)
        near = (closeness >= best[:, None] - tuning.centroid_gap).sum(axis=1).clip(tuning.nprobe // 4, tuning.nprobe)
        return np.asarray(np.where(best < tuning.outlier_cosine, closeness.shape[1], near))

    def _scan(
        self, queries: np.ndarray, count: int, lists: np.ndarray, subset: RowSubset | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the code distances and rows of each query's best, closest first. A long scan uses several cores."""
        faiss, scaled = load_faiss(), (QUERY_LENGTH * queries).astype(np.float32)
        size = self._index.ntotal * self._index.code_size * lists.shape[1] / self._index.nlist
        parts = max(1, min(CORES // len(queries), 8, lists.shape[1], int(size / _BYTES_A_THREAD)))
        jobs = [
            *((self._index, lists[:, part::parts]) for part in range(parts)),
            *((own, lists) for own in self._appended),
        ]
        distances, rows = (np.empty((len(jobs), len(queries), count), kind) for kind in (np.float32, np.int64))

        def scan(part: int) -> None:
            index, own = jobs[part][0], np.ascontiguousarray(jobs[part][1], np.int64)
            options = faiss.SearchParametersIVF(nprobe=own.shape[1], sel=subset and subset.selector)
            arrays = scaled, own, np.zeros(own.shape, np.float32), distances[part], rows[part]
            x, probed, unused, *found = map(faiss.swig_ptr, arrays)
            with threads_for(len(queries)):
                index.search_preassigned_c(len(queries), x, count, probed, unused, *found, False, options)

        side_by_side([partial(scan, part) for part in range(len(jobs))])
        distances, rows = np.hstack(list(np.where(rows < 0, np.inf, distances))), np.hstack(list(rows))
        order = np.argsort(distances, kind="stable")[:, :count]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)


def _index_of_codes(trained: Any, codes: np.ndarray) -> Any:
    """FAISS cannot add codes to a fast-scan index, but can convert a plain index that has them."""
    faiss = load_faiss()
    plain = faiss.IndexIVFPQ(trained.quantizer, trained.d, trained.nlist, trained.M, 4)
    plain.by_residual, plain.pq, plain.is_trained = False, trained.pq, True
    plain.add_sa_codes(codes, trained.ntotal + np.arange(len(codes)))
    index = faiss.IndexIVFPQFastScan(plain, trained.bbs)
    index.referenced_objects = [plain, trained]
    return index
