"""A batch of queries is searched as one matrix, and each query gets what it would get alone."""

import numpy as np
import pytest

from semsearch import Document, Index
from semsearch.index.search import ranking
from semsearch.vectors import file, writer
from semsearch.vectors.arrays import unit_rows
from tests.helpers import MINILM, NOTES, filler, ids

RNG = np.random.default_rng(1)
VECTORS = unit_rows(RNG.normal(size=(50, 96))[np.arange(3300) % 50] + RNG.normal(size=(3300, 96)))
VECTORS[200:260] = VECTORS[199]
QUERIES = unit_rows(np.vstack([VECTORS[170:200] + RNG.normal(size=(30, 96)) / 10, RNG.normal(size=(30, 96))]))
TEXTS = filler(len(VECTORS))


@pytest.fixture(scope="module", params=["exact", "approximate"])
def index(request, tmp_path_factory):
    """It has copies of one vector, deleted passages, and some that are newer than its files."""
    with (
        pytest.MonkeyPatch.context() as patch,
        Index.create(tmp_path_factory.mktemp("i"), dimension=96, device="cpu") as index,
    ):
        patch.setattr(writer, "EXACT_ROWS", 1000 if request.param == "approximate" else 5000)
        patch.setattr(file, "SCORED_DIRECTLY", 100)
        for rows in (range(3000), range(3000, 3300)):
            index.add([Document(str(n), TEXTS[n], {"n": n}) for n in rows], VECTORS[rows])
        index.remove([str(n) for n in range(0, 3300, 17)])
        assert index.info().approximate == (request.param == "approximate")
        yield index


@pytest.mark.parametrize("mode", ["dense", "hybrid", "keyword"])
@pytest.mark.parametrize(
    "options", [{}, {"k": 150}, {"where": "n<60"}, {"where": "n>1500"}, {"where": "n>3100"}, {"where": "n<0"}], ids=str
)
def test_a_batch_gives_what_single_searches_give(index, mode, options):
    texts = TEXTS[: len(QUERIES)]
    alone = [
        index.search(text, vector=vector, mode=mode, **options) for text, vector in zip(texts, QUERIES, strict=True)
    ]
    assert index.search_many(texts, vectors=QUERIES, mode=mode, **options) == alone
    assert all(alone) == (options != {"where": "n<0"})


def test_a_batch_in_parts_with_a_floor_agrees_with_numpy(index, monkeypatch):
    monkeypatch.setattr(ranking, "_QUERIES_AT_ONCE", 7)
    cosines = np.where(np.arange(len(VECTORS)) % 17, QUERIES[:29] @ VECTORS.T, -1)
    for hits, own in zip(index.search_many(vectors=QUERIES[:29], min_similarity=0.5), cosines, strict=True):
        expected = [score for score in -np.sort(-own)[:10] if score >= 0.5]
        assert [hit.similarity for hit in hits] == pytest.approx(expected, abs=1e-3)
        assert [hit.text for hit in hits] == [TEXTS[int(id)] for id in ids(hits)]


def test_queries_that_find_one_passage_do_not_share_its_metadata(index):
    [first], [second] = index.search_many(vectors=QUERIES[[0, 0]], k=1)
    assert (first == second, first.metadata is second.metadata) == (True, False)


def test_hits_from_short_and_long_documents_hold_their_own_text(tmp_path, device):
    paragraphs = [f"Größe {n}: " + " ".join(filler(18, n)) for n in range(40)]
    texts = {"long": "\n\n".join(paragraphs), "short": "\n\n".join(paragraphs[:3]), "odd": " naïve \0 text "} | NOTES
    with Index.create(tmp_path, MINILM, device=device) as index:
        index.add([Document(id, text) for id, text in texts.items()])
        for hits in index.search_many(["the board", "owls"], 100, per_document=0):
            assert len(hits) == index.info().passages
            assert all(hit.text == texts[hit.id][hit.start : hit.end] for hit in hits)
        reranked = {"k": 2, "rerank": "cross-encoder/ms-marco-MiniLM-L6-v2"}
        queries = ["When do owls hunt?", "How long does tea steep?"]
        assert [ids(hits)[0] for hits in index.search_many(queries, **reranked)] == ["owl", "tea"]
