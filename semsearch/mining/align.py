"""Find the translations between two sets of sentences."""

from typing import Unpack

import numpy as np

from semsearch.choices import SEARCH_MODEL
from semsearch.mining.items import ROUNDING, Items, ItemSource, Pair, read_items, written_pairs
from semsearch.mining.space import MiningOptions, VectorSpace, vector_space
from semsearch.sources import TABLES, Target, check_targets

MARGIN = 1.27
_NEIGHBOURS = 4
_LEAST_LIKENESS = 0.45  # On a scale from unrelated, 0, to identical, 1.


def align(
    left: ItemSource,
    right: ItemSource,
    *,
    threshold: float | None = None,
    out: Target = None,
    force: bool = False,
    scheduler: str | None = None,
    **options: Unpack[MiningOptions],
) -> list[Pair]:
    """Return the translations between two sets of sentences, best first.

    Each of a pair is the other's best match. The score is a margin: how many times closer the two are
    to each other than to their nearest neighbours.
    """
    check_targets([(out, TABLES)], [left, right], force)
    piles = [read_items(source, options.get("text"), options.get("id")) for source in (left, right)]
    with vector_space(SEARCH_MODEL, options, scheduler, *piles) as space:
        # Copies of a sentence would crowd its neighbourhood, so the first stands for all.
        rows = [_firsts(items, space.readable(items)) for items in piles]
        ours, theirs = (space.vectors(items, own) for items, own in zip(piles, rows, strict=True))
        found, partners, margins = best_matches(space, ours, theirs)
    order = np.argsort(-margins, kind="stable")
    order = order[margins[order] >= (MARGIN if threshold is None else threshold)]
    return written_pairs(piles[0], piles[1], rows[0][found[order]], rows[1][partners[order]], margins[order], out)


def best_matches(space: VectorSpace, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
        ratios = 2 * likeness[side] / np.maximum(crowding[side][:, None] + crowding[1 - side][rows], ROUNDING)
        ratios[likeness[side] < _LEAST_LIKENESS] = 0
        best.append(rows[np.arange(len(rows)), ratios.argmax(axis=1)])
        margins.append(ratios.max(axis=1))
    found = np.flatnonzero((best[1][best[0]] == np.arange(len(left))) & (margins[0] > 0))
    return found, best[0][found], margins[0][found]


def _firsts(items: Items, is_readable: np.ndarray) -> np.ndarray:
    firsts = {items.texts[row]: row for row in np.flatnonzero(is_readable)[::-1]}
    return np.array(sorted(firsts.values()), dtype=int)
