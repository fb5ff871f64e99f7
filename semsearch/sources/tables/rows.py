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
from semsearch.sources.tables.grid import BODY_COLUMNS
from semsearch.sources.tables.read import HUB_PREFIX, TABLE_SUFFIXES, Table, cell_text, read_tables

log = logging.getLogger(__name__)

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
    without_text = 0
    for table in tables:
        id_column = table.find(columns.id) if columns.id else table.find("id", "_id")
        text_columns = _text_columns(table, columns, id_column) if all(map(table.find, named)) else []
        without_text += not text_columns
        title = table.find("title") if len(text_columns) > 1 else None
        part = {"split" if table.origin.startswith("hf:") else "sheet": table.part} if len(tables) > 1 else {}
        pairs = zip(table.rows, table.originals, strict=True) if table.originals else ((row, row) for row in table.rows)
        for cells, original in pairs:
            texts = {name: text for name in text_columns if (text := cell_text(cells.get(name)))}
            metadata = {name: cell for name, cell in cells.items() if name not in (id_column, *text_columns)}
            if part:
                metadata, original = {**metadata, **part, **metadata}, {**original, **part, **original}
            headings = [Heading(0, 1, texts[title])] if title and next(iter(texts), None) == title else []
            extract = Extract("\n\n".join(texts.values()), Layout(headings), metadata)
            yield Row(cell_text(cells.get(id_column)) if id_column else None, extract, original, text_columns)
    if tables and without_text == len(tables):
        raise UnreadableError(tables[0].origin, "no column holds words; name the text with --text")


def _text_columns(table: Table, columns: Columns, id_column: str | None) -> list[str]:
    if columns.text:
        return [table.require(name) for name in columns.text]
    if body := table.find(*BODY_COLUMNS):
        return list(filter(None, [table.find("title"), body]))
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
