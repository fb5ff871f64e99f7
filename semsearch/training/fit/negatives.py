"""Find hard negatives, and keep a known match from being taught as a negative."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from semsearch.sources import Examples, text_key
from semsearch.training.fit.learner import Learner

_MATCHING_SCORE = 0.8

log = logging.getLogger(__name__)

_MINING_BLOCK = 256
_BELOW_POSITIVE = 0.05  # These two are shares of the distance between unrelated texts.
_APART_FROM_POSITIVE = 0.15


class Positives:
    """The texts that are known to match each other."""

    def __init__(self, sets: Sequence[Examples]) -> None:
        self._partners: dict[str, set[str]] = defaultdict(set)
        self._key = cache(text_key)
        for data in sets:
            for row in data.rows:
                if not data.has_values or row.value >= _MATCHING_SCORE:
                    anchor, partner = self._key(row.anchor), self._key(row.partner)
                    self._partners[anchor].add(partner)
                    self._partners[partner].add(anchor)

    def related(self, anchors: Sequence[str], candidates: Sequence[str]) -> np.ndarray:
        """Mark each candidate that is the anchor, one of its partners, or a partner's partner."""
        columns = defaultdict(list)
        for column, text in enumerate(candidates):
            for key in self._circle(text):
                columns[key].append(column)
        marks = np.zeros((len(anchors), len(candidates)), dtype=bool)
        for row, text in enumerate(anchors):
            marks[row, [column for key in self._circle(text) for column in columns.get(key, ())]] = True
        return marks

    def false_negatives(self, anchors: Sequence[str], candidates: Sequence[str]) -> np.ndarray:
        """Mark the candidates that must not count against each anchor. Anchor i's own partner is candidate i."""
        first: dict[str, int] = {}
        is_repeat = [first.setdefault(text, column) != column for column, text in enumerate(candidates)]
        marks: np.ndarray = self.related(anchors, candidates) | is_repeat
        np.fill_diagonal(marks, False)
        return marks

    def _circle(self, text: str) -> set[str]:
        key = self._key(text)
        return {key, *self._partners.get(key, ())}


def with_hard_negatives(data: Examples, count: int, learner: Learner, positives: Positives, spread: float) -> Examples:
    """Add the closest other texts to each row as negatives.

    A text that scores about as well as the positive, or nearly repeats it, is skipped as a likely unmarked match.
    """
    pool = data.corpus or data.candidates()
    places = {text: place for place, text in enumerate(pool)}
    answers = defaultdict(list)
    for row in data.rows:
        answers[row.anchor].append(places[row.partner])
    anchors = torch.from_numpy(learner.encode([row.anchor for row in data.rows], data.roles[0]))
    candidates = torch.from_numpy(learner.encode(pool, data.roles[1])).to(learner.model.device)
    rows, mined = [], 0
    for start in range(0, len(data.rows), _MINING_BLOCK):
        block = data.rows[start : start + _MINING_BLOCK]
        queries = anchors[start : start + _MINING_BLOCK].to(candidates.device)
        partners = candidates[[places[row.partner] for row in block]]
        cosines = queries @ candidates.T
        doubtful = cosines > (queries * partners).sum(dim=1, keepdim=True) - _BELOW_POSITIVE * spread
        for marks, row in zip(doubtful, block, strict=True):
            marks |= (candidates[answers[row.anchor]] @ candidates.T).amax(dim=0) > 1 - _APART_FROM_POSITIVE * spread
        best = cosines.masked_fill(doubtful, -torch.inf).topk(min(len(pool), 2 * count + 10))
        for row, scores, found in zip(block, best.values.tolist(), best.indices.tolist(), strict=True):
            texts = [pool[place] for place, score in zip(found, scores, strict=True) if score > -2]
            [related] = positives.related([row.anchor], texts)
            new = [text for text, known in zip(texts, related, strict=True) if not known and text not in row.negatives]
            rows.append(row._replace(negatives=(*row.negatives, *new[:count])))
            mined += len(new[:count])
    log.info("%s: mined %s hard negatives for %s rows.", data.name, f"{mined:,}", f"{len(rows):,}")
    return replace(data, rows=rows)
