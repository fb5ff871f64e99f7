"""Find groups among vectors, and how many there are."""

import math

import numpy as np

from semsearch.encoding.unit import unit_rows
from semsearch.index.faiss_library import load_faiss

_MOST_POINTS = 3000  # The tree takes quadratic time, so more vectors than this are first merged by k-means.
_MOST_CLUSTERS = 100
_NEARLY_BEST = 0.9


def find_clusters(vectors: np.ndarray, count: int | None) -> np.ndarray:
    """Return each row's cluster, numbered from the largest: Ward's tree, cut where the silhouette is best."""
    from scipy.cluster.hierarchy import fcluster, linkage

    points, owners = _points(vectors)
    if len(points) < (2 if count else 3):
        return np.zeros(len(vectors), dtype=int)
    tree = linkage(points, "ward")
    if count:
        numbers = fcluster(tree, min(count, len(points)), "maxclust")
    else:
        most = min(len(points) - 1, _MOST_CLUSTERS, max(len(points) // 3, 2), math.ceil(2.5 * math.sqrt(len(vectors))))
        cuts = [fcluster(tree, size, "maxclust") for size in np.unique(np.geomspace(2, most, 40).round())]
        numbers = _best_cut(points, cuts)
    _, numbers, sizes = np.unique(_settled(vectors, numbers[owners]), return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[numbers]


def _settled(vectors: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The tree never undoes a merge, so move each vector to the cluster whose centre it is closest to."""
    for _ in range(3):
        centres = unit_rows(np.array([vectors[numbers == number].sum(axis=0) for number in np.unique(numbers)]))
        numbers = (vectors @ centres.T).argmax(axis=1)
    return numbers


def _points(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return few enough distinct points, and the one that stands for each vector."""
    if len(vectors) > _MOST_POINTS:
        count = min(_MOST_POINTS // 2, len(vectors) // 4)
        means = load_faiss().Kmeans(vectors.shape[1], count, niter=10, spherical=True, min_points_per_centroid=1)
        means.train(vectors)
        used, owners = np.unique(means.assign(vectors)[1], return_inverse=True)
        return means.centroids[used], owners
    points, owners = np.unique(vectors, axis=0, return_inverse=True)
    return points, owners.ravel()


def _best_cut(points: np.ndarray, cuts: list[np.ndarray]) -> np.ndarray:
    """Of the cuts that separate about as well as the best, take the one with the fewest clusters."""
    from sklearn.metrics import silhouette_score

    distances = np.maximum(1 - points @ points.T, 0)
    np.fill_diagonal(distances, 0)
    scores = [silhouette_score(distances, cut, metric="precomputed") if cut.max() > 1 else -1 for cut in cuts]
    return next(
        cut for cut, score in zip(cuts, scores, strict=True) if score >= min(max(scores), _NEARLY_BEST * max(scores))
    )
