"""Remove duplicates, and hold back for review the close pairs that may state different facts."""

import logging
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from semsearch.encoding import SENTENCE_MODEL
from semsearch.errors import SemsearchError
from semsearch.mining.guard import TRANSLATION, Guard
from semsearch.mining.items import Items, Source, read_items
from semsearch.mining.output import TABLES, Target, write_table
from semsearch.mining.space import Options, Space, check_threshold
from semsearch.mining.targets import check_targets
from semsearch.mining.thresholds import calibrated, duplicate_threshold, review_threshold
from semsearch.progress import progress_bar
from semsearch.sources.files import suffix_of
from semsearch.sources.tables import Data

log = logging.getLogger(__name__)

_CANDIDATES = 16
_BLOCK = 2048


@dataclass(frozen=True, slots=True)
class Decision:
    id: str
    status: Literal["kept", "removed", "review"]
    duplicate_of: str | None = None
    """The item that this one repeats, or for `review`, may repeat. That item stays in the output."""
    score: float | None = None
    reason: str | None = None


def dedup(
    source: Source,
    *,
    against: Source | None = None,
    threshold: float | None = None,
    calibrate: Data | None = None,
    min_precision: float = 0.9,
    translations: bool = False,
    out: Target = None,
    report: Target = None,
    force: bool = False,
    **options: Unpack[Options],
) -> list[Decision]:
    """Return a decision for each item, in order. The first of a kind is kept.

    With `against`, an item is removed only if it repeats one of that set. With `translations`, a
    translation is a duplicate too. `out` gets the rows that stay, and `report` the pairs that were found.
    """
    check_threshold(threshold, calibrate)
    check_targets([(out, {*TABLES, ".txt"}), (report, TABLES)], [source, against, calibrate], force)
    columns = options.get("text"), options.get("id")
    items = read_items(source, *columns)
    if suffix_of(str(out)) == ".txt" and not all(map(_is_line, items.rows)):
        raise SemsearchError(f"{out} would hold only lines of text, and {items.name} has more. Write a table.")
    known = Items("") if against is None else read_items(against, *columns)
    space = Space(SENTENCE_MODEL, options, items, known)
    if threshold is None:
        threshold = duplicate_threshold(space.spread)
        if calibrate is not None:
            objection = partial(Guard(space, threshold).objection, translations=translations)
            threshold = calibrated(space, calibrate, min_precision, objection)
    log.info("Removing duplicates from a cosine of %.3f.", threshold)
    decisions = sift(space, threshold, items, None if against is None else known, translations)
    staying = [row for row, decision in zip(items.rows, decisions, strict=True) if decision.status != "removed"]
    write_table(out, staying, items.rows[0] if items.rows else ())
    if report is not None:
        other = items if against is None else known
        texts = dict(zip(other.ids, other.texts, strict=True))
        rows = [
            asdict(d) | {"text": text, "duplicate_text": texts[d.duplicate_of]}
            for d, text in zip(decisions, items.texts, strict=True)
            if d.duplicate_of is not None
        ]
        write_table(report, rows, [*(f.name for f in fields(Decision)), "text", "duplicate_text"], is_report=True)
    return decisions


def sift(
    space: Space, threshold: float, items: Items, against: Items | None = None, translations: bool = False
) -> list[Decision]:
    return _Sieve(space, threshold, translations, against or Items(""), items, is_within=against is None).decisions()


class _Sieve:
    """Goes through the items in order, comparing each only with those that stay, so that no chain forms."""

    def __init__(
        self, space: Space, threshold: float, translations: bool, known: Items, items: Items, is_within: bool
    ) -> None:
        self._space, self._threshold, self._translations, self._is_within = space, threshold, translations, is_within
        self._sets, self._start = (known, items), len(known.ids)
        self._ids, self._texts = known.ids + items.ids, known.texts + items.texts
        self._guard, self._floor = Guard(space, threshold), review_threshold(threshold)
        self._crowded = 0

    def decisions(self) -> list[Decision]:
        seen: dict[str, int] = {}
        keys = (" ".join(unicodedata.normalize("NFC", text).split()) for text in self._texts)
        firsts = np.array([seen.setdefault(key, row) if key else row for row, key in enumerate(keys)], dtype=int)
        is_readable = np.concatenate([self._space.readable(items) for items in self._sets])
        decided = dict(self._compare(np.flatnonzero(is_readable & (firsts == np.arange(len(firsts))))))
        if self._crowded:
            log.warning(
                "%d texts had %d or more close ones, and were checked against only those. They are left for review.",
                *(self._crowded, _CANDIDATES),
            )
        decisions = []
        for row, first in enumerate(firsts.tolist()[self._start :], self._start):
            reason = None if is_readable[row] else "the model cannot read it" if self._texts[row] else "it has no text"
            decision = decided.get(first, Decision("", "kept", reason=reason))
            if first != row and decision.status != "removed" and (self._is_within or first < self._start):
                decision = Decision("", "removed", self._ids[first], 1.0, "it is an exact copy")
            decisions.append(replace(decision, id=self._ids[row]))
        return decisions

    def _compare(self, rows: np.ndarray) -> Iterator[tuple[int, Decision]]:
        """Decide on distinct texts a block at a time: against earlier blocks by search, and within it directly."""
        start = int(np.searchsorted(rows, self._start))
        if len(rows) < 2 or start == len(rows):
            return
        parts = zip(self._sets, (rows[:start], rows[start:] - self._start), strict=True)
        vectors = np.concatenate([self._space.vectors(items, own) for items, own in parts if len(own)])
        self._space.sharpen([self._texts[row] for row in rows], vectors, self._threshold)
        neighbours = self._space.neighbours(vectors, len(rows) - start)
        stays = np.arange(len(rows)) < start
        with progress_bar("Comparing", len(rows) - start, "text") as bar:
            for begin in range(start, len(rows), _BLOCK):
                block = vectors[begin : begin + _BLOCK]
                cosines, found = neighbours.nearest(block, _CANDIDATES, stays, self._floor)
                for offset, beside in enumerate(block @ block.T):
                    near = np.flatnonzero((beside[:offset] >= self._floor) & stays[begin : begin + offset])
                    scores, places = np.append(cosines[offset], beside[near]), np.append(found[offset], begin + near)
                    best = np.argsort(-scores, kind="stable")[:_CANDIDATES]
                    best = best[scores[best] >= self._floor]
                    decision = self._decide(rows[begin + offset], rows[places[best]], scores[best])
                    stays[begin + offset] = self._is_within and not (decision and decision.status == "removed")
                    if decision:
                        yield int(rows[begin + offset]), decision
                bar.update(len(block))

    def _decide(self, row: int, others: np.ndarray, cosines: np.ndarray) -> Decision | None:
        review = None
        for other, cosine in zip(others.tolist(), cosines.tolist(), strict=True):
            score = min(1.0, round(cosine, 6))
            if review and score < self._threshold:
                return review
            objection = self._guard.objection(self._texts[other], self._texts[row], self._translations)
            if objection is None and score >= self._threshold:
                return Decision("", "removed", self._ids[other], score, "it says the same")
            if objection != TRANSLATION:
                review = review or Decision(
                    "", "review", self._ids[other], score, objection or "it is close, but below the threshold"
                )
        self._crowded += bool(review) and len(others) == _CANDIDATES
        return review


def _is_line(row: Mapping[str, Any]) -> bool:
    return row.keys() <= {"id", "text"} and isinstance(row.get("text"), str) and "\n" not in row["text"]
