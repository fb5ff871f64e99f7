"""Choose the cosine from which two texts count as the same: for any model, or from labelled pairs."""

import logging
import re
from collections.abc import Callable

import numpy as np

from semsearch.errors import SemsearchError
from semsearch.evaluation.columns import Hints
from semsearch.evaluation.examples import Examples
from semsearch.evaluation.splits import open_data
from semsearch.mining.space import Space
from semsearch.sources.tables import Data

log = logging.getLogger(__name__)

_FEWEST_PAIRS = 3


def duplicate_threshold(spread: float) -> float:
    return round(1 - 0.14 * spread, 3)


def paraphrase_threshold(spread: float) -> float:
    return round(1 - 0.17 * spread, 3)


def review_threshold(spread: float) -> float:
    """From here on, a pair that is not removed is still so close that a person should look at it."""
    return round(1 - 0.1 * spread, 3)


def calibrated(
    space: Space,
    labelled: Data,
    min_precision: float,
    objections: Callable[[list[tuple[str, str]]], list[str | None]] = lambda pairs: [None] * len(pairs),
) -> float:
    """Return the lowest threshold at which the labelled pairs that would be matched are right often enough."""
    if not 0 < min_precision <= 1:
        raise SemsearchError(f"--min-precision is a share, above 0 and at most 1, and cannot be {min_precision}.")
    try:
        data = open_data([labelled], Hints())[0].read("dev", "train")
    except SemsearchError as error:  # Its advice names options that only train and eval have.
        cause = re.split(r"(?<=\.) (?=[A-Z])", str(error))[0]
        raise SemsearchError(f"{cause} --calibrate takes sentence1, sentence2, and a label of 1 or 0.") from error
    if not (isinstance(data, Examples) and data.shape == "labelled pairs"):
        raise SemsearchError(f"--calibrate needs two texts and a label in each row, and {data.name} has no label.")
    reasons = objections([(row.anchor, row.partner) for row in data.rows])
    rows = [row for row, reason in zip(data.rows, reasons, strict=True) if not reason]
    cosines = np.sum(space.exact([row.anchor for row in rows]) * space.exact([row.partner for row in rows]), axis=1)
    order = np.argsort(-cosines)
    right, taken = np.cumsum([rows[place].value for place in order]), np.arange(1, len(rows) + 1)
    is_cut = (taken >= _FEWEST_PAIRS) & (np.diff(cosines[order], append=-2) < -2e-6)  # Not between equal cosines.
    precision = np.where(is_cut, right / taken, 0)
    if not (good := np.flatnonzero(precision >= min_precision)).size:
        raise SemsearchError(
            f"No threshold gives a precision of {min_precision:g} on {data.name}; the best is "
            f"{precision.max(initial=0):.2f}. Lower --min-precision, label more pairs, or train a model on them."
        )
    last = good[np.argmax(right[good])]  # Going lower without finding more only adds mistakes.
    threshold = min(1.0, float(cosines[order[last]]) - 1e-6)
    recall = right[last] / sum(row.value for row in data.rows)
    log.info(
        "On %s, the threshold %.4f has precision %.2f and recall %.2f.", data.name, threshold, precision[last], recall
    )
    return threshold
