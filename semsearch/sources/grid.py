"""Find the header in a grid of cells, and name each row's cells by it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

Record = dict[str, Any]
BODY_COLUMNS = ("text", "body", "content", "contents", "passage", "document", "abstract", "description")
SAMPLE = 50
_USUAL = (*BODY_COLUMNS, "id", "_id", "name", "title", "question", "query", "sentence1")
_NUMBER = re.compile(r"(?!(19|20)\d\d$)-?\d+([.,]\d+)?")
_SENTENCE = re.compile(r"(\S+\s+){4}\S|[.!?。？؟]$")


def column_key(name: str) -> str:
    """Reduce a column's name to what is compared: `Sentence 1`, `sentence_1` and `sentence1` are one."""
    return re.sub(r"(?<=\w)[\s_-]+", "", name.strip().casefold())


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def width(row: Sequence[Any]) -> int:
    """Count a row's cells up to the last one that holds something."""
    return next((count for count in range(len(row), 0, -1) if not is_blank(row[count - 1])), 0)


def header_row(grid: Sequence[Sequence[Any]]) -> int:
    """Return the position of the header, below any title. The grid has no empty rows."""
    widths = Counter(map(width, grid[:SAMPLE]))
    usual = max(widths, key=lambda count: (widths[count], count))
    for position, row in enumerate(grid[:SAMPLE]):
        cells = [str(cell) for cell in row if not is_blank(cell)]
        if width(row) >= usual or len(cells) > 2 or any(column_key(cell) in BODY_COLUMNS for cell in cells):
            return position
    return 0


def grid_records(grid: Collection[Sequence[Any]]) -> Iterator[Record]:
    """Yield the rows below the header. A column with no name, or a taken one, is given its own."""
    if not (start := list(islice(filter(width, grid), SAMPLE))):
        return
    top = header_row(start)
    header, top = ((), top) if _is_data(start[top]) else (start[top], top + 1)
    labels = {at: str(cell).strip() for at, cell in enumerate(header) if not is_blank(cell)}
    filled = set(labels)
    for row in islice(filter(width, grid), top, None):
        filled.update(at for at in range(len(row)) if at not in filled and not is_blank(row[at]))
    names: dict[str, int] = {}
    for at in sorted(filled):
        name = labels.get(at, f"column{at + 1}")
        names[f"{name}_{at + 1}" if name in names else name] = at
    for row in islice(filter(width, grid), top, None):
        yield {name: row[at] if at < len(row) else "" for name, at in names.items()}


def _is_data(row: Sequence[Any]) -> bool:
    """Whether a first row is no header: it has a number, or is one sentence. Years and 0, 1, 2 do name columns."""
    cells = [str(cell).strip() for cell in row if not is_blank(cell)]
    if cells == [str(number) for number in range(len(cells))] or any(column_key(c) in _USUAL for c in cells):
        return False
    return any(map(_NUMBER.fullmatch, cells)) or (len(cells) == 1 and bool(_SENTENCE.search(cells[0][:200])))
