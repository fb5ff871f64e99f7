"""What one index and a set of indexes both do: answer searches."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from semsearch.choices import Mode
from semsearch.document import Document, Id, document_id
from semsearch.errors import SemsearchError
from semsearch.index import store
from semsearch.index.conditions import Paths, Where, named_fields, parse_filter
from semsearch.index.info import Info, pooled_info
from semsearch.index.search.hits import Hit
from semsearch.index.search.members import Members
from semsearch.index.search.reader import Reader
from semsearch.index.search.request import Selection
from semsearch.index.search.searcher import find_hits, find_similar
from semsearch.index.store import FEW_VALUES


class Searchable:
    """One index, or several as one. Any number of threads may search it.

    Where two indexes have a document with one id, the argument `index` says which is meant, as a hit does. By default
    it is the first.
    """

    def __init__(self, members: Members) -> None:
        self._members, self.paths = members, members.paths

    def search(
        self,
        text: str | None = None,
        k: int = 10,
        *,
        vector: Any = None,
        mode: Mode = "hybrid",
        where: Where | None = None,
        path: Paths | None = None,
        per_document: int = 1,
        min_similarity: float | None = None,
        rerank: bool | str = False,
        keyword_weight: float | None = None,
    ) -> list[Hit]:
        """Return the best passages, best first. The options are those of `search_many`."""
        texts, vectors = None if text is None else [text], None if vector is None else [vector]
        selection = Selection(k, per_document, parse_filter(where, path), min_similarity, keyword_weight)
        return find_hits(self._members, texts, vectors, mode, selection, rerank)[0]

    def search_many(
        self,
        texts: Iterable[str] | None = None,
        k: int = 10,
        *,
        vectors: Any = None,
        mode: Mode = "hybrid",
        where: Where | None = None,
        path: Paths | None = None,
        per_document: int = 1,
        min_similarity: float | None = None,
        rerank: bool | str = False,
        keyword_weight: float | None = None,
    ) -> list[list[Hit]]:
        """Return the hits of each query.

        `where` and `path`, one or more globs on ids, apply before the best `k` are taken. `per_document` caps
        the hits from one document, unless it is 0. `rerank` is True, or the name of a cross-encoder.
        `keyword_weight` is that of words against meaning, whose weight is 1; by default it suits the model.
        An index without a model takes `vectors`, texts or both, and uses what it is given.
        """
        selection = Selection(k, per_document, parse_filter(where, path), min_similarity, keyword_weight)
        return find_hits(self._members, texts, vectors, mode, selection, rerank)

    def similar(
        self,
        id: Id,
        k: int = 10,
        *,
        start: int | None = None,
        where: Where | None = None,
        path: Paths | None = None,
        per_document: int = 1,
        index: str | None = None,
    ) -> list[Hit]:
        """Return other documents' passages that are like a document, or like its passage at the offset `start`."""
        selection = Selection(k, per_document, parse_filter(where, path))
        return find_similar(self._members, self._places(index), document_id(id), start, selection)

    def browse(self, k: int = 10, *, where: Where | None = None, path: Paths | None = None) -> list[Hit]:
        """Return the opening passages of the first documents that pass a filter, as hits with a score of 0."""
        selection = Selection(k, 1, parse_filter(where, path))
        found = zip(self.paths, self._members.each(Reader.browse, k, selection.filter), strict=True)
        return [replace(hit, index=index) for index, hits in found for hit in hits][:k]

    def get(self, id: Id, *, index: str | None = None) -> Document | None:
        found = self._members.each(Reader.document, document_id(id))
        return next(filter(None, map(found.__getitem__, self._places(index))), None)

    def warm_up(self) -> None:
        """Load the model and open the search files now, so that the first search need not."""
        states = self._members.states()
        self.search("warm", 1, mode="hybrid" if len({state.vector_space for state in states}) == 1 else "keyword")
        self._members.models.warm_up()

    def fields(self) -> dict[str, list[str]]:
        """Return the names that `where` takes, each with its values if they are few."""
        found, pooled = self._members.each(Reader.field_values), {}
        for name in sorted({name for own in found for name in own}):
            lists = [own.get(name, []) for own in found]
            values = sorted({value for own in lists for value in own or ()})
            pooled[name] = [] if None in lists or len(values) > FEW_VALUES else values
        return pooled

    def check_fields(self, where: Where | None) -> None:
        """Raise if a filter names a field that no document has. A search with it would just find nothing."""
        if list(named_fields(filter := parse_filter(where))):
            found = [names for names in self._members.each(Reader.field_names) if names is not None]
            if found:
                store.refuse_unknown_fields(sorted({name for names in found for name in names}), filter)

    def info(self) -> Info:
        return pooled_info(self._members.each(Reader.info))

    def close(self) -> None:
        self._members.close()

    def _places(self, index: str | None) -> list[int]:
        if not (places := [place for place, path in enumerate(self.paths) if index in (None, path)]):
            raise SemsearchError(f"{index} is not among the indexes that are searched. Use the `index` of a hit.")
        return places

    def __contains__(self, id: Id) -> bool:
        return any(self._members.each(Reader.has, document_id(id)))

    def __len__(self) -> int:
        return sum(state.documents for state in self._members.each(Reader.state))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
