"""Find the passages that pass a filter. docs/search.md has the rules by which values compare."""

import logging
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from semsearch.document import valid_unicode
from semsearch.errors import SemsearchError
from semsearch.index.conditions import Condition, Filter, Glob, Ids, Joined, Not, Unquoted, named_fields
from semsearch.index.store.database import Connection
from semsearch.index.store.fields import TEXTS, field_names, first_texts
from semsearch.index.store.state import State
from semsearch.sequences import first_few, shortened
from semsearch.sources import clean_name, column_key
from semsearch.text import Kind, Reading, is_iso_date, plain_text, readings, year

log = logging.getLogger(__name__)

_Test = tuple[str, Sequence[Any]]
"""SQL that picks some of a field's rows, and its arguments."""
_NUMBERS = {kind for kind in Kind if Kind.NUMBER <= kind < Kind.DATE}
_DATES = {kind for kind in Kind if kind >= Kind.DATE}
_NUMBERED = re.compile("(?<![a-z])(?i:version|release|revision|section|clause)s?$").search
_MONEY = re.compile("price|cost|amount|total", re.IGNORECASE).search
_PARTS = re.compile(r"v?\d{1,18}(\.\d{1,18})*").fullmatch
_IS_YEAR = re.compile(r"[12]\d{3}").fullmatch
_ENDS_IN_ZERO = re.compile(r"\d+\.\d*[1-9]0+").fullmatch
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_AT_ONCE = 500
_LOOKED_THROUGH = 200


class FilterMask:
    """The passages that pass a search's filters. Some that have been deleted may be among them."""

    def __init__(self, db: Connection, filter: Filter, state: State) -> None:
        self._db, self._is_first = db, np.zeros(state.next_passage, dtype=bool)
        self.mask = self._matching(filter)
        """Indexed by passage number."""
        # No passage has the number 0, so it fares as a document that no condition has named.
        firsts = self.mask[self._is_first]
        self.documents = int(state.documents - (~firsts).sum() if self.mask[0] else firsts.sum())
        self.numbers = np.flatnonzero(self.mask)
        del self._db, self._is_first

    def _matching(self, filter: Filter) -> np.ndarray:
        mask = np.zeros(len(self._is_first), dtype=bool)
        match filter:
            case Not(part):
                return ~self._matching(part)
            case Joined(needs_all, parts):
                mask[:] = needs_all
                for part in parts:
                    mask = mask & self._matching(part) if needs_all else mask | self._matching(part)
            case Glob(pattern):
                self._mark(mask, "", _glob_test(pattern))
            case Ids(ids):
                for test in _one_of(f"kind = {Kind.ID}", ids):
                    self._mark(mask, "", test)
            case Condition(field, sign, values):
                for name in _stored_names(field_names(self._db), field):
                    for test in _Column(self._db, name).tests(sign, values):
                        self._mark(mask, name, test)
        return mask

    def _mark(self, mask: np.ndarray, name: str, test: _Test) -> None:
        """Set the passages of the rows that pass a test. They are read as one string, which is several times faster."""
        query = f"SELECT group_concat(first), group_concat(count) FROM fields WHERE name = ? AND {test[0]}"
        if (found := self._db.execute(query, [name, *test[1]]).fetchone())[0]:
            firsts, counts = (np.fromstring(each, np.int64, sep=",") for each in found)
            self._is_first[firsts] = True
            mask[(firsts + counts - counts.cumsum()).repeat(counts) + np.arange(counts.sum())] = True


class _Column:
    """The stored values of one field. Together they decide how an ambiguous number or date is read."""

    def __init__(self, db: Connection, name: str) -> None:
        self._db, self._name = db, name

    def tests(self, sign: str, values: list[Any]) -> Iterator[_Test]:
        """Yield the SQL tests for a condition. A row matches if it passes any of them."""
        if sign == "exists":
            yield f"{TEXTS} AND value > ''", []
        elif sign == "=":
            yield from self._equal(values)
        else:
            yield from self._ordered(sign, *values)

    def _equal(self, values: list[Any]) -> Iterator[_Test]:
        texts, numbers = list(map(plain_text, values)), []
        for value, text in zip(values, texts, strict=True):
            found = readings(value, text) if self._kinds & (_NUMBERS | _DATES) else ()
            is_text = isinstance(value, str) and not isinstance(value, Unquoted)
            if not found:
                self._point_out_case(text, texts)
            elif found[0].kind in _DATES:
                # In a column that does not settle its dates, a date that is no clearer equals its own spelling.
                if (is_iso_date(text) or not (is_text or _NUMBERED(self._name))) and (date := self._date(found)):
                    yield from self._during(date, ">=", "<=")
            elif is_text or found[0].kind == Kind.CODE or re.search("[A-Z]{3}", text):
                continue
            elif _IS_YEAR(text) and not self._kinds & _NUMBERS:
                yield from self._during(year(int(text)), ">=", "<=")
            elif not self._is_label(text, found[0]):
                numbers.append(self._number(found))
        yield from _one_of(TEXTS, texts)
        for kinds in self._number_rows if numbers else ():
            yield from _one_of(kinds, numbers)

    def _ordered(self, sign: str, value: Any) -> Iterator[_Test]:
        found, has_dates = readings(value, text := plain_text(value)), bool(self._kinds & _DATES)
        if has_dates and not self._kinds & _NUMBERS and _IS_YEAR(text):
            found = (year(int(text)),)
        if _NUMBERED(self._name) and _PARTS(text) and not has_dates:
            yield from self._by_parts(sign, text)
            return
        if not self._kinds & (_NUMBERS | _DATES):
            if found:
                log.info("%s holds neither numbers nor dates, so it is compared as text.", self._name)
            yield f"{TEXTS} AND value > '' AND value {sign} ?", [text]
            return
        wanted = _DATES if found and found[0].kind in _DATES else _NUMBERS
        if not (found and self._kinds & wanted):
            held, example = ("dates", "2026-03-31") if has_dates else ("numbers", "1200.5")
            raise SemsearchError(
                f"{self._name} holds {held}, and {shortened(text)!r} is not one. Write one such as {example}."
            )
        if wanted is _NUMBERS:
            for kinds in (*self._number_rows, f"kind = {Kind.CODE}"):
                yield f"{kinds} AND value {sign} ?", [self._number(found)]
        elif date := self._date(found):
            yield from self._during(date, sign)
        else:
            self._date_rows  # noqa: B018 (if the column is as unclear, that is the greater problem)
            raise SemsearchError(f"{text} could be day-first or month-first. Write the date as 2026-03-31.")
        self._count_others(wanted)

    def _by_parts(self, sign: str, text: str) -> Iterator[_Test]:
        """Compare version numbers part by part, so that 1.10 comes after 1.9."""

        def parts(version: str) -> list[int]:
            return list(map(int, re.sub(r"^v|(\.0+)+$", "", version).split(".")))

        rows = self._db.execute(f"SELECT DISTINCT value FROM fields WHERE name = ? AND {TEXTS}", [self._name])
        return _one_of(TEXTS, [own for (own,) in rows if _PARTS(own) and _ORDERS[sign](parts(own), parts(text))])

    def _during(self, date: Reading, *signs: str) -> Iterator[_Test]:
        """Compare with a date: as instants if it has a time zone, and else by the times as they were written."""
        moment = "value" if date.offset is None else "value - coalesce(utc_offset, 0)"
        start = date.value - (date.offset or 0)
        bounds = [start if sign in ("<", ">=") else start + date.length - 1 for sign in signs]
        for kinds in self._date_rows:
            yield " AND ".join([kinds, *(f"{moment} {sign} ?" for sign in signs)]), bounds

    def _number(self, found: Sequence[Reading]) -> float:
        return found[-1 if self._kinds & {Kind.POINT, Kind.COMMA} == {Kind.COMMA} else 0].value

    def _date(self, found: Sequence[Reading]) -> Reading | None:
        shown = self._kinds & {Kind.DAY_FIRST, Kind.MONTH_FIRST}
        return found[-1 if Kind.MONTH_FIRST in shown else 0] if len(found) == 1 or len(shown) == 1 else None

    @cached_property
    def _number_rows(self) -> list[str]:
        """SQL for the rows to compare as numbers. 1,200 is over a thousand, unless its table uses decimal commas."""
        clear, by_comma = f"kind IN ({Kind.NUMBER}, {Kind.POINT}, {Kind.COMMA})", self._showing(Kind.COMMA, Kind.POINT)
        return [clear, f"kind = {Kind.IF_POINT} AND NOT {by_comma}", f"kind = {Kind.IF_COMMA} AND {by_comma}"]

    @cached_property
    def _date_rows(self) -> list[str]:
        clear = f"kind IN ({Kind.DATE}, {Kind.DAY_FIRST}, {Kind.MONTH_FIRST})"
        if Kind.IF_DAY_FIRST not in self._kinds:
            return [clear]
        by_day = self._showing(Kind.DAY_FIRST, Kind.MONTH_FIRST)
        by_month = self._showing(Kind.MONTH_FIRST, Kind.DAY_FIRST)
        if unclear := self._first("first", f"kind = {Kind.IF_DAY_FIRST} AND NOT ({by_day} OR {by_month})"):
            example = self._first("value", f"kind = {Kind.TEXT} AND first = ?", unclear)
            raise SemsearchError(
                f"The dates in {self._name}, such as {example}, could be day-first or month-first, so they cannot be "
                "compared. Write them as 2026-03-31 in their source."
            )
        return [clear, f"kind = {Kind.IF_DAY_FIRST} AND {by_day}", f"kind = {Kind.IF_MONTH_FIRST} AND {by_month}"]

    def _showing(self, kind: Kind, rival: Kind) -> str:
        """Return SQL for the rows whose column shows one convention. Each table has its own."""
        if kind not in self._kinds or self._kinds.isdisjoint({Kind.IF_COMMA, Kind.IF_DAY_FIRST}):
            return "0"
        query = "SELECT DISTINCT origin FROM fields WHERE name = ? AND kind = ?"
        own, other = ({row[0] for row in self._db.execute(query, [self._name, each])} for each in (kind, rival))
        return f"origin IN ({', '.join(map(str, own - other))})"

    def _is_label(self, text: str, number: Reading) -> bool:
        """Whether a last zero counts, as in version 1.10. In a column of prices it does not."""
        if number.value == int(number.value):
            return False
        return bool(_NUMBERED(self._name)) or (
            not (_MONEY(self._name) or self._has("*.00"))
            and self._has("*.[0-9]")
            and (self._has("*.[1-9]0") or (bool(_ENDS_IN_ZERO(text)) and Kind.POINT in self._kinds))
        )

    def _count_others(self, compared: set[Kind]) -> None:
        others = {Kind.WORDS, *(_NUMBERS | _DATES) - compared - {Kind.IF_COMMA, Kind.IF_MONTH_FIRST}}
        if count := self._first("count(*)", f"kind IN ({', '.join(map(str, others))}) AND value != ''"):
            example = self._first("value", f"kind = {Kind.WORDS} AND value > ''")
            log.info(
                "%s: %d %s not %s%s, and matched nothing.",
                *(self._name, count, "value is" if count == 1 else "values are"),
                "a date" if compared is _DATES else "a number",
                f", such as {shortened(example)!r}" if example else "",
            )

    def _point_out_case(self, text: str, asked: list[str]) -> None:
        if len(asked) < 10 and log.isEnabledFor(logging.INFO):
            likely = (each(text) for each in (str.lower, str.upper, str.title, str.capitalize))
            known = {*first_texts(self._db, self._name, _LOOKED_THROUGH)}
            known.update(other for other in likely if self._first("1", f"{TEXTS} AND value = ?", other))
            if others := sorted(repr(own) for own in known - {*asked} if own.casefold() == text.casefold()):
                log.info("Letter case counts: %s=%s does not match %s.", self._name, text, first_few(others))

    @cached_property
    def _kinds(self) -> set[Kind]:
        return {kind for kind in _NUMBERS | _DATES if self._first("1", f"kind = {kind}")}

    def _has(self, glob: str) -> bool:
        return bool(self._first("1", f"kind = {Kind.TEXT} AND value GLOB ?", glob))

    def _first(self, column: str, test: str, *arguments: Any) -> Any:
        query = f"SELECT {column} FROM fields WHERE name = ? AND {test} LIMIT 1"
        return (self._db.execute(query, [self._name, *arguments]).fetchone() or [None])[0]


def refuse_unknown_fields(names: Sequence[str], filter: Filter | None) -> None:
    for field in named_fields(filter):
        if not _stored_names(names, field):
            known = f"The fields are: {first_few(names, 30)}." if names else "The documents have no metadata."
            raise SemsearchError(f"No document has the field {shortened(field)!r}. {known}")


def _stored_names(names: Iterable[str], field: str) -> list[str]:
    """Return the stored spellings of a field's name, since one file's `Status` is another's `status`."""
    key = column_key(clean_name(field))
    return [name for name in names if column_key(clean_name(name)) == key]


def _one_of(kinds: str, values: list[Any]) -> Iterator[_Test]:
    for start in range(0, len(values), _AT_ONCE):
        own = values[start : start + _AT_ONCE]
        yield f"{kinds} AND value IN ({', '.join('?' * len(own))})", own


def _glob_test(pattern: str) -> _Test:
    """Translate a glob on ids. SQLite's `*` already crosses folders, but `**/` must also match no folder at all."""
    pattern = valid_unicode(pattern).removeprefix("./").replace("[!", "[^")
    globs = [""]
    *parents, last = pattern.split("**/", 4)
    for part in parents:
        globs = [glob + part + folders for glob in globs for folders in ("", "*/")]
    insides = [""] if last.endswith("*") else ["", "*" if last.endswith("/") else "/*"]
    globs = [glob + last + inside for glob in globs for inside in insides]
    prefix = re.split(r"[*?[]", pattern)[0]
    any_glob = " OR ".join(["+value GLOB ?"] * len(globs))
    return f"kind = {Kind.ID} AND value BETWEEN ? AND ? AND ({any_glob})", [prefix, f"{prefix}\U0010ffff", *globs]
