"""Parse CSV and TSV as spreadsheets and people write them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from pathlib import Path
from typing import Any

from semsearch.errors import UnreadableError
from semsearch.sources.limits import TEXT_BYTES
from semsearch.sources.tables.grid import SAMPLE, Record, caption_of, grid_records, has_usual_name, header_row, width
from semsearch.sources.tables.spool import spooled

_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\n')
_FENCE = re.compile(r"```\w*\s*")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}(\.\d{3})+(?=,)|\d{1,3}(\s\d{3})+)(,\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

_Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


def parse_delimited(text: Iterable[str], path: Path, usual: str) -> tuple[Collection[Record], Collection[Record], str]:
    """Return the rows as typed, the rows with decimal points, and the title. `usual` is the extension's delimiter."""
    lines = spooled(text)
    first = next(iter(lines), "")
    if _FENCE.fullmatch(first):
        lines = spooled("\n" if _FENCE.fullmatch(line) else line for line in lines)
    if hint := _SEPARATOR_HINT.fullmatch(first):
        delimiter, lines = hint[1], spooled(line if number else "\n" for number, line in enumerate(lines))
    else:
        delimiter = max(dict.fromkeys([usual, "\t", ";", ",", "|"]), key=lambda mark: _fit(lines, mark))
    rows = _split(lines, delimiter, path)
    if not rows:
        return [], [], ""
    start = [cells for _, cells in islice(rows, SAMPLE)]
    is_one_column = not _fit(lines, delimiter)
    top = 0 if is_one_column else header_row(start)
    columns = 1 if is_one_column else len(start[top])
    grid = spooled(_fitted(islice(rows, top, None), columns, lines, delimiter, path))
    records, caption = spooled(grid_records(grid)), " ".join([*chain(*start[:top]), caption_of(grid)]).strip()
    return records, records if delimiter == "," else _with_decimal_points(records, delimiter == ";"), caption


def _fit(lines: Iterable[str], delimiter: str) -> float:
    """Score a delimiter by the share of the first rows that it cuts as it cuts the header. 0 means one column."""
    sample = (line[:100_000] for line in islice(lines, 1000))
    rows = list(islice(filter(width, _own_csv().reader(sample, delimiter=delimiter)), SAMPLE))
    if not rows:
        return 0
    top = header_row(rows)
    rows, columns = rows[top:], len(rows[top])
    share = Counter(map(len, rows))[columns] / len(rows)
    is_prose = all(re.match(' (?!")', name) for name in rows[0][1:]) and not has_usual_name(rows[0])
    if columns == 1 or (is_prose and (top or share < 0.7)):
        return 0
    # Where two delimiters fit, the true one leaves no other in the names and no stray quotes in the cells.
    untidy = sum(bool(re.search(r"[\t;,]", name)) for name in rows[0]) + any('"' in name for name in rows[0])
    return share + (0.5 if not untidy else 0) - top / 1000  # In a tie, the one that needs no title above the header.


def _split(lines: Collection[str], delimiter: str, path: Path) -> Collection[_Row]:
    """Return the rows that are not empty. TSV is also tried without quoting, which many such files do not use."""
    if delimiter != "\t":
        return spooled(_quoted_rows(lines, delimiter, path))
    try:
        rows = spooled(_quoted_rows(lines, delimiter, path))
    except UnreadableError:
        return spooled(_bare_rows(lines))
    widths = Counter(len(cells) for _, cells in _bare_rows(lines))
    return spooled(_bare_rows(lines)) if len(widths) == 1 and 1 not in widths and widths.total() != len(rows) else rows


def _quoted_rows(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[_Row]:
    line, reader = 1, _own_csv().reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    try:
        for cells in reader:
            if width(cells):
                yield line, cells
            line = reader.line_num + 1
    except _own_csv().Error as error:
        raise UnreadableError(path, f"the quotes in the row on line {line} do not match") from error


def _bare_rows(lines: Iterable[str]) -> Iterator[_Row]:
    return ((number, line.removesuffix("\n").split("\t")) for number, line in enumerate(lines, 1) if line.strip())


def _fitted(
    rows: Iterable[_Row], columns: int, lines: Iterable[str], delimiter: str, path: Path
) -> Iterator[list[str]]:
    numbered = enumerate(lines, 1)
    for line, cells in rows:
        if columns == 1 < len(cells):  # With one column, people leave commas unquoted.
            own = (text for number, text in numbered if number >= line)
            yield ["".join(islice(own, 1 + "".join(cells).count("\n"))).removesuffix("\n")]
        elif width(cells) > columns:
            raise UnreadableError(
                path,
                f"line {line} has {width(cells)} cells and the first row has {columns}; "
                f"put quotes around a cell that holds {delimiter!r}",
            )
        else:
            yield cells


def _with_decimal_points(records: Collection[Record], certain: bool) -> Collection[Record]:
    """Write `3,5` as `3.5` in columns of numbers. A column of only `1,234` could mean thousands."""
    numeric, decimal = set(next(iter(records), ())), set()
    for record in records:
        for column in list(numeric):
            if (cell := record[column].strip()) and not _DECIMAL_COMMA.fullmatch(cell):
                numeric.remove(column)
            elif "," in cell and (certain or not _THOUSANDS.fullmatch(cell)):
                decimal.add(column)
    if not (columns := numeric & decimal):
        return records
    return spooled(
        row | {name: re.sub(r"[.\s]", "", row[name]).replace(",", ".") for name in columns} for row in records
    )


@cache
def _own_csv() -> Any:
    """Return a private copy of Python's CSV parser. The shared one has a limit on a cell's size that is global."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    module.field_size_limit(TEXT_BYTES)
    return module
