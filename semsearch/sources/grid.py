"""Find the header in a grid of cells, and name each row's cells by it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]
BODY_COLUMNS = ("text", "body", "content", "contents", "passage", "document", "abstract", "description")
_SAMPLE = 50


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
    widths = Counter(map(width, grid[:_SAMPLE]))
    usual = max(widths, key=lambda count: (widths[count], count))
    for position, row in enumerate(grid[:_SAMPLE]):
        cells = [str(cell) for cell in row if not is_blank(cell)]
        if width(row) >= usual or len(cells) > 2 or any(column_key(cell) in BODY_COLUMNS for cell in cells):
            return position
    return 0


def grid_records(grid: Sequence[Sequence[Any]]) -> list[Record]:
    """Return the rows below the header. A column with no name, or a taken one, is given its own."""
    grid = [row for row in grid if width(row)]
    if not grid:
        return []
    header, *rows = grid[header_row(grid) :]
    names: dict[str, int] = {}
    for position in range(max(map(width, (header, *rows)))):
        name = "" if position >= len(header) or is_blank(header[position]) else str(header[position]).strip()
        if name or any(position < len(row) and not is_blank(row[position]) for row in rows):
            name = name or f"column{position + 1}"
            names[f"{name}_{position + 1}" if name in names else name] = position
    return [{name: row[at] if at < len(row) else "" for name, at in names.items()} for row in rows]
