"""Find the pairs within one set that say the same."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice
from typing import Unpack

import numpy as np

from semsearch.choices import SENTENCE_MODEL
from semsearch.errors import SemsearchError
from semsearch.mining.items import ROUNDING, Items, ItemSource, Pair, read_items, written_pairs
from semsearch.mining.space import MiningOptions, calibrated, check_threshold, paraphrase_threshold, vector_space
from semsearch.sources import TABLES, Data, Target, check_targets

log = logging.getLogger(__name__)

MAX_PAIRS = 1_000_000


def paraphrases(
    source: ItemSource,
    *,
    threshold: float | None = None,
    calibrate: Data | None = None,
    min_precision: float = 0.9,
    max_pairs: int = MAX_PAIRS,
    out: Target = None,
    force: bool = False,
    scheduler: str | None = None,
    **options: Unpack[MiningOptions],
) -> list[Pair]:
    """Return the pairs of items whose cosine reaches the threshold, best first, in any mix of languages."""
    check_threshold(threshold, calibrate)
    if max_pairs < 1:
        raise SemsearchError("--max-pairs must be at least 1.")
    check_targets([(out, TABLES)], [source, calibrate], force)
    items = read_items(source, options.get("text"), options.get("id"))
    max_pairs = min(max_pairs, len(items.ids) ** 2)
    with vector_space(SENTENCE_MODEL, options, scheduler, items) as space:
        if threshold is None:
            threshold = (
                paraphrase_threshold(space.spread) if calibrate is None else calibrated(space, calibrate, min_precision)
            )
        log.info("Pairing texts from a cosine of %.3f.", threshold)
        is_readable = space.readable(items)
        rows = np.flatnonzero(is_readable)
        vectors = space.vectors(items, rows)
        space.sharpen([items.texts[row] for row in rows], vectors, threshold)
        (left, right, cosines), is_cut = space.neighbours(vectors).pairs(threshold - ROUNDING, max_pairs)
    copies = np.array(list(islice(_copies(items, ~is_readable), max_pairs + 1)), dtype=int).reshape(-1, 2)
    left, right = np.append(copies[:, 0], rows[left]), np.append(copies[:, 1], rows[right])
    cosines = np.append(np.ones(len(copies)), np.minimum(cosines, 1))
    if is_cut or len(left) > max_pairs:
        log.warning(
            "There are more than %s pairs, and only the best are listed. Raise --max-pairs or --threshold.",
            f"{max_pairs:,}",
        )
    return written_pairs(items, items, left[:max_pairs], right[:max_pairs], cosines[:max_pairs], out)


def _copies(items: Items, among: np.ndarray) -> Iterator[tuple[int, int]]:
    rows = defaultdict(list)
    for row in np.flatnonzero(among).tolist():
        rows[items.texts[row]].append(row)
    return (pair for text, own in rows.items() if text for pair in combinations(own, 2))
