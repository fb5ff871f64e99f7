"""Turn a table into examples, and say what had to be left out or changed."""

import ast
import logging
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from semsearch.document import valid_unicode
from semsearch.errors import SemsearchError
from semsearch.sequences import first_few
from semsearch.sources.labelled.columns import ColumnHints, ColumnRoles, ColumnsError, find_columns
from semsearch.sources.labelled.examples import Example, Examples, Shape, text_key
from semsearch.sources.tables.read import Table, cell_text

log = logging.getLogger(__name__)

_LABELS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0}
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*,?""")
_NO_VALUE = {"", "nan", "na", "n/a", "null"}


def table_examples(name: str, table: Table, hints: ColumnHints) -> Examples:
    found = find_columns(table, hints)
    left_out: dict[str, list[int]] = defaultdict(list)
    shape: Shape
    if found.score or found.label:
        shape = "scored pairs" if found.score else "labelled pairs"
        rows = _judged_pairs(table, found, hints, left_out)
    else:
        rows = _matches(table, found, left_out)
        shape = "triplets" if any(row.negatives for row in rows) else "pairs"
    log.info(
        "%s: %s %s, from %s.", name, f"{len(rows):,}", shape[: -1 if len(rows) == 1 else None], ", ".join(found.names)
    )
    for reason, numbers in left_out.items():
        listed = first_few(numbers, 5)
        log.warning("%s: left out %s of its rows for %s (%s).", name, f"{len(numbers):,}", reason, listed)
    if len(rows) < 2:
        cause = f"; the rest have {' or '.join(left_out)}" if left_out else ""
        raise SemsearchError(f"{name} has {'only one' if rows else 'no'} usable row{cause}. Give it more examples.")
    if (column := found.score or found.label) and len({row.value for row in rows}) == 1:
        raise SemsearchError(
            f"Every row of {name} has the same {'score' if found.score else 'label'} in {column}. Add rows with "
            "another; or if all of them are matches, leave that column out."
        )
    return Examples(name, shape, _rescaled(name, rows) if found.score else rows, found.is_symmetric)


def _judged_pairs(
    table: Table, found: ColumnRoles, hints: ColumnHints, left_out: dict[str, list[int]]
) -> list[Example]:
    column = found.score or found.label or ""
    value_of = _number if found.score else _label_reader(table, column, hints.positive_label)
    rows = []
    for number, row in enumerate(table.rows, 1):
        anchor, partner = _text(row.get(found.anchor)), _text(row.get(found.partner))
        if not (anchor and partner):
            left_out["an empty text"].append(number)
        elif (value := value_of(_verdict(row.get(column)))) is None:
            left_out[f"no {'number' if found.score else 'label'} in {column}"].append(number)
        else:
            rows.append(Example(anchor, partner, value))
    return rows


def _matches(table: Table, found: ColumnRoles, left_out: dict[str, list[int]]) -> list[Example]:
    """Read pairs and triplets. A row with only negatives adds them to the other rows of its anchor."""
    cells = [
        (
            _text(row.get(found.anchor)),
            _texts(row.get(found.partner)),
            [text for name in found.negatives for text in _texts(row.get(name))],
        )
        for row in table.rows
    ]
    positives: dict[str, set[str]] = defaultdict(set)
    lent: dict[str, list[str]] = defaultdict(list)
    for anchor, partners, negatives in cells:
        positives[anchor].update(map(text_key, partners))
        lent[anchor] += [] if partners else negatives
    rows, contradictions = [], 0
    for number, (anchor, partners, negatives) in enumerate(cells, 1):
        if not (anchor and (partners or (negatives and positives[anchor]))):
            left_out["an empty text"].append(number)
            continue
        given = dict.fromkeys(negatives + lent[anchor])
        kept = tuple(text for text in given if text != anchor and text_key(text) not in positives[anchor])
        contradictions += len(set(negatives).difference(kept))
        rows += [Example(anchor, partner, negatives=kept) for partner in partners]
    if contradictions:
        log.warning("%s: left out %d negatives that are also given as matches.", table.origin, contradictions)
    return rows


def _label_reader(table: Table, column: str, positive: str | None) -> Callable[[str], float | None]:
    counts = Counter(label for row in table.rows if (label := _verdict(row.get(column))) not in _NO_VALUE)
    listed = first_few([label for label, _ in counts.most_common()])
    if positive is None:
        if not counts.keys() <= _LABELS.keys():
            raise ColumnsError(
                f"The labels in {table.origin} are {listed}",
                f"Name the one that means similar with --positive-label; for scores, give --score {column!r}",
            )
        return _LABELS.get
    if _verdict(positive) not in counts:
        raise SemsearchError(f"No row of {table.origin} has the label {positive!r}. Its labels are {listed}.")
    return {label: float(label == _verdict(positive)) for label in counts}.get


def _rescaled(name: str, rows: list[Example]) -> list[Example]:
    low, high = min(row.value for row in rows), max(row.value for row in rows)
    if (low, high) != (0, 1):
        log.info("%s: rescaled its scores from %g-%g to 0-1.", name, low, high)
    return [row._replace(value=round((row.value - low) / (high - low), 6)) for row in rows]


def _verdict(cell: Any) -> str:
    return unicodedata.normalize("NFKC", cell_text(cell)).casefold().removesuffix(".0")


def _number(text: str) -> float | None:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _text(cell: Any) -> str:
    return valid_unicode(cell_text(cell))


def _texts(cell: Any) -> list[str]:
    """Read a cell that may hold a list, also one that was written into a CSV file as `["a", "b"]`."""
    if isinstance(cell, str) and cell.strip().startswith(("['", '["', "[]")):
        with suppress(ValueError, SyntaxError):
            # numpy leaves out the commas, and Python would then join the strings.
            cell = ast.literal_eval(_QUOTED.sub(r"\1,", cell.strip()))
    return list(filter(None, map(_text, cell if isinstance(cell, list) else [cell])))
