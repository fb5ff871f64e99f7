"""A pair of items, as `paraphrases` and `align` return and write it."""

from dataclasses import asdict, dataclass, fields

import numpy as np

from semsearch.mining.items import Items
from semsearch.mining.output import Target, with_columns, write_table

ROUNDING = 1e-6


@dataclass(frozen=True, slots=True)
class Pair:
    left_id: str
    right_id: str
    left: str
    right: str
    score: float


def written_pairs(
    ours: Items, theirs: Items, left: np.ndarray, right: np.ndarray, scores: np.ndarray, out: Target
) -> list[Pair]:
    found = list(zip(left.tolist(), right.tolist(), scores.astype(float).round(6).tolist(), strict=True))
    pairs = [Pair(ours.ids[a], theirs.ids[b], ours.texts[a], theirs.texts[b], score) for a, b, score in found]
    if out is not None:
        others = [_other_columns(ours, a, "left") | _other_columns(theirs, b, "right") for a, b, _ in found]
        rows = with_columns([asdict(pair) for pair in pairs], others)
        write_table(out, rows, [field.name for field in fields(Pair)], is_report=True)
    return pairs


def _other_columns(items: Items, row: int, side: str) -> dict[str, object]:
    return {
        f"{side}_{name}": cell for name, cell in items.rows[row].items() if name != "id" or str(cell) != items.ids[row]
    }
