"""Find the neighbours of many vectors at once, for mining: exactly while that is quick, and else by IVF lists."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from semsearch.choices import Device
from semsearch.devices import Hardware, torch_devices
from semsearch.vectors.arrays import load_faiss, rescored
from semsearch.vectors.ivf import QUERY_LENGTH, TIE, find_centroids, needed_nprobe

if TYPE_CHECKING:
    from semsearch.dask_client import DaskCluster
    from semsearch.vectors.torch_gpu import GpuVectors

T = TypeVar("T")
EXACT_PAIRS = 2e9
"""Up to this many comparisons, or on a GPU, every query is compared with every row."""
_SAMPLE = 1000
_BLOCK = 4096  # Rows compared at a time, on each side.
_WORTH_A_GPU = 1e8  # Comparisons.
_FEW_NEIGHBOURS, _RESCORED = 4, 40
_PAIRS_A_ROW = 64  # The closest of these show how many lists a search for pairs needs.

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The rows on the left, those on the right, and their cosines."""


class Neighbours:
    """A set of unit vectors in memory, searched by many queries at once.

    Above the exact size, k-means divides them into lists, and a query is compared only with its closest lists. The work
    goes list by list, so that it is all matrix products.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        queries: int | None = None,
        gpu: "GpuVectors | None" = None,
        cluster: "DaskCluster | None" = None,
    ) -> None:
        """`queries` is how many will be asked in all; by default, as many as there are vectors."""
        self._vectors, self._faiss = vectors, load_faiss()
        self._gpu = gpu if gpu and gpu.fit(_BLOCK, 4 * _BLOCK) else None
        comparisons = len(vectors) * (len(vectors) if queries is None else queries)
        self.compares_all = self._gpu is not None or comparisons <= EXACT_PAIRS or len(vectors) < _BLOCK
        self._nprobe, self._cluster = 0, cluster

    def nearest(
        self, queries: np.ndarray, k: int, among: np.ndarray | None = None, floor: float = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the cosines and rows of each query's best `k`, best first. A missing one has the row -1.

        `among` masks the rows to consider. Neighbours below `floor` are of no interest, and may be missed.
        """
        best = self._faiss.ResultHeap(len(queries), k, keep_max=True)
        jobs = ((*block, k) for block in self._blocks(queries, among, k, floor))
        for found in self._compared(_block_nearest, queries, jobs):
            best.add_result_subset(*found)
        best.finalize()
        return best.D, best.I

    def pairs(self, threshold: float, limit: int) -> tuple[Pairs, bool]:
        """Return the pairs of rows at or above a cosine, best first, and whether more than `limit` were found."""
        size = len(self._vectors)
        codes, cosines = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
        held, is_cut = 0, False
        jobs = (  # Each takes the threshold as it has risen by then.
            (asking, members, threshold)
            for asking, members in self._blocks(self._vectors, None, _PAIRS_A_ROW, threshold)
            if not (self.compares_all and asking[0] > members[-1])  # The mirror image of another block.
        )
        for left, right, found in self._compared(_block_pairs, self._vectors, jobs):
            is_pair = left < right if self.compares_all else left != right
            codes.append((np.minimum(left, right) * size + np.maximum(left, right))[is_pair])
            cosines.append(found[is_pair])
            held += len(codes[-1])
            if held > 2 * limit:
                codes[:], cosines[:] = ([each] for each in _best_pairs(codes, cosines, limit + 1))
                held = len(codes[0])
                if held > limit:
                    threshold, is_cut = float(np.nextafter(cosines[0][-1], np.float32(2))), True
        best, scores = _best_pairs(codes, cosines, limit + 1)
        return (best[:limit] // size, best[:limit] % size, scores[:limit]), is_cut or len(best) > limit

    def _compared(self, compare: Callable[..., T], queries: np.ndarray, jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        if self._cluster is None:
            return (compare(queries, self._vectors, *job, self._gpu) for job in jobs)
        shared = self._on_workers if queries is self._vectors else self._cluster.broadcast(queries)
        return self._cluster.map(compare, ((shared, self._on_workers, *job, None) for job in jobs))

    @cached_property
    def _on_workers(self) -> Any:
        return self._cluster and self._cluster.broadcast(self._vectors)

    def _blocks(
        self, queries: np.ndarray, among: np.ndarray | None, k: int, floor: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the numbers of some queries, and of some rows that they are to be compared with."""
        groups = [(np.arange(len(queries)), np.arange(len(self._vectors)))]
        if not self.compares_all:
            centroids, members_by_list = self._lists
            self._nprobe = self._nprobe or self._needed_nprobe(queries, k, floor)
            probed = np.vstack([_knn(part, centroids, self._nprobe)[1] for part in _parts(queries, _BLOCK)])
            askers = (rows // self._nprobe for rows in _grouped(probed.ravel(), len(centroids)))
            groups = list(zip(askers, members_by_list, strict=True))
        step = 4 * _BLOCK if self._gpu else _BLOCK
        width = step // 4
        if self.compares_all and not self._gpu and floor == -1 and k <= _FEW_NEIGHBOURS and len(queries) > 2 * _BLOCK:
            step = width = 8 * _BLOCK  # Blocks this large are searched by their codes.
        for asking, members in groups:
            for part in _parts(members if among is None else members[among[members]], step):
                yield from ((own, part) for own in _parts(asking, width))

    @cached_property
    def _lists(self) -> tuple[np.ndarray, list[np.ndarray]]:
        means = find_centroids(self._vectors, round(1.5 * math.sqrt(len(self._vectors))), None)
        return means, _grouped(_knn(self._vectors, means, 1)[1].ravel(), len(means))

    def _needed_nprobe(self, queries: np.ndarray, k: int, floor: float) -> int:
        """Tune on a sample, whose true neighbours are found by brute force."""
        centroids, pool = self._lists[0], queries if floor == -1 else self._vectors
        sample = pool[np.random.default_rng(0).permutation(len(pool))[:_SAMPLE]]
        cosines, rows = _knn(sample, self._vectors, k)
        asking, places = np.nonzero((cosines >= floor) & (cosines < 1 - TIE))
        lists = _knn(self._vectors[rows[asking, places]], centroids, 1)[1].ravel()
        return needed_nprobe(sample @ centroids.T, asking, lists)


def neighbours_on(device: Device, vectors: np.ndarray, queries: int | None = None) -> Neighbours:
    """Search on a GPU if `device` allows one and the job is large enough to repay it."""
    comparisons = len(vectors) * (len(vectors) if queries is None else queries)
    if comparisons <= _WORTH_A_GPU or Hardware(device).device_for(bulk=True) != "cuda":
        return Neighbours(vectors, queries)
    from semsearch.vectors.torch_gpu import GpuVectors

    return Neighbours(vectors, queries, GpuVectors(vectors, torch_devices("cuda")[0]))


def _block_nearest(
    queries: np.ndarray, vectors: np.ndarray, asking: np.ndarray, members: np.ndarray, k: int, gpu: "GpuVectors | None"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    own, most = queries[asking], min(k, len(members))
    search = _knn_by_codes if min(len(asking), len(members)) > _BLOCK and not gpu else _knn
    cosines, found = (gpu and gpu.knn(own, members, most)) or search(own, vectors[members], most)
    return asking, cosines, members[found]


def _block_pairs(
    queries: np.ndarray,
    vectors: np.ndarray,
    asking: np.ndarray,
    members: np.ndarray,
    least: float,
    gpu: "GpuVectors | None",
) -> Pairs:
    if gpu and (pairs := gpu.within(queries[asking], members, least)):
        return asking[pairs[0]], members[pairs[1]], pairs[2]
    index = load_faiss().IndexFlatIP(queries.shape[1])
    index.add(vectors[members])
    starts, found, right = index.range_search(queries[asking], float(np.nextafter(np.float32(least), -2)))
    return asking.repeat(np.diff(starts).astype(np.int64)), members[right], found


def _knn(queries: np.ndarray, vectors: np.ndarray, k: int) -> Any:
    faiss = load_faiss()
    return faiss.knn(queries, vectors, k, faiss.METRIC_INNER_PRODUCT)


def _knn_by_codes(queries: np.ndarray, vectors: np.ndarray, k: int) -> Any:
    """Scan 4-bit codes, and score only the best of them exactly. For many queries it is twice as fast as `_knn`."""
    faiss, dimension = load_faiss(), vectors.shape[1]
    if dimension % 2 or k > _FEW_NEIGHBOURS:
        return _knn(queries, vectors, k)
    index = faiss.index_factory(dimension, f"PQ{dimension // 2}x4fs", faiss.METRIC_L2)
    index.pq.cp.max_points_per_centroid, index.pq.cp.niter = 128, 10
    index.train(vectors)
    index.add(vectors)
    rows = index.search(QUERY_LENGTH * queries, _RESCORED)[1]
    cosines = rescored(queries, rows, vectors.__getitem__)
    best = np.argsort(-cosines, kind="stable")[:, :k]
    return np.take_along_axis(cosines, best, 1), np.take_along_axis(rows, best, 1)


def _best_pairs(codes: list[np.ndarray], cosines: list[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    unique, places = np.unique(np.concatenate(codes), return_index=True)
    scores = np.concatenate(cosines)[places]
    order = np.argsort(-scores, kind="stable")[:count]
    return unique[order], scores[order]


def _grouped(labels: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count))[:-1])


def _parts(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
