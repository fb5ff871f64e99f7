"""Read every TABLE format into named columns and rows."""

import datetime
import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

from semsearch.errors import SemsearchError, first_line
from semsearch.sources.delimited import parse_delimited
from semsearch.sources.document import UnreadableError
from semsearch.sources.files import read_bytes, read_text, reading, suffix_of
from semsearch.sources.grid import Record, column_key, grid_records

HUB_PREFIX = "hf://datasets/"
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}
Data = str | os.PathLike[str] | Iterable[Any]
"""A path or hub address, or rows in memory: a list of dicts or strings, or a `datasets.Dataset`."""
_BETWEEN_VALUES = re.compile(r"(?:\s+|(?://|#|```).*)+")  # Comments, and the fence of a pasted code block.


class NotATableError(UnreadableError):
    """A file that may be a fine document, such as a JSON file of settings."""


@dataclass(frozen=True, slots=True)
class Table:
    """One file, sheet or split. A row may lack some of the columns."""

    origin: str
    columns: list[str]
    rows: list[Record]
    part: str | None = None
    """The name of the sheet or split."""
    originals: Sequence[Mapping[str, Any]] = ()
    """The rows as they came, with their dates and decimal commas, where `rows` differs from that."""

    @classmethod
    def of(cls, origin: object, records: Iterable[Mapping[str, Any]], part: str | None = None) -> "Table":
        records = list(records)
        rows = [{str(name).strip(): plain(value) for name, value in record.items()} for record in records]
        columns = list({name: None for row in rows for name in row})
        is_plain = all(cell is None or isinstance(cell, str | int) for record in records for cell in record.values())
        return cls(str(origin), columns, rows, part, () if is_plain else records)

    def find(self, *names: str) -> str | None:
        """Return the column for the first of these names that has one, in any letter case."""
        by_key = {column_key(column): column for column in reversed(self.columns)}
        found = (name if name in self.columns else by_key.get(column_key(name)) for name in names)
        return next(filter(None, found), None)

    def require(self, name: str) -> str:
        if column := self.find(name):
            return column
        raise UnreadableError(self.origin, f"it has no column {name!r}, only {', '.join(self.columns)}")


def read_tables(location: str | os.PathLike[str]) -> list[Table]:
    """Read a file or a hub data set. A workbook gives a table for each sheet, a data set for each split."""
    if isinstance(location, str) and location.startswith(HUB_PREFIX):
        return _read_hub(location)
    path = Path(location)
    match suffix_of(path.name):
        case ".csv" | ".tsv" as suffix:
            typed, mended = parse_delimited(read_text(path), path, "," if suffix == ".csv" else "\t")
            tables = [replace(Table.of(path, mended), originals=() if typed is mended else typed)]
        case ".json" | ".jsonl" | ".ndjson":
            tables = [Table.of(path, _json_records(path))]
        case ".parquet":
            tables = [Table.of(path, _parquet_records(path))]
        case ".xlsx":
            tables = _read_workbook(path)
        case _:
            raise NotATableError(path, "a table must be CSV, TSV, JSON, JSON Lines, Parquet or XLSX")
    return [table for table in tables if table.rows]


def tables_in_memory(data: Any, name: str) -> list[Table]:
    """Take a list of dicts or strings, a data set or its splits, a dict of columns, or a data frame."""
    if hasattr(data, "iloc"):
        data = data.to_dict("records")
    if isinstance(data, Mapping):
        if all(hasattr(split, "column_names") for split in data.values()):
            return [Table.of(name, rows, str(split)) for split, rows in data.items()]
        data = [dict(zip(data, cells, strict=True)) for cells in zip(*data.values(), strict=True)]
    rows = [{"text": row} if row is None or isinstance(row, str | float) else row for row in data]
    if odd := [type(row).__name__ for row in rows if not isinstance(row, Mapping)]:
        raise SemsearchError(f"The rows of {name} must be dicts or strings, not {odd[0]}.")
    return [Table.of(name, rows)] if rows else []


def cell_text(value: Any) -> str:
    """Return a cell as the text that a person sees in it."""
    if isinstance(value, list):
        return "\n".join(map(cell_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def plain(value: Any) -> Any:
    """Make a cell a JSON value."""
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else None
        case datetime.date() | datetime.time():
            return value.isoformat()
        case Mapping():
            return {str(key): plain(item) for key, item in value.items()}
        case bytes():
            return None
        case Sequence():
            return [plain(item) for item in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def _json_records(path: Path) -> list[Record]:
    """Read an array of objects or one object after another, whichever the extension says."""
    text, decoder = read_text(path), json.JSONDecoder(strict=False)
    is_json = suffix_of(path.name) == ".json"
    values: list[Any] = []
    position = 0
    with reading(path, "JSON file"):
        while (position := _next_value(text, position)) < len(text):
            try:
                value, position = decoder.raw_decode(text, position)
            except json.JSONDecodeError as error:
                # A .json file that does not open like a list of rows is settings, which often have comments.
                kind = NotATableError if is_json and not values and text[position] != "[" else UnreadableError
                raise kind(path, f"line {error.lineno} is not valid JSON ({error.msg})") from error
            values.append(value)
    if len(values) == 1 and (is_json or isinstance(values[0], list)):
        values = _rows_inside(values[0])
    if not all(isinstance(value, dict) for value in values):
        raise NotATableError(path, "it is not a list of JSON objects")
    return [value for value in values if value]


def _next_value(text: str, position: int) -> int:
    found = _BETWEEN_VALUES.match(text, position)
    return found.end() if found else position


def _rows_inside(value: Any) -> list[Any]:
    """Unwrap `{"data": [...]}`."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    return value if isinstance(value, list) else [None]


def _parquet_records(path: Path) -> list[Record]:
    import pyarrow.parquet

    with reading(path, "Parquet file"):
        return list(pyarrow.parquet.ParquetFile(BytesIO(read_bytes(path))).read().to_pylist())


def _read_workbook(path: Path) -> list[Table]:
    from python_calamine import CalamineWorkbook

    def as_typed(cell: Any) -> Any:  # Excel stores 2026 as 2026.0.
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    with reading(path, "workbook"), CalamineWorkbook.from_filelike(BytesIO(read_bytes(path))) as book:
        grids = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}
    return [
        Table.of(path, grid_records([[as_typed(cell) for cell in row] for row in grid]), name)
        for name, grid in grids.items()
    ]


def _read_hub(address: str) -> list[Table]:
    import datasets

    parts = address.removeprefix(HUB_PREFIX).strip("/").split("/")
    if len(parts) not in (2, 3):
        raise SemsearchError(f"{address} must have the form {HUB_PREFIX}OWNER/NAME, or OWNER/NAME/SUBSET.")
    try:
        splits = datasets.load_dataset("/".join(parts[:2]), *parts[2:])
    except Exception as error:  # The hub, the network and the data's own format can each fail.
        raise UnreadableError(address, first_line(error)) from error
    return [Table.of(address, rows, str(name)) for name, rows in splits.items()]
