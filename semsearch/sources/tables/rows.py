"""Turn a table's rows into documents: which columns are text, which is the id, which are metadata."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semsearch.document import Extract, Heading, Layout
from semsearch.errors import SemsearchError, UnreadableError
from semsearch.files import suffix_of
from semsearch.sources.opening import read_text
from semsearch.sources.tables.grid import BODY_COLUMNS, USUAL_COLUMNS, column_key
from semsearch.sources.tables.number_formats import Shown
from semsearch.sources.tables.read import HUB_PREFIX, TABLE_SUFFIXES, Table, cell_text, read_tables

log = logging.getLogger(__name__)

_MOST_NUMBER_ROWS = 10_000
_IS_SEARCHABLE = re.compile(
    r"(?![eE][-+]?\d)[^\W\d_]|(?<![\d.,])\d{4}(?!\d*[.,]\d)|\d[-.]\d+[-.]\d|\d-\d{3}|\b0\d\d\b(?<![.,]\d{3})|\b[eE]\d"
).search
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns that the user named, if any."""

    text: Sequence[str] = ()
    id: str | None = None


@dataclass(frozen=True, slots=True)
class Row:
    id: str | None
    """None if the table has no id column."""
    extract: Extract
    cells: Mapping[str, Any]
    """As they came, with the sheet or split if there are several."""
    text_columns: Sequence[str]


class RowIds(dict[str, int]):
    """The row in which each id of one table stands."""

    def __init__(self, origin: object, way_out: str = ", or name another column with --id") -> None:
        self._origin, self._way_out = origin, way_out

    def claim(self, id: str, row: int) -> None:
        if (first := self.setdefault(id, row)) != row:
            raise SemsearchError(
                f"Rows {first} and {row} of {self._origin} both have the id {id!r}. Make the ids unique{self._way_out}."
            )


def table_rows(tables: Sequence[Table], columns: Columns) -> Iterator[Row]:
    """Yield every row of every sheet. Those of a sheet without the wanted columns come with no text."""
    named = [*columns.text, *filter(None, [columns.id])]
    tables = [table.headed_by(named) for table in tables]
    if headless := next((table for table in tables if table.is_headless), None):
        log.info("The first row of %s looks like data, so its columns are column1 and so on.", headless.origin)
    if tables and not any(all(map(table.find, named)) for table in tables):
        for name in named:
            tables[0].require(name)
    for table in tables:
        id_column = table.find(columns.id) if columns.id else table.find("id", "_id")
        is_wanted = all(map(table.find, named))
        text_columns = _text_columns(table, columns, id_column) if is_wanted else []
        title = table.find("title") if len(text_columns) > 1 else None
        has_parts = len({table.part for table in tables}) > 1
        part = {"split" if table.origin.startswith("hf:") else "sheet": table.part} if has_parts else {}
        labels = " ".join(filter(None, [table.caption, table.part, *_telling_header(table)]))
        others = [name for name in table.columns if name not in text_columns]
        pairs = zip(table.rows, table.originals, strict=True) if table.originals else ((row, row) for row in table.rows)
        for cells, original in pairs:
            texts = {name: text for name in text_columns if (text := shown_text(cells.get(name)))}
            metadata = {name: _metadata_value(cells[name]) for name in others if name in cells and name != id_column}
            keywords = " ".join(filter(None, (searchable_text(cells.get(name)) for name in others)))
            if part:
                metadata, original = {**metadata, **part, **metadata}, {**original, **part, **original}
            headings = [Heading(0, 1, texts[title])] if title and next(iter(texts), None) == title else []
            text = _numbers_text(table, cells) if is_wanted and not text_columns else "\n\n".join(texts.values())
            id = cell_text(_metadata_value(cells.get(id_column))) if id_column else None
            yield Row(id, Extract(text, Layout(headings), metadata, keywords, labels), original, text_columns)


def searchable_text(cell: Any) -> str:
    """Return the words and codes in a cell or a metadata value. Small numbers and decimals would only be noise."""
    if isinstance(cell, list | dict):
        return " ".join(filter(None, map(searchable_text, cell.values() if isinstance(cell, dict) else cell)))
    text = "" if isinstance(cell, bool) else shown_text(cell)
    return text if _IS_SEARCHABLE(text) else ""


def shown_text(cell: Any) -> str:
    return cell.text if isinstance(cell, Shown) else cell_text(cell)


def _metadata_value(cell: Any) -> Any:
    """A number stays one, with all its digits, unless its cell shows something else, such as 7.5% or 02134."""
    if isinstance(cell, Shown):
        cell = cell.text if cell.reads_differently else cell.real  # type: ignore[attr-defined]
    return cell.strip() if isinstance(cell, str) else cell


def _numbers_text(table: Table, cells: Mapping[str, Any]) -> str:
    """Write out a row of a table that has no words. The rows of a long one share one text, which is embedded once."""
    if len(table.rows) > _MOST_NUMBER_ROWS:
        return "\n".join([table.caption, ", ".join(table.columns)]).strip()
    lines = [f"{name}: {text}" for name in table.columns if (text := shown_text(cells.get(name)))]
    return "\n".join([table.caption, *lines]).strip() if lines else ""


def _telling_header(table: Table) -> list[str]:
    """Return the names of a table's columns, unless they say nothing about it, as `id` and `text` do."""
    names = [name for name in table.columns if not re.fullmatch(r"column\d+", name)]
    return [] if all(column_key(name) in USUAL_COLUMNS for name in names) else names


def _text_columns(table: Table, columns: Columns, id_column: str | None) -> list[str]:
    if columns.text:
        return [table.require(name) for name in columns.text]
    if body := table.find(*BODY_COLUMNS):
        title = table.find("title")
        is_empty = not any(cell_text(row.get(body)) or cell_text(row.get(title or body)) for row in table.rows)
        if is_empty and any(shares_of_words(table, [name for name in table.columns if name != id_column]).values()):
            raise UnreadableError(table.origin, f"its column {body!r} is empty; name another with --text")
        return list(filter(None, [title, body]))
    shares = shares_of_words(table, [name for name in table.columns if name != id_column])
    return [name for name in shares if shares[name] > 0.5] or [name for name in shares if shares[name]]


def shares_of_words(table: Table, columns: Sequence[str]) -> dict[str, float]:
    counts = Counter(
        (name, isinstance(cell, str | list) and _has_word(cell_text(cell)))
        for row in table.rows
        for name in columns
        if (cell := row.get(name)) not in (None, "")
    )
    return {name: counts[name, True] / max(1, counts[name, True] + counts[name, False]) for name in columns}


def _has_word(text: str) -> bool:
    """Whether a cell has letters, other than the T and Z of a timestamp."""
    return bool(_LETTER.search(text)) and not re.fullmatch(r"[\d:.+TZ -]{10,}", text)


def read_queries(location: Path | str) -> dict[str, str]:
    """Return queries by id: the rows of a table, or the lines of a text file under their numbers."""
    path = Path(location)
    if not str(location).startswith(HUB_PREFIX) and suffix_of(path.name) not in TABLE_SUFFIXES:
        lines = enumerate(read_text(path).split("\n"), 1)
        return {str(number): line.strip() for number, line in lines if line.strip()}
    queries, rows = {}, RowIds(location, way_out="")
    for table in read_tables(location):
        id_column = table.find("id", "_id", "query_id")
        others = [name for name in table.columns if name != id_column]
        text_column = table.find("text", "query", "question", *(others if len(others) == 1 else ())) or table.require(
            "text"
        )
        for number, row in enumerate(table.rows, len(rows) + 1):
            id = cell_text(row.get(id_column)) if id_column else str(number)
            rows.claim(id, number)
            queries[id] = cell_text(row.get(text_column))
            if not queries[id]:
                raise SemsearchError(f"The query in row {number} of {location} is empty.")
    return queries
