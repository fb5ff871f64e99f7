"""Turn what a program gives to `add` into checked documents, one at a time."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from semsearch.document import Document, Extract, Heading, Layout, document_id, json_value, valid_unicode
from semsearch.errors import SemsearchError
from semsearch.index import store
from semsearch.index.shards import Shard
from semsearch.index.store import Entry, State
from semsearch.sequences import first_few
from semsearch.sources import BODY_COLUMNS, TEXT_BYTES, Columns, cell_text, column_key, rows_in_memory
from semsearch.vectors import unit_rows

_NO_LAYOUT = Layout()
_BLOCK = 1024


class Addition(NamedTuple):
    """A document that has been checked. It is a tuple, since a long run of them is pickled."""

    id: str
    text: str
    metadata: str
    title: str
    vector: bytes | None
    """In fp16, if its row had one."""

    def entry(self) -> Entry:
        layout = Layout([Heading(0, 0, self.title)]) if self.title else _NO_LAYOUT
        return Entry(self.id, Extract(self.text, layout, labels=self.title), metadata=self.metadata)


class Additions:
    """Checks the rows of one `add` as they are read."""

    def __init__(self, rows: Any, vectors: Any, columns: Columns, state: State) -> None:
        self.ids: list[str] = []
        """One for each row so far."""
        self.kept_ids: list[str] = []
        """Those of them that belong in this index, which may be a shard."""
        self.passed_over: set[int] = set()
        """The rows that belong to another shard, or that have no id of their own and equal an earlier one."""
        self._shard = Shard.of(state)
        self.vectors = None if vectors is None else outside_vectors(state, vectors, "<f2")
        self._rows, self._columns, self._state = rows_in_memory(rows), columns, state
        self._seen: set[str] = set()

    def __iter__(self) -> Iterator[Addition]:
        for row in self._rows:
            id, addition = self._checked(row)
            if not (is_kept := self._shard is None or self._shard.keeps(addition.id)):
                self.passed_over.add(len(self.ids))
            elif addition.id not in self._seen:
                self._seen.add(addition.id)
                yield addition
            elif id is None:
                self.passed_over.add(len(self.ids))
            else:
                first = self.ids.index(addition.id)
                raise SemsearchError(f"Documents {first} and {len(self.ids)} both have the id {addition.id!r}.")
            self.ids.append(addition.id)
            if is_kept:
                self.kept_ids.append(addition.id)
        if self.vectors is not None and len(self.vectors) != len(self.ids):
            raise SemsearchError(f"There are {len(self.ids):,} documents and {len(self.vectors):,} vectors.")

    def _checked(self, row: Any) -> tuple[Any, Addition]:
        """Return the id that a row came with, if any, and its document."""
        given, text, metadata, title, vector = self._parts(row)
        id = f"row {len(self.ids)}" if given is None else document_id(given)
        if not id or "\0" in id or (isinstance(given, str) and id != given):
            raise SemsearchError(f"A document's id must be text that is not empty, not {given!r}.")
        if not isinstance(text, str) or (self._state.model is not None and not text.strip()):
            raise SemsearchError(f"The document {id!r} has no text.")
        if len(text) > TEXT_BYTES:
            raise SemsearchError(f"The document {id!r} has over {TEXT_BYTES:,} characters. Divide it.")
        text, metadata = valid_unicode(text), store.metadata_json(id, metadata)
        if self._state.model is None and self.vectors is None:
            if vector is None:
                raise SemsearchError(f"This index has no model, and {id!r} has no vector. Pass vectors=, a row each.")
            vector = outside_vectors(self._state, [vector], "<f2", len(self.ids)).tobytes()
        else:
            vector = None
        if given is None:
            own = vector or (b"" if self.vectors is None else self.vectors[len(self.ids) :][:1].tobytes())
            id = store.digest(f"{metadata}\0{text}\0".encode() + own).hex()
        return given, Addition(id, text, metadata, valid_unicode(title), vector)

    def _parts(self, row: Any) -> tuple[Any, Any, Any, str, Any]:
        """Return a row's id, text, metadata, title and vector."""
        if isinstance(row, Document):
            return row.id, row.text, row.metadata, "", None
        if isinstance(row, str):
            return None, row, None, "", None
        if not isinstance(row, Mapping):
            raise SemsearchError(f"add takes semsearch's Documents, strings and dicts, not {type(row).__name__}.")
        cells, keys = dict(row), {column_key(str(key)): key for key in row}

        def take(*names: str) -> Any:
            """Return the cell of the first of these columns that there is, and leave it out of the metadata."""
            key = next((keys[own] for own in map(column_key, names) if own in keys), None)
            cells.pop(key, None)
            return row.get(key)

        named = [*self._columns.text, *filter(None, [self._columns.id])]
        if missing := [name for name in named if column_key(name) not in keys]:
            raise SemsearchError(f"Row {len(self.ids)} has no column {missing[0]!r}, only {first_few(row)}.")
        id = take(self._columns.id) if self._columns.id else take("id", "_id")
        vector = take(
            *(
                name
                for name in ("vector", "embedding")
                if isinstance(row.get(keys.get(name)), list | tuple | np.ndarray)
            )
        )
        texts = [take(name) for name in self._columns.text or [self._text_column(cells)]]
        text = texts[0] if len(texts) == 1 else "\n\n".join(filter(None, map(cell_text, json_value(texts))))
        nested = (
            cells.pop("metadata") if isinstance(cells.get("metadata"), Mapping | None) and "metadata" in cells else None
        )
        title = cells.get(keys.get("title"))
        return id, text, cells | dict(nested or {}), title.strip() if isinstance(title, str) else "", vector

    def _text_column(self, cells: dict[Any, Any]) -> str:
        keys = {column_key(str(key)) for key in cells}
        usual = [name for name in (*BODY_COLUMNS, "page_content") if column_key(name) in keys][:1]
        if len(found := usual or [str(key) for key, cell in cells.items() if isinstance(cell, str | None)]) != 1:
            raise SemsearchError(
                f"Row {len(self.ids)} has no column 'text'. Name one of {first_few(cells)} with text=."
            )
        return found[0]


def outside_vectors(state: State, vectors: Any, kind: str = "f4", first: int = 0) -> np.ndarray:
    """Check vectors that were made elsewhere, and scale them to length one. `first` is the number of the first."""
    if state.model is not None:
        raise SemsearchError(
            f"This index makes its own vectors with {state.model}. For vectors made elsewhere, "
            "use Index.create(path, dimension=...)."
        )
    try:
        given = np.asarray(
            vectors if hasattr(vectors, "shape") and np.ndim(vectors) == 2 else list(vectors), np.float32
        )
    except (TypeError, ValueError) as error:
        raise SemsearchError(f"The vectors are not an array of numbers: {error}") from error
    if len(given) and given.shape[1:] != (state.dimension,):
        raise SemsearchError(f"The vectors have the shape {given.shape}, and each must have {state.dimension} numbers.")
    scaled = np.empty((len(given), state.dimension), kind)
    for start in range(0, len(given), _BLOCK):
        rows = given[start : start + _BLOCK]
        sizes = np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
        if len(bad := np.flatnonzero(~np.isfinite(sizes) | (sizes == 0))):
            raise SemsearchError(f"Vector {first + start + bad[0]} is all zeros, or holds NaN or infinity.")
        is_moderate = ((sizes > 1e-9) & (sizes < 1e9)).all()  # Squares must fit in float32.
        scaled[start : start + _BLOCK] = unit_rows(rows if is_moderate else rows / sizes)
    return scaled
