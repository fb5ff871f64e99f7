"""Find pairs: paraphrases within one set, and translations between two."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from itertools import combinations, islice
from typing import Unpack

import numpy as np

from semsearch.encoding import SEARCH_MODEL, SENTENCE_MODEL
from semsearch.errors import SemsearchError
from semsearch.mining.items import Items, Source, read_items
from semsearch.mining.output import TABLES, Target, check_targets, with_columns, write_table
from semsearch.mining.space import Options, Space, check_threshold
from semsearch.mining.thresholds import calibrated, paraphrase_threshold
from semsearch.sources.tables import Data

log = logging.getLogger(__name__)

MAX_PAIRS = 1_000_000
MARGIN = 1.27
_NEIGHBOURS = 4
_LEAST_LIKENESS = 0.45  # On a scale from unrelated, 0, to identical, 1.
_ROUNDING = 1e-6


@dataclass(frozen=True, slots=True)
class Pair:
    left_id: str
    right_id: str
    left: str
    right: str
    score: float


def paraphrases(
    source: Source,
    *,
    threshold: float | None = None,
    calibrate: Data | None = None,
    min_precision: float = 0.9,
    max_pairs: int = MAX_PAIRS,
    out: Target = None,
    force: bool = False,
    **options: Unpack[Options],
) -> list[Pair]:
    """Return the pairs of items whose cosine reaches the threshold, best first, in any mix of languages."""
    check_threshold(threshold, calibrate)
    if max_pairs < 1:
        raise SemsearchError("--max-pairs must be at least 1.")
    check_targets([(out, TABLES)], [source, calibrate], force)
    items = read_items(source, options.get("text"), options.get("id"))
    space = Space(SENTENCE_MODEL, options, items)
    if threshold is None:
        threshold = (
            paraphrase_threshold(space.spread) if calibrate is None else calibrated(space, calibrate, min_precision)
        )
    log.info("Pairing texts from a cosine of %.3f.", threshold)
    is_readable = space.readable(items)
    rows = np.flatnonzero(is_readable)
    vectors = space.vectors(items, rows)
    space.sharpen([items.texts[row] for row in rows], vectors, threshold)
    (left, right, cosines), is_cut = space.neighbours(vectors).pairs(threshold - _ROUNDING, max_pairs)
    copies = np.array(list(islice(_copies(items, ~is_readable), max_pairs + 1)), dtype=int).reshape(-1, 2)
    left, right = np.append(copies[:, 0], rows[left]), np.append(copies[:, 1], rows[right])
    cosines = np.append(np.ones(len(copies)), np.minimum(cosines, 1))
    if is_cut or len(left) > max_pairs:
        log.warning(
            "There are more than %s pairs, and only the best are listed. Raise --max-pairs or --threshold.",
            f"{max_pairs:,}",
        )
    return _pairs(items, items, left[:max_pairs], right[:max_pairs], cosines[:max_pairs], out)


def align(
    left: Source,
    right: Source,
    *,
    threshold: float | None = None,
    out: Target = None,
    force: bool = False,
    **options: Unpack[Options],
) -> list[Pair]:
    """Return the translations between two piles of sentences, best first.

    Each of a pair is the other's best match. The score is a margin: how many times closer the two are
    to each other than to their nearest neighbours.
    """
    check_targets([(out, TABLES)], [left, right], force)
    piles = [read_items(source, options.get("text"), options.get("id")) for source in (left, right)]
    space = Space(SEARCH_MODEL, options, *piles)
    # Copies of a sentence would crowd its neighbourhood, so the first stands for all.
    rows = [_firsts(items, space.readable(items)) for items in piles]
    ours, theirs = (space.vectors(items, own) for items, own in zip(piles, rows, strict=True))
    found, partners, margins = best_matches(space, ours, theirs)
    order = np.argsort(-margins, kind="stable")
    order = order[margins[order] >= (MARGIN if threshold is None else threshold)]
    return _pairs(piles[0], piles[1], rows[0][found[order]], rows[1][partners[order]], margins[order], out)


def best_matches(space: Space, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows that are each other's best match by ratio margin, and that margin.

    Cosines are first rescaled so that unrelated texts have 0, which lets one threshold serve every model.
    """
    if not (len(left) and len(right)):
        return np.empty(0, int), np.empty(0, int), np.empty(0)
    searches = [space.neighbours(b, len(a)).nearest(a, _NEIGHBOURS) for a, b in ((left, right), (right, left))]
    likeness = [1 - np.clip(1 - cosines, 0, space.spread) / space.spread for cosines, _ in searches]
    crowding = [own.mean(axis=1) for own in likeness]
    best, margins = [], []
    for side, (_, rows) in enumerate(searches):
        ratios = 2 * likeness[side] / np.maximum(crowding[side][:, None] + crowding[1 - side][rows], _ROUNDING)
        ratios[likeness[side] < _LEAST_LIKENESS] = 0
        best.append(rows[np.arange(len(rows)), ratios.argmax(axis=1)])
        margins.append(ratios.max(axis=1))
    found = np.flatnonzero((best[1][best[0]] == np.arange(len(left))) & (margins[0] > 0))
    return found, best[0][found], margins[0][found]


def _copies(items: Items, among: np.ndarray) -> Iterator[tuple[int, int]]:
    rows = defaultdict(list)
    for row in np.flatnonzero(among).tolist():
        rows[items.texts[row]].append(row)
    return (pair for text, own in rows.items() if text for pair in combinations(own, 2))


def _firsts(items: Items, is_readable: np.ndarray) -> np.ndarray:
    firsts = {items.texts[row]: row for row in np.flatnonzero(is_readable)[::-1]}
    return np.array(sorted(firsts.values()), dtype=int)


def _pairs(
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
