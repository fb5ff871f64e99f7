import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores.utils import maximal_marginal_relevance
from langchain_tests.integration_tests import VectorStoreIntegrationTests

from semsearch import SemsearchError
from semsearch.encoding.encoder import Encoder
from semsearch.integrations.langchain import SemsearchVectorStore
from tests.helpers import MINILM, NOTES


class TestStandard(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, index):
        return SemsearchVectorStore(index)


def test_a_retriever_cites_the_file(handbook):
    retriever = SemsearchVectorStore(handbook).as_retriever(search_kwargs={"k": 2, "filter": {"lang": "de"}})
    found = retriever.invoke("Who pays for the hotel?")
    assert [own.metadata["source"] for own in found] == ["handbook/people/reisekosten.md"] * 2
    assert "Hotel" in found[0].page_content and found[0].metadata["line"] > 1


def test_scores_thresholds_diversity_and_deleting(index):
    store = SemsearchVectorStore(index)
    texts = [NOTES["owl"], NOTES["owl"], "Bats catch moths in the dark.", NOTES["tax"]]
    ids = store.add_texts(texts, [{"n": n} for n in range(4)])
    scores = [score for _, score in store.similarity_search_with_score("owls at night")]
    assert scores == sorted(scores, reverse=True) and scores[0] == index.search("owls at night")[0].similarity
    assert len(store.similarity_search_with_relevance_scores("owls at night", score_threshold=0.6)) == 2
    query, *vectors = Encoder(MINILM).encode(["hunters of the night", *texts])
    for share in (0.2, 0.7, 1):
        found = store.max_marginal_relevance_search("hunters of the night", 2, lambda_mult=share)
        expected = maximal_marginal_relevance(query, vectors, share, 2)
        assert [own.page_content for own in found] == [texts[at] for at in expected]
    with pytest.raises(SemsearchError, match="empty"):
        store.delete()
    store.delete([])
    store.delete(ids[:2], filter={"n": {"$gt": 0}})
    assert [own.id for own in store.get_by_ids(ids)] == [ids[0], *ids[2:]]


def test_langchains_own_embeddings_can_be_the_encoder():
    store = SemsearchVectorStore.from_texts(list(NOTES.values()), DeterministicFakeEmbedding(size=32), ids=list(NOTES))
    with store.index:
        [(found, score)] = store.similarity_search_with_score(NOTES["tea"], 1, mode="dense")
        assert (found.id, score) == ("tea", pytest.approx(1, abs=1e-3))
        assert store.similarity_search_by_vector(store.embeddings.embed_query(NOTES["tax"]), 1)[0].id == "tax"
        assert store.similarity_search("tea", filter={"tenant": "none"}, where=None, fetch_k=9) == []
