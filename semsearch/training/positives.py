"""Which texts are known to belong together, so that none is taught as another's negative."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from semsearch.evaluation.examples import Examples, text_key

_MATCHING_SCORE = 0.8


class Positives:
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
        """Mark what a batch must not count against an anchor, whose own partner is in the same place as it."""
        first: dict[str, int] = {}
        is_repeat = [first.setdefault(text, column) != column for column, text in enumerate(candidates)]
        marks: np.ndarray = self.related(anchors, candidates) | is_repeat
        np.fill_diagonal(marks, False)
        return marks

    def _circle(self, text: str) -> set[str]:
        key = self._key(text)
        return {key, *self._partners.get(key, ())}
