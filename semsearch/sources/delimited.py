"""Parse CSV and TSV as spreadsheets and people write them."""

import csv
import re
from collections import Counter
from io import StringIO
from itertools import islice
from pathlib import Path

from semsearch.sources.document import UnreadableError
from semsearch.sources.grid import Record, grid_records, header_row, width

csv.field_size_limit(2**31 - 1)
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\n')
_FENCED = re.compile(r"```\w*(\n.*\n)```\s*", re.DOTALL)
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}(\.\d{3})+(?=,)|\d{1,3}(\s\d{3})+)(,\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def parse_delimited(text: str, path: Path, usual: str) -> tuple[list[Record], list[Record]]:
    """Return the rows as typed, and with decimal points. `usual` is the delimiter that the extension suggests."""
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    if hint := _SEPARATOR_HINT.match(text):
        delimiter, text = hint[1], "\n" + text[hint.end() :]
    else:
        delimiter = max(dict.fromkeys([usual, "\t", ";", ",", "|"]), key=lambda mark: _fit(text, mark))
    numbered = [(line, row) for line, row in _split(text, delimiter, path) if width(row)]
    if not numbered:
        return [], []
    numbered = numbered[header_row([row for _, row in numbered]) :]
    columns = len(numbered[0][1])
    if columns == 1:  # With one column, people leave commas unquoted.
        lines = text.split("\n")
        numbered = [(line, row if len(row) == 1 else [lines[line - 1]]) for line, row in numbered]
    for line, row in numbered:
        if width(row) > columns:
            raise UnreadableError(
                path,
                f"line {line} has {width(row)} cells and the header has {columns}; "
                f"put quotes around a cell that holds {delimiter!r}",
            )
    records = grid_records([row for _, row in numbered])
    return records, records if delimiter == "," else _with_decimal_points(records, certain=delimiter == ";")


def _fit(text: str, delimiter: str) -> float:
    """Score a delimiter by the share of the first rows that it cuts as it cuts the header."""
    rows = [row for row in islice(csv.reader(StringIO(text[:500_000]), delimiter=delimiter), 50) if width(row)]
    if not rows:
        return 0
    rows = rows[header_row(rows) :]
    columns = len(rows[0])
    if columns == 1:
        return 0
    # Where two delimiters fit, the true one leaves no other in the names and no stray quotes in the cells.
    untidy = sum(bool(re.search(r"[\t;,]", name)) for name in rows[0]) + any('"' in name for name in rows[0])
    return Counter(map(len, rows))[columns] / len(rows) + (0.5 if not untidy else 0)


def _split(text: str, delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    """Return each row with the line on which it starts."""
    rows, line, failure = [], 1, None
    reader = csv.reader(StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    try:
        for row in reader:
            rows.append((line, row))
            line = reader.line_num + 1
    except csv.Error as error:
        failure = error
    if delimiter == "\t":  # Many TSV files know no quoting, and a quote in them is just a character.
        bare = [(number, row.split("\t")) for number, row in enumerate(text.split("\n"), 1) if row]
        is_regular = len({len(row) for _, row in bare}) == 1 and len(bare[0][1]) > 1
        if failure or (is_regular and len(bare) != sum(bool(row) for _, row in rows)):
            return bare
    if failure:
        raise UnreadableError(path, f"the quotes in the row on line {line} do not match") from failure
    return rows


def _with_decimal_points(records: list[Record], certain: bool) -> list[Record]:
    """Write `3,5` as `3.5` in columns of numbers. A column of only `1,234` could mean thousands."""
    for column in records[0] if records else ():
        cells = [cell for record in records if (cell := record[column].strip())]
        with_comma = [cell for cell in cells if "," in cell]
        if (
            with_comma
            and all(map(_DECIMAL_COMMA.fullmatch, cells))
            and (certain or not all(map(_THOUSANDS.fullmatch, with_comma)))
        ):
            records = [row | {column: re.sub(r"[.\s]", "", row[column]).replace(",", ".")} for row in records]
    return records
