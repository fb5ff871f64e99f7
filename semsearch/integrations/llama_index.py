"""An index as a LlamaIndex vector store."""

from collections.abc import Mapping, Sequence
from typing import Any

from semsearch.choices import Mode
from semsearch.document import Document
from semsearch.errors import SemsearchError, needing_extra
from semsearch.index import Index
from semsearch.integrations.hits import cited_metadata, falling_scores

with needing_extra("llama-index"):
    from llama_index.core.bridge.pydantic import PrivateAttr
    from llama_index.core.schema import BaseNode, TextNode
    from llama_index.core.vector_stores import types
    from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

_MODES: dict[str, Mode] = {"default": "hybrid", "hybrid": "hybrid", "sparse": "keyword", "text_search": "keyword"}
_OPERATORS = {
    "==": "$eq", "!=": "$ne", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte",
    "in": "$in", "nin": "$nin", "any": "$in", "contains": "$eq",
}  # fmt: skip


class SemsearchVectorStore(types.BasePydanticVectorStore):
    """Each node is a document. An index with a model embeds for itself; one without takes LlamaIndex's vectors."""

    stores_text: bool = True
    _index: Index = PrivateAttr()

    def __init__(self, index: Index) -> None:
        super().__init__(stores_text=True, is_embedding_query=index.model is None)
        self._index = index

    @property
    def client(self) -> Index:
        return self._index

    def add(self, nodes: Sequence[BaseNode], **_: Any) -> list[str]:
        return self._index.add(
            (Document(own.node_id, own.get_content(), node_to_metadata_dict(own, remove_text=True)) for own in nodes),
            [node.get_embedding() for node in nodes] if self.is_embedding_query else None,
        )

    def delete(self, ref_doc_id: str, **_: Any) -> None:
        self._index.remove(where={"ref_doc_id": ref_doc_id})

    def delete_nodes(
        self, node_ids: list[str] | None = None, filters: types.MetadataFilters | None = None, **_: Any
    ) -> None:
        self._index.remove(where=_where(node_ids, filters))

    def clear(self) -> None:
        """Remove every node. What was synced from files stays."""
        self._index.remove(where={"_node_type": {"$exists": True}})

    def get_nodes(
        self, node_ids: list[str] | None = None, filters: types.MetadataFilters | None = None
    ) -> list[BaseNode]:
        return [_node(own.id, own.text, own.metadata) for own in self._index.documents(_where(node_ids, filters))]

    def query(self, query: types.VectorStoreQuery, **options: Any) -> types.VectorStoreQueryResult:
        """`options` are those of `Index.search`, which a retriever takes as `vector_store_kwargs`."""
        if query.mode.value not in _MODES:
            raise SemsearchError(f"The mode must be one of {', '.join(_MODES)}, not {query.mode.value}.")
        where = [
            *_where(query.node_ids or None, query.filters),
            *([{"ref_doc_id": {"$in": query.doc_ids}}] if query.doc_ids else []),
            options.pop("where", {}),
        ]
        own: dict[str, Any] = {"mode": _MODES[query.mode.value], "where": where}
        vector = query.query_embedding if self.is_embedding_query else None
        hits = self._index.search(query.query_str or None, query.similarity_top_k, vector=vector, **own | options)
        nodes = []
        for hit in hits:
            whole = self._index.get(hit.id) if _is_node(hit.metadata) else None  # A hit is only one passage of it.
            nodes.append(_node(hit.id, (whole or hit).text, cited_metadata(hit), hit.start))
        return types.VectorStoreQueryResult(nodes, falling_scores(hits), [node.node_id for node in nodes])


def _is_node(metadata: Mapping[str, Any]) -> bool:
    return "_node_content" in metadata


def _node(id: str, text: str, metadata: Mapping[str, Any], start: int = 0) -> BaseNode:
    if _is_node(metadata):
        return metadata_dict_to_node(dict(metadata), text)
    return TextNode(id_=f"{id}@{start}" if start else id, text=text, metadata=dict(metadata))


def _where(ids: list[str] | None, filters: types.MetadataFilters | None) -> list[Any]:
    return [*([] if ids is None else [{"$id": ids}]), *([_filter(filters)] if filters else [])]


def _filter(part: Any) -> dict[str, Any]:
    if isinstance(part, types.MetadataFilters):
        if (condition := part.condition.value if part.condition else "and") in ("and", "or"):
            return {f"${condition}": list(map(_filter, part.filters))} if part.filters else {}
        raise SemsearchError(f"Filters can be joined by and or by or, not by {condition}.")
    match part.operator.value:
        case "is_empty":
            return {part.key: {"$exists": False}}
        case "all":
            return {"$and": [{part.key: value} for value in part.value]}
        case operator if operator in _OPERATORS:
            return {part.key: {_OPERATORS[operator]: part.value}}
    raise SemsearchError(f"A filter cannot use {part.operator.value}. Put those words into the query.")
