"""Read a table of any format into named columns and rows."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from semsearch.document import json_value
from semsearch.errors import NotATableError, SemsearchError, UnreadableError, first_line
from semsearch.files import PathLike, suffix_of, without_hub_telemetry
from semsearch.sequences import first_few
from semsearch.sources import limits
from semsearch.sources.isolation import isolated
from semsearch.sources.opening import open_bytes, read_lines, reading
from semsearch.sources.tables.delimited import parse_delimited
from semsearch.sources.tables.grid import BODY_COLUMNS, Record, column_key
from semsearch.sources.tables.json_rows import json_records
from semsearch.sources.tables.spool import spooled
from semsearch.sources.tables.workbooks import parse_workbook

HUB_PREFIX = "hf://datasets/"
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xls", ".xlsm", ".xlsx", ".ods"}
Data = PathLike | Iterable[Any]
"""A path or hub address, or rows in memory: a list of dicts or strings, or a `datasets.Dataset`."""

_BATCH_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Table:
    """One file, sheet or split. A row may lack some of the columns."""

    origin: str
    columns: list[str]
    rows: Collection[Record]
    part: str | None = None
    """The name of the sheet or split."""
    originals: Collection[Mapping[str, Any]] = ()
    """The rows as they came, with their dates and decimal commas, where `rows` differs from that."""
    caption: str = ""
    """What stands above the header."""

    @classmethod
    def of(cls, origin: object, records: Collection[Mapping[str, Any]], part: str | None = None) -> "Table":
        columns: dict[str, Any] = {}
        kinds: set[type] = set()

        def plain_row(record: Mapping[str, Any]) -> Record:
            kinds.update(map(type, record.values()))
            columns.update(row := {str(name).strip(): json_value(value) for name, value in record.items()})
            return row

        rows = spooled(map(plain_row, records))
        is_plain = all(issubclass(kind, str | int | None) for kind in kinds)
        return cls(str(origin), list(columns), rows, part, () if is_plain else records)

    def find(self, *names: str) -> str | None:
        """Return the column for the first of these names that has one, in any letter case."""
        by_key = {column_key(column): column for column in reversed(self.columns)}
        found = (name if name in self.columns else by_key.get(column_key(name)) for name in names)
        return next(filter(None, found), None)

    def require(self, name: str) -> str:
        if column := self.find(name):
            return column
        raise UnreadableError(self.origin, f"it has no column {name!r}, only {', '.join(self.columns)}")

    @property
    def is_headless(self) -> bool:
        return all(re.fullmatch(r"column\d+", name) for name in self.columns)

    def headed_by(self, names: Sequence[str]) -> "Table":
        """Take the first row for a header after all, if the user has named one of its cells as a column."""
        first = [cell_text(cell) for cell in next(iter(self.rows), {}).values()] if self.is_headless else []
        if {*map(column_key, first)}.isdisjoint(map(column_key, names)) or len(set(first)) < len(first):
            return self
        rows = (dict(zip(first, row.values(), strict=False)) for row in islice(self.originals or self.rows, 1, None))
        return replace(Table.of(self.origin, spooled(rows), self.part), caption=self.caption)


def read_tables(location: PathLike) -> list[Table]:
    """Read a file or a hub data set. A workbook gives a table for each sheet, a data set for each split."""
    if isinstance(location, str) and location.startswith(HUB_PREFIX):
        return _read_hub(location)
    path = Path(location)
    with reading(path, "table"):
        return [table for table in _read_file(path) if table.rows]


def _read_file(path: Path) -> list[Table]:
    match suffix_of(path.name):
        case ".csv" | ".tsv" as suffix:
            typed, mended, caption = parse_delimited(read_lines(path), path, "," if suffix == ".csv" else "\t")
            return [replace(Table.of(path, mended), originals=() if typed is mended else typed, caption=caption)]
        case ".json" | ".jsonl" | ".ndjson":
            return [Table.of(path, spooled(json_records(path)))]
        case ".parquet":
            return [Table.of(path, spooled(chain.from_iterable(isolated(parse_parquet, path, "Parquet file"))))]
        case ".xls" | ".xlsm" | ".xlsx" | ".ods":
            sheets = list(isolated(parse_workbook, path, "workbook"))
            return [replace(Table.of(path, rows, name), caption=caption) for name, rows, caption in sheets]
    raise NotATableError(path, "a table must be CSV, TSV, JSON, JSON Lines, Parquet, XLSX, XLS or ODS")


def tables_in_memory(data: Any, name: str) -> list[Table]:
    """Take a list of dicts or strings, a data set or its splits, a dict of columns, or a data frame."""
    if isinstance(data, Mapping) and all(hasattr(split, "column_names") for split in data.values()):
        return [Table.of(name, rows, str(split)) for split, rows in data.items()]
    rows = [{"text": row} if row is None or isinstance(row, str | float) else row for row in rows_in_memory(data)]
    if odd := [type(row).__name__ for row in rows if not isinstance(row, Mapping)]:
        raise SemsearchError(f"The rows of {name} must be dicts or strings, not {odd[0]}.")
    return [Table.of(name, rows)] if rows else []


def rows_in_memory(data: Any) -> Iterator[Any]:
    """Yield the rows of a data frame, an Arrow table, a dict of columns or any iterable, without copying it whole.

    Anything else is one row.
    """
    if hasattr(data, "iloc") and data.ndim == 2:  # pandas
        for start in range(0, len(data), _BATCH_ROWS):
            part = data.iloc[start : start + _BATCH_ROWS]
            part = part.reset_index() if {*part.index.names}.isdisjoint([None, *part.columns]) else part
            yield from part.astype(object).where(part.notna(), None).to_dict("records")
    elif hasattr(data, "iloc") and not {*BODY_COLUMNS}.isdisjoint(data.index):
        yield from rows_in_memory(data.to_frame().T.reset_index(drop=True))  # One row of a data frame.
    elif hasattr(data, "iter_rows"):  # Polars
        yield from data.iter_rows(named=True)
    elif hasattr(data, "to_pylist"):  # Arrow
        for start in range(0, len(data), _BATCH_ROWS):
            yield from data.slice(start, _BATCH_ROWS).to_pylist()
    elif hasattr(data, "read_next_batch"):
        yield from (row for batch in data for row in rows_in_memory(batch))
    elif isinstance(data, Mapping) and data and not any(map(_is_one_value, data.values())):
        if any(hasattr(split, "column_names") for split in data.values()):
            raise SemsearchError(f"This data set has splits. Give one of them: {first_few(data)}.")
        if len(set(map(len, (data := {name: list(cells) for name, cells in data.items()}).values()))) > 1:
            raise SemsearchError(f"The columns {first_few(data)} are not all of one length.")
        yield from (dict(zip(data, cells, strict=True)) for cells in zip(*data.values(), strict=True))
    else:
        yield from [data] if _is_one_value(data) else data


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)


def cell_text(value: Any) -> str:
    """Return a cell as the text that a person sees in it."""
    if isinstance(value, list):
        return "\n".join(map(cell_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def _read_hub(address: str) -> list[Table]:
    import datasets

    parts = address.removeprefix(HUB_PREFIX).strip("/").split("/")
    if len(parts) not in (2, 3):
        raise SemsearchError(f"{address} must have the form {HUB_PREFIX}OWNER/NAME, or OWNER/NAME/SUBSET.")
    try:
        with without_hub_telemetry():
            splits = datasets.load_dataset("/".join(parts[:2]), *parts[2:])
    except Exception as error:  # The hub, the network and the data's own format can each fail.
        raise UnreadableError(address, first_line(error)) from error
    return [Table.of(address, rows, str(name)) for name, rows in splits.items()]


def parse_parquet(path: Path) -> Iterator[list[Record]]:
    import pyarrow.parquet

    with open_bytes(path) as file:
        size, limit = 0, limits.unpacked_limit(path.stat().st_size)
        for batch in pyarrow.parquet.ParquetFile(file, buffer_size=2**20).iter_batches(_BATCH_ROWS, use_threads=False):
            size += batch.nbytes
            limits.refuse_over(size, limit, path, "it unpacks to")
            columns = map(_parquet_cells, batch.columns)
            yield [dict(zip(batch.column_names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _parquet_cells(column: Any) -> list[Any]:
    """Some writers store text as plain bytes. A date before the year 1 is read as text, as Python has no such date."""
    import pyarrow

    if pyarrow.types.is_binary(column.type) or pyarrow.types.is_large_binary(column.type):
        with suppress(pyarrow.ArrowInvalid):
            column = column.cast(pyarrow.large_string())
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        return list(column.cast(pyarrow.string()).to_pylist())
