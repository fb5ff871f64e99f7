"""An index as a LangChain vector store."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from semsearch.choices import Role
from semsearch.document import Document as OwnDocument
from semsearch.document import document_ids
from semsearch.errors import SemsearchError, needing_extra
from semsearch.files import PathLike
from semsearch.index import Hit, Index, Where
from semsearch.integrations.hits import cited_metadata, falling_scores

with needing_extra("langchain"):
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.vectorstores import VectorStore


@dataclass(frozen=True)
class LangChainEmbedder:
    """LangChain's `Embeddings`, as the `encoder` of an index."""

    embeddings: Embeddings
    name: str

    def encode(self, texts: list[str], role: Role) -> list[list[float]]:
        return [*map(self.embeddings.embed_query, texts)] if role == "query" else self.embeddings.embed_documents(texts)


class SemsearchVectorStore(VectorStore):
    """Searches are hybrid, and give passages. They take a `filter`, and the options of `Index.search`."""

    def __init__(self, index: Index) -> None:
        self.index = index

    @property
    def embeddings(self) -> Embeddings | None:
        own = (model := self.index.model) and model.embedder
        return own.embeddings if isinstance(own, LangChainEmbedder) else None

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        path: PathLike = ":memory:",
        **options: Any,
    ) -> Self:
        """Make an index, with the options of `Index.create`. Without an `embedding` it has the default model."""
        if embedding is not None:
            model = getattr(embedding, "model_name", None) or getattr(embedding, "model", None)
            name = type(embedding).__name__ + (f" {model}" if isinstance(model, str) else "")
            options["encoder"] = LangChainEmbedder(embedding, name)
        store = cls(Index.create(path, **options))
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        **_: Any,
    ) -> list[str]:
        """As in other stores, a text without an id gets a random one, so equal texts stay apart."""
        texts = list(texts)
        if any(given and len(given) != len(texts) for given in (ids, metadatas)):
            raise SemsearchError(f"There are {len(texts):,} texts, so there must be as many ids and metadatas.")
        rows = zip(ids or [None] * len(texts), texts, metadatas or [{}] * len(texts), strict=True)
        return self.index.add(
            OwnDocument(str(uuid.uuid4()) if id is None else id, text, metadata) for id, text, metadata in rows
        )

    def delete(self, ids: list[str] | None = None, *, filter: Where | None = None, **options: Any) -> bool:
        """Delete by id, by filter, or by both at once. An unknown id is no error, but to name nothing is one."""
        if options:
            raise SemsearchError(f"delete takes ids and filter, not {min(options)}.")
        where: Any = [{} if ids is None else {"$id": ids}, filter or {}]
        self.index.remove(where=where)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found = filter(None, map(self.index.get, document_ids(ids)))
        return [Document(own.text, id=own.id, metadata=dict(own.metadata)) for own in found]

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        return list(map(_document, self._hits(query, k, **options)))

    def similarity_search_with_score(self, query: str, k: int = 4, **options: Any) -> list[tuple[Document, float]]:
        hits = self._hits(query, k, **options)
        return list(zip(map(_document, hits), falling_scores(hits), strict=True))

    def similarity_search_by_vector(self, embedding: list[float], k: int = 4, **options: Any) -> list[Document]:
        return list(map(_document, self._hits(None, k, vector=embedding, **options)))

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        """Pick hits that are close to the query and far from each other, by their stored vectors."""
        hits = self._hits(query, max(k, fetch_k), **options)
        stored = {(own.id, own.start): own.vector for own in self.index.passages({"$id": [hit.id for hit in hits]})}
        hits = [hit for hit in hits if (hit.id, hit.start) in stored]
        vectors, chosen = np.array([stored[hit.id, hit.start] for hit in hits]), [0][: min(k, len(hits))]
        while len(chosen) < min(k, len(hits)):
            overlap = (vectors @ vectors[chosen].T).max(axis=1)
            gains = lambda_mult * np.array([hit.similarity or 0 for hit in hits]) - (1 - lambda_mult) * overlap
            gains[chosen] = -np.inf
            chosen.append(int(gains.argmax()))
        return [_document(hits[place]) for place in chosen]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda score: min(1.0, max(0.0, score))

    def _hits(self, query: str | None, k: int, filter: Where | None = None, **options: Any) -> list[Hit]:
        """`score_threshold` and `fetch_k` are LangChain's names, which callers pass to any store."""
        options = {"per_document": 0, "min_similarity": options.pop("score_threshold", None), **options}
        options.pop("fetch_k", None)
        where: Any = [filter or {}, options.pop("where", None) or {}]
        return self.index.search(query, k, where=where, **options)


def _document(hit: Hit) -> Document:
    return Document(hit.text, id=hit.id, metadata=cited_metadata(hit))
