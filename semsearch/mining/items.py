"""What mining compares: a table's rows, a text file's lines, or the documents of a folder or an index."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.document import valid_unicode
from semsearch.encoding import Model
from semsearch.errors import UnreadableError
from semsearch.files import existing_path, suffix_of
from semsearch.index import Index, is_index
from semsearch.sequences import first_few, listed
from semsearch.sources import (
    HUB_PREFIX,
    TABLE_SUFFIXES,
    Columns,
    Data,
    Part,
    Row,
    RowIds,
    Table,
    Target,
    cell_text,
    clean_name,
    is_marked_up,
    list_folder,
    read_files,
    read_parts,
    read_tables,
    read_text,
    table_rows,
    tables_in_memory,
    with_columns,
    write_table,
)

log = logging.getLogger(__name__)

ItemSource = Data | Index

ROUNDING = 1e-6


@dataclass(slots=True)
class Items:
    name: str
    ids: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """Empty where a row has no text."""
    rows: list[Mapping[str, Any]] = field(default_factory=list)
    """Each item's columns, as they came."""
    others: list[dict[str, str]] = field(default_factory=list)
    """Each item's other filled cells, which `dedup` also compares. Empty if the user named the text columns."""
    vectors: np.ndarray | None = None
    model: Model | None = None
    """An index's stored vectors, and the model that made them."""

    def add(
        self, id: str, text: str, row: Mapping[str, Any] | None = None, others: Mapping[str, Any] | None = None
    ) -> None:
        self.others.append({name: own for name, cell in (others or {}).items() if (own := exact_key(cell_text(cell)))})
        self.ids.append(valid_unicode(id))
        self.texts.append(valid_unicode(text).strip())
        self.rows.append({"id": id, "text": text} if row is None else row)


def exact_key(text: str) -> str:
    """Return a key that is equal for exact copies, apart from spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_items(source: ItemSource, text: Sequence[str] | str | None = None, id: str | None = None) -> Items:
    columns = Columns(listed(text), id)
    if isinstance(source, Index):
        return _of_index(source, columns)
    if not isinstance(source, str | os.PathLike):
        return _of_tables("the data", "", tables_in_memory(source, "the data"), columns)
    name = os.fspath(source)
    if name.startswith(HUB_PREFIX):
        return _of_tables(name, f"{Path(name).name}#", read_tables(name), columns)
    path = existing_path(name)
    if is_index(path):
        with Index.open(path) as index:
            return _of_index(index, columns)
    if path.is_dir():
        return _of_folder(path, columns)
    if suffix_of(path.name) in TABLE_SUFFIXES:
        return _of_tables(name, f"{clean_name(path.name)}#", read_tables(path), columns)
    items = Items(name)
    whole = (
        "\n".join(part.extract.text for part in read_parts(path, columns))
        if is_marked_up(path.name)
        else read_text(path)
    )
    for number, line in enumerate(whole.split("\n"), 1):
        if line.strip():
            items.add(str(number), line)
    return items


def _of_tables(name: str, prefix: str, tables: list[Table], columns: Columns) -> Items:
    items, ids = Items(name), RowIds(name)
    rows, own = list(table_rows(tables, columns)), {name for table in tables for name in table.columns}
    for number, (row, others) in enumerate(zip(rows, _other_cells(rows, columns), strict=True), 1):
        id = row.id or f"{prefix}{number}"
        ids.claim(id, number)
        items.add(id, row.extract.text, row.cells, {name: others[name] for name in others if name in own})
        if number == 1 and row.extract.metadata and not columns.text:
            log.info("%s: its text is in %s. Choose with --text.", name, first_few(row.text_columns))
    if blank := items.texts.count(""):
        log.warning("%s: %d of its rows have no text, and are compared with nothing.", name, blank)
    return items


def _other_cells(rows: Sequence[Row | Part], columns: Columns) -> Iterable[Mapping[str, Any]]:
    """Return each row's cells besides its main text. Of several text columns, the longest is the main one."""
    if columns.text:
        return [{}] * len(rows)
    texts = [{name: (row.cells or {}).get(name) for name in row.text_columns} for row in rows]
    sizes = Counter[str]()
    for own in texts:
        sizes.update({name: len(cell_text(cell)) for name, cell in own.items()})
    return (
        {**{name: own[name] for name in sorted(own, key=sizes.__getitem__)[:-1]}, **row.extract.metadata}
        | {name: hash(cell) for name, cell in (row.cells or {}).items() if isinstance(cell, bytes)}
        for row, own in zip(rows, texts, strict=True)
    )


def _of_folder(folder: Path, columns: Columns) -> Items:
    items, (files, skipped, _) = Items(str(folder)), list_folder(folder)
    prefix = clean_name(Path(os.path.abspath(folder)).name)  # noqa: PTH100 (a link keeps its own name)
    for file, unread in read_files(files, columns):
        try:
            parts = list(unread)
        except UnreadableError as error:
            skipped[file.name] = error.reason
            continue
        for part, others in zip(parts, _other_cells(parts, columns), strict=True):
            items.add(part.id_in(f"{prefix}/{file.name}"), part.extract.text, part.cells, others)
    for name, reason in sorted(skipped.items()):
        log.warning("Skipped %s: %s.", folder / name, reason)
    return items


def _of_index(index: Index, columns: Columns) -> Items:
    contents = index.contents()
    items = Items(str(index.path), vectors=contents.vectors, model=contents.model)
    for document in contents.documents:
        own = {"id": document.id, "text": document.text}
        items.add(
            document.id, document.text, {**own, **document.metadata, **own}, {} if columns.text else document.metadata
        )
    return items


@dataclass(frozen=True, slots=True)
class Pair:
    left_id: str
    right_id: str
    left: str
    right: str
    score: float


def written_pairs(
    ours: Items, theirs: Items, left: np.ndarray, right: np.ndarray, scores: np.ndarray, out: Target
) -> list[Pair]:
    found = list(zip(left.tolist(), right.tolist(), scores.astype(float).round(6).tolist(), strict=True))
    pairs = [Pair(ours.ids[a], theirs.ids[b], ours.texts[a], theirs.texts[b], score) for a, b, score in found]
    if out is not None:
        others = [_other_columns(ours, a, "left") | _other_columns(theirs, b, "right") for a, b, _ in found]
        rows = with_columns([asdict(pair) for pair in pairs], others)
        write_table(out, rows, [field.name for field in fields(Pair)], is_report=True)
    return pairs


def _other_columns(items: Items, row: int, side: str) -> dict[str, object]:
    return {
        f"{side}_{name}": cell for name, cell in items.rows[row].items() if name != "id" or str(cell) != items.ids[row]
    }
