import pytest
from llama_index.core import Document, MockEmbedding, StorageContext, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

from semsearch import Encoder, Index, SemsearchError
from semsearch.integrations.llama_index import SemsearchVectorStore
from tests.helpers import MINILM, NOTES, filler


class MiniLm(BaseEmbedding):
    def _get_text_embedding(self, text):
        return Encoder(MINILM).encode([text])[0].tolist()

    _get_query_embedding = _get_text_embedding

    async def _aget_query_embedding(self, text):
        return self._get_text_embedding(text)


@pytest.fixture(params=["the index embeds", "LlamaIndex embeds"])
def built(request, tmp_path):
    is_ours = request.param == "the index embeds"
    documents = [
        Document(id_=id, text=text, metadata={"n": n, "tags": [id, "all"]})
        for n, (id, text) in enumerate(NOTES.items())
    ]
    with Index.create(tmp_path, **{"model": MINILM} if is_ours else {"dimension": 384}) as index:
        yield VectorStoreIndex.from_documents(
            [*documents, Document(id_="long", text=" ".join(filler(100)))],
            StorageContext.from_defaults(vector_store=SemsearchVectorStore(index)),
            embed_model=MockEmbedding(embed_dim=1) if is_ours else MiniLm(),
            transformations=[SentenceSplitter(chunk_size=400, chunk_overlap=0, tokenizer=str.split)],
        )


def sources(built, query="nocturnal birds", **options):
    return [own.node.ref_doc_id for own in built.as_retriever(**{"similarity_top_k": 20} | options).retrieve(query)]


async def test_nodes_come_back_whole_and_go_with_their_document(built):
    [best] = await built.as_retriever(similarity_top_k=1).aretrieve("nocturnal birds")
    assert (best.text, best.metadata, 0.4 < best.score < 1) == (NOTES["owl"], {"n": 3, "tags": ["owl", "all"]}, True)
    store, [long] = built.vector_store, built.as_retriever(similarity_top_k=1).retrieve("the clerk's minutes")
    assert (long.text, len(long.text) > 1000) == (store.get_nodes([long.node_id])[0].text, True)
    assert sources(built, "piano", vector_store_query_mode="sparse") == ["piano"]
    built.delete_ref_doc("long")
    store.delete_nodes([best.node_id])
    assert sorted(sources(built)) == ["bike", "piano", "tax", "tea"]
    store.clear()
    assert sources(built) == []


def test_filters(built):
    def passing(*parts, condition="and"):
        filters = [MetadataFilter(key=key, operator=operator, value=value) for key, operator, value in parts]
        return sorted(set(sources(built, filters=MetadataFilters(filters=filters, condition=condition))))

    assert passing(("n", ">=", 1), ("n", "<", 3)) == ["bike", "tax"]
    assert passing(("n", "in", [0]), ("tags", "contains", "owl"), condition="or") == ["owl", "tea"]
    assert (passing(("tags", "all", ["all", "tax"])), passing(("n", "is_empty", None))) == (["tax"], ["long"])
    with pytest.raises(SemsearchError, match="text_match"):
        passing(("tags", "text_match", "ow"))


def test_a_synced_index_is_searched_as_it_is(handbook):
    built = VectorStoreIndex.from_vector_store(SemsearchVectorStore(handbook), MockEmbedding(embed_dim=1))
    assert (
        built.as_retriever().retrieve("Who pays for the hotel?")[0].metadata["source"]
        == "handbook/people/reisekosten.md"
    )
