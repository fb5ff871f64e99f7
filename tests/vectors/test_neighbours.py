import numpy as np
import pytest
import torch

from semsearch.vectors import neighbours
from semsearch.vectors.arrays import unit_rows
from semsearch.vectors.neighbours import Neighbours
from semsearch.vectors.torch_gpu import GpuVectors


class FullGpu(GpuVectors):
    """Holds the vectors, and has no room for a product."""

    def _cosines(self, queries, members):
        raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.fixture(scope="module")
def vectors():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(600, 24))
    return unit_rows(centres[np.minimum(rng.integers(620, size=5000), 599)] + 0.25 * rng.normal(size=(5000, 24)))


@pytest.fixture(params=["exact", "lists", "as on a gpu", "full gpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def search(request, vectors, monkeypatch):
    if request.param == "lists":
        monkeypatch.setattr(neighbours, "EXACT_PAIRS", 0)
    gpus = {
        "as on a gpu": GpuVectors(vectors, "cpu"),
        "full gpu": FullGpu(vectors, "cpu"),
        "gpu": GpuVectors(vectors, "cuda"),
    }
    found = Neighbours(vectors, gpu=gpus.get(request.param))
    assert found.compares_all == (request.param != "lists")
    return found


def test_pairs_are_those_of_a_matrix_product(search, vectors):
    cosines = np.triu(vectors @ vectors.T, 1)
    (left, right, scores), is_cut = search.pairs(0.9, 10**6)
    expected, found = set(zip(*np.nonzero(cosines >= 0.90001), strict=True)), set(zip(left, right, strict=True))
    assert len(expected - found) <= (0 if search.compares_all else 0.01 * len(expected))
    assert (len(found), is_cut) == (len(left), False)
    assert scores == pytest.approx(cosines[left, right], abs=1e-5)
    assert scores.min() >= 0.9
    assert (np.diff(scores) <= 0).all()


def test_a_limit_keeps_the_best_pairs_and_says_so(search, vectors):
    (_, _, scores), is_cut = search.pairs(0.8, 50)
    assert is_cut
    assert scores == pytest.approx(-np.sort(-np.triu(vectors @ vectors.T, 1), axis=None)[:50], abs=1e-3)


def test_the_nearest_are_found_among_the_allowed(search, vectors):
    among = np.arange(len(vectors)) % 2 == 1
    _, rows = search.nearest(vectors[:600:2], 2, among)
    expected = np.argsort(-np.where(among, vectors[:600:2] @ vectors.T, -2))[:, :2]
    assert np.mean(rows == expected) >= (1 if search.compares_all else 0.97)


@pytest.mark.parametrize("threshold", [0.985, 1.1])
def test_the_ordinary_case_of_few_pairs_or_none(search, vectors, threshold):
    cosines = np.triu(vectors @ vectors.T, 1)
    (left, right, _), _ = search.pairs(threshold, 10**6)
    assert (cosines[left, right] > threshold - 1e-5).all()
    assert len(left) >= (1 if search.compares_all else 0.99) * (cosines >= threshold + 1e-5).sum()


def test_many_queries_for_a_few_neighbours_go_by_codes_and_find_nearly_all():
    rng = np.random.default_rng(0)
    left, right = np.split(unit_rows(rng.normal(size=(18_000, 30)) @ rng.normal(size=(30, 96))), 2)
    cosines, rows = Neighbours(right).nearest(left, 4)
    expected = np.argsort(-left[:500] @ right.T)[:, :4]
    assert (rows[:500] == expected).mean() > 0.995
    assert cosines == pytest.approx(np.einsum("ij,ikj->ik", left, right[rows]), abs=1e-5)
