"""The layout for many vectors, and its GPU paths, against numpy."""

import shutil
from dataclasses import replace
from unittest.mock import Mock

import faiss
import numpy as np
import pytest

from semsearch import Document, Index, devices
from semsearch.index.derived import vectors as vectors_module
from semsearch.vectors import file as vector_file
from semsearch.vectors import gpu as gpu_module
from semsearch.vectors import gpu_copy, ivf, writer
from semsearch.vectors.arrays import unit_rows
from semsearch.vectors.gpu import Gpu, find_gpu
from tests.helpers import ids

SIZE = 6000
RNG = np.random.default_rng(0)
VECTORS = unit_rows(RNG.normal(size=(60, 128))[np.arange(SIZE + 1500) % 60] + RNG.normal(size=(SIZE + 1500, 128)))
QUERIES = unit_rows(VECTORS[:40] + RNG.normal(size=(40, 128)) / 10)
needs_gpu = pytest.mark.skipif(not find_gpu("auto"), reason="no GPU")


def documents(start, end):
    return [Document(str(n), f"common word{n}", {"n": n, "subject": n % 60}) for n in range(start, end)]


def recall(index, rows, k=10, **options):
    rows = np.array(rows)
    expected = rows[np.argsort(-QUERIES @ VECTORS[rows].T)[:, :k]]
    found = [[int(id) for id in ids(hits)] for hits in index.search_many(vectors=QUERIES, k=k, **options)]
    assert all(len(own) == min(k, len(rows)) and set(own) <= set(rows) for own in found)
    return np.mean([np.isin(best, own).mean() for best, own in zip(expected, found, strict=True)])


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "EXACT_ROWS", 2000)
        patch.setattr(vector_file, "SCORED_DIRECTLY", 50)
        patch.setattr(vectors_module, "SCORED_DIRECTLY", 50)
        yield


@pytest.fixture(scope="module")
def built(tmp_path_factory, small_limits):
    with Index.create(tmp_path_factory.mktemp("built"), dimension=128) as index:
        index.add(documents(0, SIZE), VECTORS[:SIZE])
    return index.path


@pytest.fixture
def index(built, tmp_path):
    with Index.open(shutil.copytree(built, tmp_path / "index")) as opened:
        yield opened


def files(index):
    return {path.suffix: path.name for path in index.path.glob("vectors-*")}


def test_the_recall_is_high_at_any_depth(index):
    assert (index.info().approximate, index.info().recall >= 0.98) == (True, True)
    assert recall(index, range(SIZE)) >= 0.98
    assert recall(index, range(SIZE), k=2500) >= 0.98


@pytest.mark.parametrize("fault", [{}, {"centroid_gap": 0}, {"nprobe": 20}, {"margin": 0}], ids=str)
def test_info_shows_the_recall_that_searches_have(tmp_path, monkeypatch, fault):
    """Also where the tuner has gone wrong, which its own figures would not show."""
    monkeypatch.setattr(writer, "tune_ivf", lambda *given: replace(ivf.tune_ivf(*given), **fault))
    rng = np.random.default_rng(3)
    vectors, queries = np.split(unit_rows(1 + rng.normal(size=(SIZE + 500, 128))), [SIZE])
    expected = np.argsort(-queries @ vectors.T)[:, :10].astype(str)
    with Index.create(tmp_path, dimension=128) as index:
        index.add(documents(0, SIZE), vectors)
        found = map(ids, index.search_many(vectors=queries))
        true_recall = np.mean([np.isin(best, own).mean() for best, own in zip(expected, found, strict=True)])
        assert index.info().recall == pytest.approx(true_recall, abs=0.03 if fault else 0.01)
        assert (true_recall > 0.98) == (not fault)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"n": {"$lt": 7}}, range(7)),
        ({"subject": 59}, range(59, SIZE, 60)),  # All of them far from every query.
        ({"n": {"$gte": 3000}}, range(3000, SIZE)),
        ({"n": {"$ne": 0}}, range(1, SIZE)),
    ],
)
def test_filters_are_right_at_every_selectivity(index, where, rows):
    assert recall(index, rows, where=where) >= 0.98
    for mode in ("keyword", "hybrid"):
        found = ids(index.search("common word0", 5, vector=QUERIES[0], mode=mode, where=where))
        assert (len(found), {int(id) for id in found} <= set(rows)) == (5, True)


def test_cores_that_share_a_scan_give_the_same_hits(index, monkeypatch):
    asked = [{}, {"where": {"n": {"$gte": 3000}}}]
    alone = [[index.search(vector=query, **options) for query in QUERIES] for options in asked]
    monkeypatch.setattr(ivf, "CORES", 3)
    monkeypatch.setattr(ivf, "_BYTES_A_THREAD", 1)
    assert [[index.search(vector=query, **options) for query in QUERIES] for options in asked] == alone


def test_queries_far_from_every_passage_keep_the_recall(index):
    queries = unit_rows(np.random.default_rng(5).normal(size=(200, 128)))
    expected = np.argsort(-queries @ VECTORS[:SIZE].T)[:, :10].astype(str)
    found = map(ids, index.search_many(vectors=queries))
    assert np.mean([np.isin(best, own).mean() for best, own in zip(expected, found, strict=True)]) >= 0.98


def test_one_document_rebuilds_nothing_and_many_only_extend_the_files(index):
    before = files(index)
    index.remove([str(n) for n in range(40)])
    index.add(documents(SIZE, SIZE + 1), VECTORS[SIZE : SIZE + 1])
    assert files(index) == before
    assert ids(index.search(vector=VECTORS[SIZE], k=1)) == [str(SIZE)]
    with (index.path / before[".f16"]).open("ab") as file:
        file.write(b"what a killed writer left")
    index.add(documents(SIZE + 1, len(VECTORS)), VECTORS[SIZE + 1 :])
    assert (files(index)[".f16"], files(index)[".faiss"] != before[".faiss"]) == (before[".f16"], True)
    assert recall(index, range(40, len(VECTORS))) >= 0.98


def test_a_few_more_only_append_their_codes(index, monkeypatch):
    monkeypatch.setattr("semsearch.index.derived.vectors._MOST_RECENT", 10)
    before = files(index)
    for start in (SIZE, SIZE + 50):
        index.add(documents(start, start + 50), VECTORS[start : start + 50])
        with (codes := index.path / files(index)[".codes"]).open("ab") as file:
            file.write(b"what a killed writer left")
    assert files(index) == before | {".codes": codes.name}
    for is_damaged in (False, True):
        with Index.open(index.path) as other:
            found = other.search_many(vectors=VECTORS[SIZE : SIZE + 100], k=1)
            assert [hit.id for [hit] in found] == [str(n) for n in range(SIZE, SIZE + 100)]
            assert (recall(other, range(SIZE + 100)) >= 0.98, codes.exists()) == (True, not is_damaged)
        is_damaged or codes.write_bytes(codes.read_bytes()[::-1])


def test_it_is_exact_again_once_most_are_deleted(index):
    index.remove([str(n) for n in range(1500, SIZE)])
    assert not index.info().approximate
    assert recall(index, range(1500)) > 0.99


@pytest.mark.parametrize("suffix", [".f16", ".faiss"])
def test_a_file_cut_in_half_is_rebuilt(index, suffix):
    path = index.path / files(index)[suffix]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert recall(index, range(SIZE)) >= 0.98
    assert not path.exists()


class TwoProcessorsAsGpus(Gpu):
    """Takes the GPUs' branches with FAISS's CPU indexes, and has no memory for some kinds."""

    def __init__(self, too_large):
        super().__init__([0, 1])
        self.too_large = too_large

    def clone(self, index, device):
        if isinstance(index, self.too_large):
            raise RuntimeError("out of memory")
        return faiss.clone_index(index)


@pytest.mark.parametrize(
    ("gpu", "is_used"),
    [
        (TwoProcessorsAsGpus(()), True),
        (TwoProcessorsAsGpus(faiss.IndexFlat), True),
        (TwoProcessorsAsGpus(faiss.Index), False),
        pytest.param(find_gpu("auto"), True, marks=[pytest.mark.gpu, needs_gpu]),
    ],
    ids=["flat", "lists", "no memory", "real"],
)
@pytest.mark.parametrize(
    ("where", "rows"),
    [(None, range(40, SIZE)), ({"subject": 59}, range(59, SIZE, 60)), ({"n": {"$gt": 99}}, range(100, SIZE))],
)
def test_a_large_batch_goes_to_the_gpu_at_once_and_gets_the_same_answers(
    index, monkeypatch, caplog, gpu, is_used, where, rows
):
    monkeypatch.setattr(gpu_copy, "find_gpu", lambda _: gpu)
    monkeypatch.setattr(gpu_copy, "_SHARD_ROWS", 2500)
    monkeypatch.setattr(gpu, "_has_warned", False)
    on_cpu, candidates = [], vector_file.VectorReader.candidates
    monkeypatch.setattr(
        vector_file.VectorReader, "candidates", lambda *given: on_cpu.append(len(given[1])) or candidates(*given)
    )
    index.remove([str(n) for n in range(40)])
    first = index.search(vector=QUERIES[0], where=where)
    assert index.search_many(vectors=np.tile(QUERIES, (6, 1)), where=where)[0] == first
    assert recall(index, rows, where=where) >= 0.98
    assert on_cpu == ([1] if is_used else [1, 240, 40])
    assert ("failed on the GPU" in caplog.text) == bool(getattr(gpu, "too_large", None))
    assert recall(index, rows, k=2500, where=where) >= 0.98


def test_a_card_that_is_nearly_full_is_left_alone(index, monkeypatch, caplog):
    monkeypatch.setattr(devices, "free_bytes", lambda _: 10**9)
    monkeypatch.setattr(faiss, "StandardGpuResources", pytest.fail, raising=False)
    monkeypatch.setattr(gpu_copy, "find_gpu", lambda _: Gpu([0]))
    monkeypatch.setattr(gpu_copy, "_FEWEST_QUERIES", 0)
    assert recall(index, range(SIZE)) >= 0.98
    assert "only 1.0 GB free" in caplog.text


def test_resources_that_failed_to_start_are_not_used_again(monkeypatch):
    made = []
    monkeypatch.setattr(devices, "free_bytes", lambda _: 10**10)
    failing = {"getDefaultStream.side_effect": RuntimeError("out of memory")}
    monkeypatch.setattr(faiss, "StandardGpuResources", lambda: made.append(Mock(**failing)) or made[-1], raising=False)
    gpu = Gpu([0])
    assert [ivf.find_centroids(VECTORS, 20, gpu).shape for _ in range(2)] == [(20, 128)] * 2
    assert [each.getDefaultStream.call_count for each in made] == [1, 1]


def test_faiss_leaves_out_a_card_that_it_would_abort_on(monkeypatch, caplog):
    monkeypatch.setattr(devices, "cards", lambda: [devices.Card(0, "GTX 1080", (6, 1)), devices.Card(1, "T4", (7, 5))])
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 2)
    assert gpu_module._gpu.__wrapped__().devices == [1]
    assert "GTX 1080: it needs compute capability 7.0" in caplog.text


@pytest.mark.gpu
@needs_gpu
def test_a_copy_on_the_gpu_takes_about_the_size_of_its_vectors(tmp_path):
    vectors = unit_rows(np.random.default_rng(0).standard_normal((300_000, 384), np.float32))
    file = Mock(files=Mock(rows=len(vectors), tuning=None), vectors=vectors.__getitem__, index=Mock(d=384))
    gpu_copy.GpuCopy(file, "cuda", np.arange(10)).candidates(vectors[:300], 1)  # Starts FAISS on the card.
    free, copy = devices.free_bytes(0), gpu_copy.GpuCopy(file, "cuda")
    assert (copy.candidates(vectors[::500], 1)[:, 0] == np.arange(0, len(vectors), 500)).all()
    assert 0.9 < (free - devices.free_bytes(0)) / (vectors.nbytes / 2) < 1.2


@pytest.mark.gpu
@needs_gpu
def test_a_really_full_card_leaves_the_search_to_the_cpu(index, monkeypatch, caplog):
    import torch

    monkeypatch.setattr(gpu_copy, "find_gpu", lambda _: Gpu([0]))
    monkeypatch.setattr(gpu_copy, "_FEWEST_QUERIES", 0)
    taken = torch.empty(devices.free_bytes(0) - 300_000_000, dtype=torch.uint8, device="cuda")
    try:
        assert recall(index, range(SIZE)) >= 0.98
    finally:
        del taken
        torch.cuda.empty_cache()
    assert "failed on the GPU" in caplog.text


@pytest.mark.gpu
@needs_gpu
def test_lists_made_on_the_gpu_serve_the_cpu(built, caplog):
    with Index.open(built, device="cpu") as index:
        assert recall(index, range(SIZE)) >= 0.98
    assert find_gpu("auto").train(faiss.Clustering(128, 50), VECTORS)


@pytest.mark.parametrize("distinct", [1, 2, 200])
@pytest.mark.parametrize("dimension", [2, 7, 128])
def test_an_index_that_is_nearly_all_copies_of_one_vector(tmp_path, distinct, dimension):
    vectors = unit_rows(VECTORS[np.minimum(np.arange(3000), distinct - 1), :dimension])
    with Index.create(tmp_path, dimension=dimension) as index:
        index.add(documents(0, 3000), vectors)
        queries = vectors[[0, 1, 100, 2999]]
        found = [[hit.similarity for hit in hits] for hits in index.search_many(vectors=queries, k=3)]
        assert (index.path / files(index)[".f16"]).stat().st_size == np.unique(vectors.astype("<f2"), axis=0).nbytes
    assert np.array(found) == pytest.approx(-np.sort(-queries @ vectors.T)[:, :3], abs=2e-3)


@pytest.mark.parametrize("near_last", [False, True])
@pytest.mark.parametrize("in_steps", [False, True])
def test_thousands_of_copies_crowd_out_nothing(tmp_path, in_steps, near_last):
    """Added last and in steps, the near copies are a dense cluster that the tuner has never seen."""
    rng = np.random.default_rng(1)
    near = unit_rows(VECTORS[0] + rng.normal(size=(400, 128)) / 30)
    vectors = np.vstack([near, rng.permutation(np.vstack([VECTORS[:3000], np.tile(VECTORS[0], (3000, 1))]))])
    vectors = vectors[::-1] if near_last else vectors
    queries, numbers = unit_rows(VECTORS[0] + rng.normal(size=(30, 128)) / 5), np.arange(len(vectors))
    with Index.create(tmp_path, dimension=128) as index:
        for start, end in [(0, 4000), (4000, 5200), (5200, 6400)] if in_steps else [(0, 6400)]:
            index.add(documents(start, end), vectors[start:end])
        index.remove(map(str, numbers[::11]))
        assert (index.info().approximate, index._database.state().vector_files.rows) == (True, 3400)
        for where, is_passing in ((None, numbers >= 0), ("subject<20", numbers % 60 < 20)):
            cosines = np.where(is_passing & (numbers % 11 > 0), queries @ vectors.T, -1)
            results = index.search_many(vectors=queries, where=where)
            found = np.take_along_axis(cosines, np.array([ids(hits) for hits in results], int), 1)
            assert (found > np.sort(cosines)[:, -10:-9] - 1e-3).mean() > 0.98
            assert results[:3] == [index.search(vector=query, where=where) for query in queries[:3]]
