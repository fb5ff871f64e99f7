"""Write a table, whole or not at all, and refuse an output file that must not be written."""

import csv
import datetime
import gzip
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from semsearch.document import json_value, valid_unicode
from semsearch.errors import SemsearchError
from semsearch.files import PathLike, drafted, suffix_of

Target = PathLike | None
Cells = Mapping[str, Any]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_EXCEL_CELL, _EXCEL_ROWS, _EXCEL_COLUMNS = 32_767, 1_048_575, 16_384


def with_columns(rows: Sequence[Cells], added: Sequence[Cells]) -> list[Cells]:
    """Add columns to rows. One whose name is taken gets a prefix, so that the rows keep their own."""
    taken = {name for row in rows for name in row}

    def free(name: str) -> str:
        return free(f"semsearch_{name}") if name in taken else name

    return [{**row, **{free(name): cell for name, cell in own.items()}} for row, own in zip(rows, added, strict=True)]


def write_table(target: Target, rows: Sequence[Cells], columns: Iterable[str] = (), is_report: bool = False) -> None:
    """Write rows in the format of the target's extension.

    In a CSV report, which people open in a spreadsheet, a cell that would run as a formula gets a leading `'`.
    """
    if target is None:
        return
    suffix = suffix_of(Path(target).name)
    names = list(dict.fromkeys([*(name for row in rows for name in row), *(() if rows else columns)]))
    with drafted(target) as draft:
        if suffix in TEXT_WRITERS:
            with (gzip.open if draft.suffix == ".gz" else open)(
                draft, "wt", encoding="utf-8", errors="backslashreplace", newline=""
            ) as file:
                TEXT_WRITERS[suffix](file, names, rows, suffix, is_report)
        else:
            (_write_parquet if suffix == ".parquet" else _write_workbook)(draft, _valid(names), list(map(_valid, rows)))


def _write_delimited(file: Any, names: list[str], rows: Sequence[Cells], suffix: str, is_report: bool) -> None:
    writer = csv.writer(file, delimiter="," if suffix == ".csv" else "\t")
    for cells in _grid(names, rows):
        writer.writerow(f"'{c}" if is_report and isinstance(c, str) and _FORMULA.match(c) else _flat(c) for c in cells)


def _write_json(file: Any, names: list[str], rows: Sequence[Cells], suffix: str, is_report: bool) -> None:
    lines = (json.dumps(json_value(row), ensure_ascii=False) for row in rows)
    file.writelines(["[\n", ",\n".join(lines), "\n]\n"] if suffix == ".json" else (f"{line}\n" for line in lines))


def _write_lines(file: Any, names: list[str], rows: Sequence[Cells], suffix: str, is_report: bool) -> None:
    file.writelines(f"{row['text']}\n" for row in rows)


def _write_parquet(path: Path, names: list[str], rows: Sequence[Cells]) -> None:
    import pyarrow
    import pyarrow.parquet

    def column(cells: list[Any]) -> Any:
        with suppress(pyarrow.ArrowException, OverflowError):
            if "struct<>" not in str((typed := pyarrow.array(cells)).type):
                return typed
        # Parquet has no type for a mix of numbers and text, nor for an empty object.
        return pyarrow.array([None if cell is None else str(_flat(cell)) for cell in cells])

    pyarrow.parquet.write_table(
        pyarrow.table({str(name): column([row.get(name) for row in rows]) for name in names}), path
    )


def _write_workbook(path: Path, names: list[str], rows: Sequence[Cells]) -> None:
    import xlsxwriter

    for what, count, most in (("rows", len(rows), _EXCEL_ROWS), ("columns", len(names), _EXCEL_COLUMNS)):
        if count > most:
            raise SemsearchError(f"A sheet holds {most:,} {what}, and these are {count:,}. Write CSV or Parquet.")
    with xlsxwriter.Workbook(path, {"remove_timezone": True}) as book:
        sheet = book.add_worksheet()
        patterns = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
        formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in patterns.items()}
        for number, cells in enumerate(_grid(names, rows)):
            for place, cell in enumerate(cells):
                value = _flat(cell)
                if type(cell) in formats:
                    sheet.write_datetime(number, place, cell, formats[type(cell)])
                elif isinstance(value, str) or (isinstance(value, int) and abs(value) >= 10**15):
                    if len(str(value)) > _EXCEL_CELL:
                        raise SemsearchError(
                            f"Row {number} has a cell that is too long for Excel. Write CSV or Parquet."
                        )
                    sheet.write_string(number, place, str(value))
                else:
                    sheet.write(number, place, value)


def _valid(value: Any) -> Any:
    """Replace the halves of surrogate pairs, which only text formats can escape."""
    if isinstance(value, Mapping):
        return {_valid(name): _valid(cell) for name, cell in value.items()}
    return valid_unicode(value) if isinstance(value, str) else [*map(_valid, value)] if type(value) is list else value


def _grid(names: list[str], rows: Sequence[Cells]) -> Iterator[Sequence[Any]]:
    yield names
    yield from ([row.get(name) for name in names] for row in rows)


def _flat(cell: Any) -> Any:
    value = json_value(cell)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


TEXT_WRITERS = {
    **dict.fromkeys([".csv", ".tsv"], _write_delimited),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], _write_json),
    ".txt": _write_lines,
}
TABLES = frozenset({*TEXT_WRITERS, ".parquet", ".xlsx"} - {".txt"})


def check_targets(targets: Sequence[tuple[Target, Collection[str]]], inputs: Iterable[object], force: bool) -> None:
    """Before the work starts, refuse outputs that exist, are inputs, or lack one of their allowed extensions."""
    taken = [
        Path(each).expanduser()
        for each in (getattr(i, "path", i) for i in inputs)
        if isinstance(each, str | os.PathLike)
    ]
    paths = [(Path(target).expanduser(), suffixes) for target, suffixes in targets if target is not None]
    if len({path.resolve() for path, _ in paths}) < len(paths):
        raise SemsearchError(f"Two outputs are both {paths[0][0]}. Give each a file of its own.")
    for path, suffixes in paths:
        is_packed = path.suffix.lower() == ".gz"
        if suffix_of(path.name) not in suffixes or (is_packed and suffix_of(path.name) not in TEXT_WRITERS):
            raise SemsearchError(f"{path} must end in one of {', '.join(sorted(suffixes))}.")
        for each in taken:
            if (
                path.exists()
                and each.exists()
                and (path.samefile(each) or path.resolve().is_relative_to(each.resolve()))
            ):
                raise SemsearchError(f"{path} is an input, and is never written to. Name another file.")
        if path.is_dir() or (path.exists() and not force):
            raise SemsearchError(
                f"{path} exists. Name another file{'' if path.is_dir() else ', or replace it with --force'}."
            )
