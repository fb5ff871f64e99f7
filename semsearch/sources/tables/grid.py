"""Find the header in a grid of cells, and name each row's cells by it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

Record = dict[str, Any]
BODY_COLUMNS = ("text", "body", "content", "contents", "passage", "document", "abstract", "description")
SAMPLE = 50
_MOST_TITLES = 10
_BLANK, _WORDS, _NUMERIC = range(3)
USUAL_COLUMNS = (*BODY_COLUMNS, "id", "_id", "name", "title", "question", "query", "sentence1")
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
    """Return the position of the header, or of the first data, below any title. The grid has no empty rows."""
    rows = [_filled(row) for row in grid[:SAMPLE]]
    for position in reversed(range(min(_MOST_TITLES, len(rows)))):
        cells, above = rows[position], rows[:position]
        is_below_titles = all(len(row) < len(cells) or (len(row) == 1 and " " in row[0]) for row in above)
        if has_usual_name(cells) and is_below_titles and not (above and any(map(_NUMBER.fullmatch, cells))):
            return position
    usual_width, usual_count = _commonest(map(width, grid[:SAMPLE])), _commonest(map(len, rows))
    for position, (row, cells) in enumerate(zip(grid, rows, strict=False)):
        has_gap = any(map(is_blank, row[width(row) - len(cells) : width(row)]))  # As a title with a date far right.
        is_wide = width(row) >= usual_width and (len(cells) >= usual_count or not has_gap)
        if is_wide or len(cells) > max(2, usual_width / 2) or (len(cells) > 1 and _NUMBER.fullmatch(cells[0])):
            return position
    return 0


def has_usual_name(cells: Iterable[str]) -> bool:
    return any(column_key(cell[:50]) in USUAL_COLUMNS for cell in cells)


def grid_records(grid: Collection[Sequence[Any]], has_header: bool = True) -> Iterator[Record]:
    """Yield the rows below the header, if there is one. A column with no name, or a taken one, is given its own."""
    if not (start := list(islice(filter(width, grid), SAMPLE))):
        return
    top = header_row(start)
    header, top = ((), top) if not has_header or _is_data(start[top]) else (start[top], top + 1)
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


def caption_of(grid: Iterable[Sequence[Any]]) -> str:
    """Return the text of the rows above a grid's header."""
    start = list(islice(filter(width, grid), SAMPLE))
    return "\n".join(" ".join(_filled(row)) for row in start[: header_row(start) if start else 0])


def separate_tables(grid: Sequence[Sequence[Any]]) -> Iterator[Sequence[Sequence[Any]]]:
    """Cut a sheet into the tables that stand one below another.

    Blank rows occur inside tables too. So a new table needs a header, and under it a row of a new pattern of numbers
    and words, unless it has a title.
    """
    start, patterns = 0, set[tuple[int, ...]]()
    for at, row in enumerate(grid):
        if len(patterns) > 1 and width(row) and not width(grid[at - 1]):
            rows = list(islice(filter(width, grid[at : at + 6]), 3))
            has_title = len(_filled(row)) == 1 and len(rows) == 3
            header, below = [*map(_pattern, rows[has_title:]), ()][:2]
            has_numbers = any(_NUMERIC in pattern for pattern in patterns)
            is_unlike = _NUMERIC in below and _signature(below) not in set(map(_signature, patterns))
            if header.count(_WORDS) > 1 and _NUMERIC not in header and (is_unlike or (has_title and has_numbers)):
                yield grid[start:at]
                start, patterns = at, set()
        if len(pattern := _pattern(row)) - pattern.count(_BLANK) > 1:
            patterns.add(pattern)
    yield grid[start:]


def _pattern(row: Sequence[Any]) -> tuple[int, ...]:
    return tuple(
        _BLANK if is_blank(cell) else _WORDS if isinstance(cell, str) else _NUMERIC for cell in row[: width(row)]
    )


def _signature(pattern: tuple[int, ...]) -> tuple[int, ...]:
    """Return the columns that hold numbers."""
    return tuple(at for at, kind in enumerate(pattern) if kind == _NUMERIC)


def _is_data(row: Sequence[Any]) -> bool:
    """Whether a first row is data: it has a number, or only sentences. Years and 0, 1, 2 can still be a header."""
    cells = _filled(row)
    if cells == [str(number) for number in range(len(cells))] or has_usual_name(cells):
        return False
    return any(map(_NUMBER.fullmatch, cells)) or all(_SENTENCE.search(cell[:200]) for cell in cells)


def _filled(row: Sequence[Any]) -> list[str]:
    return [str(cell).strip() for cell in row if not is_blank(cell)]


def _commonest(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count))
