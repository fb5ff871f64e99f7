"""Remove duplicates, and hold back for review the close pairs that may state different facts."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache, partial
from typing import Any, Literal, Unpack

import numpy as np

from semsearch.choices import JUDGE_MODEL, SENTENCE_MODEL
from semsearch.errors import SemsearchError
from semsearch.files import PathLike, suffix_of
from semsearch.mining.facts.claims import TRANSLATION, Claim, Judge, failed_claim, objections, required_claims
from semsearch.mining.facts.wording import wording
from semsearch.mining.items import Items, ItemSource, exact_key, read_items
from semsearch.mining.space import (
    MiningOptions,
    VectorSpace,
    calibrated,
    check_threshold,
    duplicate_threshold,
    review_threshold,
    vector_space,
)
from semsearch.processes import rare_collections
from semsearch.progress import progress_bar
from semsearch.sequences import first_few, shortened
from semsearch.sources import TABLES, Data, Target, check_targets, column_key, write_table

log = logging.getLogger(__name__)

_CANDIDATES = 16
_JUDGED = 2  # Of an item's candidates, only so many cost a run of the judge.
_BLOCK = 2048
_USUAL_DIFFERENCE = 10  # Pairs.


@dataclass(frozen=True, slots=True)
class Decision:
    id: str
    status: Literal["kept", "removed", "review"]
    duplicate_of: str | None = None
    """The item that this one repeats, or with `review`, may repeat. That item stays in the output."""
    score: float | None = None
    reason: str | None = None


def dedup(
    source: ItemSource,
    *,
    against: ItemSource | None = None,
    threshold: float | None = None,
    calibrate: Data | None = None,
    min_precision: float = 0.9,
    translations: bool = False,
    judge: PathLike | None = None,
    out: Target = None,
    report: Target = None,
    force: bool = False,
    scheduler: str | None = None,
    **options: Unpack[MiningOptions],
) -> list[Decision]:
    """Return a decision for each item, in order. The first of a kind is kept.

    With `against`, an item is removed only if it repeats one of that set. With `translations`, a
    translation is a duplicate too. `judge` names the entailment model that must confirm each removal of
    a text in other words. `out` gets the rows that stay, and `report` the pairs that were found.
    """
    check_threshold(threshold, calibrate)
    check_targets([(out, {*TABLES, ".txt"}), (report, TABLES)], [source, against, calibrate], force)
    columns = options.get("text"), options.get("id")
    items = read_items(source, *columns)
    if suffix_of(str(out)) == ".txt" and not all(map(_is_line, items.rows)):
        raise SemsearchError(f"{out} would hold only lines of text, and {items.name} has more. Write a table.")
    known = Items("") if against is None else read_items(against, *columns)
    with vector_space(SENTENCE_MODEL, options, scheduler, items, known) as space:
        entailment = space.judge(judge or JUDGE_MODEL)
        if calibrate is not None:
            check = partial(objections, judge=entailment, translations=translations)
            threshold = calibrated(space, calibrate, min_precision, check)
        elif threshold is None:
            threshold = duplicate_threshold(space.spread)
        log.info("Removing duplicates from a cosine of %.3f.", threshold)
        decisions = _Sieve(
            space, entailment, threshold, translations, None if against is None else known, items
        ).decisions()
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


class _Sieve:
    """Decides on the items in order. Each is compared only with those that stay, so removals form no chain."""

    def __init__(
        self,
        space: VectorSpace,
        judge: Judge,
        threshold: float,
        translations: bool,
        against: Items | None,
        items: Items,
    ) -> None:
        known = against or Items("")
        self._space, self._judge, self._threshold, self._is_within = space, judge, threshold, against is None
        self._sets, self._start = (known, items), len(known.ids)
        self._ids, self._texts = known.ids + items.ids, known.texts + items.texts
        self._others = known.others + items.others
        if against is not None:  # Two sets can differ only in the columns that both have.
            names, theirs = ({column_key(name): name for own in each.others for name in own} for each in (items, known))
            shared = {name: names[key] for key in names.keys() & theirs for name in (names[key], theirs[key])}
            self._others = [{shared[name]: own[name] for name in own if name in shared} for own in self._others]
        self._close = review_threshold(space.spread) if space.has_model else threshold
        self._floor = min(threshold, self._close)
        self._conditions = lru_cache(_CANDIDATES * _BLOCK)(partial(required_claims, translations=translations))
        self._crowded: set[int] = set()
        self._reworded: set[int] = set()
        """The rows whose review is on account of their words, and not of another column or a low cosine."""

    @rare_collections()
    def decisions(self) -> list[Decision]:
        seen: dict[tuple[object, ...], int] = {}
        keys = ((exact_key(text), *sorted(own.items())) for text, own in zip(self._texts, self._others, strict=True))
        firsts = np.array([seen.setdefault(key, row) if key[0] else row for row, key in enumerate(keys)], dtype=int)
        is_readable = np.concatenate([self._space.readable(items) for items in self._sets])
        decided = dict(self._compare(np.flatnonzero(is_readable & (firsts == np.arange(len(firsts))))))
        for row in self._variants(decided):
            del decided[row]
            self._crowded.discard(row)
        if self._crowded:
            log.warning(
                "%d texts had %d or more close ones, and were checked against only those. They are left for review.",
                *(len(self._crowded), _CANDIDATES),
            )
        decisions = []
        for row, first in enumerate(firsts.tolist()[self._start :], self._start):
            reason = None if is_readable[row] else "the model cannot read it" if self._texts[row] else "it has no text"
            decision = decided.get(first, Decision("", "kept", reason=reason))
            if first != row and decision.status != "removed" and (self._is_within or first < self._start):
                decision = Decision("", "removed", self._ids[first], 1.0, "it is an exact copy")
            decisions.append(replace(decision, id=self._ids[row]))
        return decisions

    def _variants(self, decided: dict[int, Decision]) -> list[int]:
        """Return the reviews to drop: those where the differing words, such as colours, tell many pairs apart."""
        if len(reviews := {row: d for row, d in decided.items() if d.status == "review"}) < _USUAL_DIFFERENCE:
            return []
        known = self._sets[self._is_within]
        texts = dict(zip(known.ids, known.texts, strict=True))
        differing = {
            row: {*wording(self._texts[row]).words} ^ {*wording(texts[str(decision.duplicate_of)]).words}
            for row, decision in reviews.items()
            if row in self._reworded
        }
        counts = Counter(word for words in differing.values() for word in words)
        return [
            row
            for row, words in differing.items()
            if words and min(map(counts.__getitem__, words)) >= _USUAL_DIFFERENCE
        ]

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
                beside = np.tril(block @ block.T >= self._floor, -1)
                near = {}
                for offset in np.flatnonzero((cosines[:, 0] >= self._floor) | beside.any(axis=1)).tolist():
                    own = np.flatnonzero(beside[offset])
                    scores = np.append(cosines[offset], block[own] @ block[offset])
                    order = np.argsort(-scores, kind="stable")[: np.sum(scores >= self._floor)]
                    near[begin + offset] = np.append(found[offset], begin + own)[order], scores[order]
                stays[begin : begin + _BLOCK] = self._is_within
                yield from self._decide_block(rows, near, stays)
                bar.update(len(block))

    def _decide_block(
        self, rows: np.ndarray, near: dict[int, tuple[np.ndarray, np.ndarray]], stays: np.ndarray
    ) -> Iterator[tuple[int, Decision]]:
        """Decide as if the judge agreed, ask it all the claims at once, and repeat until no new claim comes up."""
        while True:
            decisions, asked = {}, list[Claim]()
            for place, (others, scores) in near.items():
                best = np.flatnonzero(stays[others])[:_CANDIDATES]
                decision = self._decide(int(rows[place]), rows[others[best]], scores[best], asked)
                stays[place] = self._is_within and not (decision and decision.status == "removed")
                if decision:
                    decisions[int(rows[place])] = decision
            if not asked:
                return iter(decisions.items())
            self._judge.consider(asked)

    def _decide(self, row: int, others: np.ndarray, cosines: np.ndarray, asked: list[Claim]) -> Decision | None:
        review, judged = None, 0
        self._crowded.discard(row)
        for other, cosine in zip(others.tolist(), cosines.tolist(), strict=True):
            score = min(1.0, round(cosine, 6))
            needs = self._conditions(self._texts[other], self._texts[row])
            is_reworded = True
            if isinstance(needs, str):
                reason: str | None = needs
            elif (reason := _other_columns(self._others[other], self._others[row])) or score < self._threshold:
                reason, is_reworded = reason or "it is close, but below the threshold", False
            elif (judged := judged + bool(needs)) > _JUDGED and needs:
                continue
            elif not (reason := failed_claim(needs, self._judge)):
                asked += (claim for claim in needs if claim not in self._judge.verdicts)
                return Decision("", "removed", self._ids[other], score, "it says the same")
            if not review and reason != TRANSLATION and score >= self._close:
                review = Decision("", "review", self._ids[other], score, reason)
                (self._reworded.add if is_reworded else self._reworded.discard)(row)
        if review and len(others) == _CANDIDATES:
            self._crowded.add(row)
        return review


def _other_columns(one: Mapping[str, str], other: Mapping[str, str]) -> str | None:
    if one == other:
        return None
    names = [name for name in {**one, **other} if one.get(name) != other.get(name)]
    cells = " / ".join(shortened(side.get(names[0], "nothing"), 40) for side in (one, other))
    return f"the column {names[0]} differs: {cells}" if len(names) == 1 else f"the columns {first_few(names)} differ"


def _is_line(row: Mapping[str, Any]) -> bool:
    return row.keys() <= {"id", "text"} and isinstance(row.get("text"), str) and "\n" not in row["text"]
