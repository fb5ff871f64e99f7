"""Group items by subject, and name each group."""

import logging
import math
from collections import Counter
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import regex

from semsearch.choices import SENTENCE_MODEL
from semsearch.errors import SemsearchError
from semsearch.mining.items import ItemSource, read_items
from semsearch.mining.space import MiningOptions, VectorSpace
from semsearch.sequences import shortened
from semsearch.sources import TABLES, Target, check_targets, with_columns, write_table
from semsearch.text import STOP_WORDS
from semsearch.vectors import load_faiss, unit_rows

log = logging.getLogger(__name__)

_MOST_POINTS = 3000  # The tree takes quadratic time, so more vectors than this are first merged by k-means.
_MOST_CLUSTERS = 100
_NEARLY_BEST = 0.9

_TYPICAL = 200
_LABEL_WORDS = 3
_LONGEST_LABEL = 50
_LABEL_WORD = regex.compile(r"\b[[\p{L}\p{M}\u200c]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{3,30}\b", regex.V1)
_STOP_WORDS = frozenset(word for words in STOP_WORDS.values() for word in words.split())


@dataclass(frozen=True, slots=True)
class Member:
    id: str
    cluster: int | None
    """Clusters count from 0, the largest first. None for an item with no readable text."""
    label: str | None


def cluster(
    source: ItemSource,
    *,
    clusters: int | None = None,
    out: Target = None,
    plot: Target = None,
    force: bool = False,
    **options: Unpack[MiningOptions],
) -> list[Member]:
    """Group the items by subject. Without `clusters`, their number is the one that separates them best."""
    if clusters is not None and clusters < 1:
        raise SemsearchError("--clusters must be at least 1.")
    check_targets([(out, TABLES), (plot, {".png", ".svg", ".pdf"})], [source], force)
    items = read_items(source, options.get("text"), options.get("id"))
    space = VectorSpace(SENTENCE_MODEL, options, items)
    rows = np.flatnonzero(space.readable(items))
    vectors = space.vectors(items, rows)
    numbers = find_clusters(vectors, clusters)
    labels = label_clusters([items.texts[row] for row in rows], vectors, numbers)
    if clusters and len(labels) < clusters:
        log.warning("The items fall into only %d clusters, not %d.", len(labels), clusters)
    found = dict(zip(rows.tolist(), numbers.tolist(), strict=True))
    members = [
        Member(id, found.get(row), labels[found[row]] if row in found else None) for row, id in enumerate(items.ids)
    ]
    if out is not None:
        write_table(
            out, with_columns(items.rows, [{"cluster": member.cluster, "label": member.label} for member in members])
        )
    if plot is not None:
        from semsearch.mining.plot import draw_map

        draw_map(plot, vectors, numbers, labels)
    return members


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
    """Move each vector to the cluster with the closest centre, since Ward's tree never undoes a merge."""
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


def label_clusters(texts: list[str], vectors: np.ndarray, numbers: np.ndarray) -> list[str]:
    """Name each cluster by the words that set it apart, or if its texts share none, by its most central text."""
    typical = []
    for number in range(numbers.max(initial=-1) + 1):
        rows = np.flatnonzero(numbers == number)
        central = rows[np.argsort(-(vectors[rows] @ vectors[rows].mean(axis=0)), kind="stable")]
        typical.append([texts[row] for row in central[:: math.ceil(len(rows) / _TYPICAL)]])
    counts = [Counter(word for text in own for word in _words(text)) for own in typical]
    shares: Counter[str] = Counter()
    for own, count in zip(typical, counts, strict=True):
        shares.update({word: times / len(own) for word, times in count.items()})
    labels = []
    for own, count in zip(typical, counts, strict=True):
        shared = [word for word, times in count.items() if times >= max(2, len(own) / 20)]
        best: dict[str, str] = {}
        for word in sorted(shared, key=lambda word: -(count[word] ** 2) / shares[word]):
            best.setdefault(word[:5].removesuffix("s"), word)
        opening = own[0].lstrip("=+-@# \t\n")  # A spreadsheet must not take a label for a formula.
        labels.append(", ".join(list(best.values())[:_LABEL_WORDS]) or shortened(opening, _LONGEST_LABEL))
    return labels


def _words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(_LABEL_WORD.findall(text[:5000].lower())) if word not in _STOP_WORDS]
