"""Read a metadata value as people write numbers and dates.

Some spellings have two readings, such as 1,200 and 04/07/2026. Both are stored, and a filter picks one by what the
other values in the column show.
"""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import regex

from semsearch.document import valid_unicode
from semsearch.text.normalise import ascii_digits


class Kind(IntEnum):
    """What a row of the `fields` table holds. These numbers are part of the index format."""

    ID = 0  # The document's id, for --path.
    WORDS = 1  # The text of a value that has no other reading.
    TEXT = 2  # The text of a value that is also a number or a date.
    NUMBER = 3
    CODE = 4  # 007 or +4930123: it has an order, but equals only itself.
    POINT, COMMA = 5, 6  # 1,200.50 and 1.200,50, which show their column's decimal sign.
    IF_POINT, IF_COMMA = 7, 8  # The two readings of 1,200.
    DATE = 9
    DAY_FIRST, MONTH_FIRST = 10, 11  # 25/12/2025 and 12/25/2025.
    IF_DAY_FIRST, IF_MONTH_FIRST = 12, 13  # The two readings of 04/07/2026.


class Reading(NamedTuple):
    kind: Kind
    value: int | float
    """A number, or for a date, microseconds since 1970 on the writer's own clock."""
    offset: int | None = None
    """How far that clock is ahead of UTC, if the value says."""
    length: int = 1
    """A date without a time lasts for its whole day, or its month."""


_LONGEST = 60
_HAS_DIGIT = re.compile(r"\d").search
_INTEGER = re.compile(r"-?(?:0|[1-9]\d{0,17})").fullmatch
_CODE = re.compile(r"[-+]?\d+").fullmatch
_SCIENTIFIC = re.compile(r"[-+]?(?:\d\.\d+[eE][-+]?|\d[eE][-+])\d{1,3}").fullmatch  # 12E3 is a seat or a part.
_UNIT = r"(?:[A-Z]{0,2}\p{Sc}|(?<!\d)(?P<code>[A-Z]{3})(?= |$)|%|kr\.?|Fr\.|zł|Kč|руб\.?|元|円)"
_AMOUNT = regex.compile(
    rf"(?P<sign>[-+(])?(?:(?P<unit>{_UNIT}) ?)?(?P<sign>-)?(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?:[.,]-)?"
    rf"(?: ?(?P<unit>{_UNIT}))?(?P<closed>\))?"
).fullmatch
_SPACED_GROUP = re.compile(r"(?<=\d)(?<!\d{4})[' ](?=\d{3}(?!\d))")
_PLAIN_SIGNS = str.maketrans("−–’٫٬年月", "--'.,--", "日")

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,+Z-]*)?").fullmatch
_TIME = r"(?:(?:T|,? |,? at |,? um )(?P<time>\d\d?:\d\d.*))?"
_YEAR_FIRST = re.compile(rf"(?P<date>[12]\d{{3}}[-/.]\d\d?[-/.]\d\d?){_TIME}").fullmatch
_YEAR_LAST = re.compile(rf"(?P<date>\d\d?([-/])\d\d?\2(?:[12]\d)?\d\d){_TIME}").fullmatch
_DOTTED = re.compile(rf"(?P<date>\d\d?\. ?\d\d?\. ?[12]\d{{3}}|\d\d\.\d\d\.\d\d){_TIME}").fullmatch
_MONTH_ONLY = re.compile(r"(?P<date>[12]\d{3}-\d\d-?|\d\d/[12]\d{3})").fullmatch
_NAMED = re.compile(rf"(?P<date>[^:]*?(?:\b[12]\d{{3}}\b[^:]*?|\d[- ]\w{{3}}[- ]\d\d)){_TIME}").fullmatch
_WORD = re.compile(r"[^\W\d_]{3,}")
_MONTH_LANGUAGES = "en de fr es it nl pt pl ru tr sv cs".split()


def plain_text(value: Any) -> str:
    """Return the text by which a value equals another."""
    text = "" if value is None else value.isoformat() if hasattr(value, "isoformat") else str(value)
    text = unicodedata.normalize("NFC", valid_unicode("" if text.isspace() else text))
    return text.lower() if len(text) < 6 and text.lower() in ("true", "false") else text


def readings(value: Any, text: str) -> tuple[Reading, ...]:
    """Return what a value may mean as a number or a date. `text` is its `plain_text`."""
    if isinstance(value, float):
        return (Reading(Kind.NUMBER, value),) * math.isfinite(value)
    if len(text := text.strip()) > _LONGEST or not _HAS_DIGIT(text):
        return ()
    return (Reading(Kind.NUMBER, int(text)),) if _INTEGER(text) else _written(text)


def is_iso_date(text: str) -> bool:
    return bool(_ISO(text))


def year(number: int) -> Reading:
    return _reading(Kind.DATE, datetime(number, 1, 1), datetime(number + 1, 1, 1) - datetime(number, 1, 1))


@lru_cache(maxsize=10_000)
def _written(text: str) -> tuple[Reading, ...]:
    if not text.isascii():
        if any(sign.isdigit() and not sign.isdecimal() for sign in text):  # 10² is not 102.
            return ()
        text = ascii_digits(unicodedata.normalize("NFKC", text)).translate(_PLAIN_SIGNS)
    with suppress(ValueError, OverflowError):
        return _numbers(text) or _dates(text)
    return ()


def _numbers(text: str) -> tuple[Reading, ...]:
    if _CODE(text):
        is_exact = text.lstrip("-")[0] not in "0+" and abs(int(text)) < 2**63
        return (Reading(Kind.NUMBER if is_exact else Kind.CODE, _storable(Decimal(text))),)
    if _SCIENTIFIC(text):
        return readings(float(text), text)
    if not (amount := _AMOUNT(text)) or ("(" in text) != bool(amount["closed"]):
        return ()
    from babel.numbers import is_currency

    if not all(map(is_currency, amount.captures("code"))):
        return ()
    digits, sign = _SPACED_GROUP.sub("", amount["digits"]), -1 if amount["sign"] in ("-", "(") else 1
    point, comma = _decimal(digits, "en", "en_IN"), _decimal(digits, "de")
    found = [(Kind.POINT, point), (Kind.COMMA, comma)]
    if point is not None and comma is not None:
        is_whole = point == comma or ("." in digits and text.endswith(("€", "zł", "Kč", "kr")))  # As in 1.200 €.
        found = [(Kind.NUMBER, max(point, comma))] if is_whole else [(Kind.IF_POINT, point), (Kind.IF_COMMA, comma)]
    return tuple(Reading(kind, _storable(sign * number)) for kind, number in found if number is not None)


def _decimal(digits: str, *locales: str) -> Decimal | None:
    from babel.numbers import parse_decimal

    for locale in locales:
        with suppress(ValueError, ArithmeticError):
            return parse_decimal(digits, locale, strict=True)
    return None


def _storable(number: Decimal) -> int | float:
    return int(number) if number == int(number) and abs(number) < 2**63 else float(number)


def _dates(text: str) -> tuple[Reading, ...]:
    if _ISO(text):
        return (_reading(Kind.DATE, datetime.fromisoformat(text), timedelta(days=len(text) == 10)),)
    if found := _YEAR_LAST(text):
        by_day, by_month = _parsed(found, day_first=True), _parsed(found, day_first=False)
        if by_day != by_month:
            return by_day._replace(kind=Kind.IF_DAY_FIRST), by_month._replace(kind=Kind.IF_MONTH_FIRST)
        first, second = map(int, re.findall(r"\d+", text)[:2])
        kind = Kind.DATE if first == second else Kind.DAY_FIRST if first > second else Kind.MONTH_FIRST
        return (by_day._replace(kind=kind),)
    if found := _DOTTED(text):  # Nobody puts the month first with dots.
        return (_parsed(found, day_first=True),) * (0 < int(text.split(".")[1]) <= 12)
    if found := _YEAR_FIRST(text) or _MONTH_ONLY(text):
        return (_parsed(found, day_first=False),)
    if (found := _NAMED(text)) and not _months().keys().isdisjoint(_WORD.findall(text.lower())):
        return (_parsed(found, day_first=False),)
    return ()


def _parsed(found: re.Match[str], day_first: bool) -> Reading:
    from dateutil.parser import parse
    from dateutil.relativedelta import relativedelta

    date = _WORD.sub(lambda word: _months().get(word[0].lower(), word[0]), found["date"].replace(" de ", " "))
    time = found.groupdict().get("time") or ""
    date = date if _WORD.search(date) else date.replace(" ", "").rstrip("-")
    # Of named zones, only these mean the same everywhere. dateutil would read GMT+2 as behind it.
    time = re.sub(r"\b(?!(UTC|GMT)\b(?![-+]))[A-Z]{3,5}\b|\(.*\)| Uhr$", "", time)
    moment = parse(f"{date} {time}", default=datetime(2000, 1, 1), dayfirst=day_first)
    is_month = len(re.findall(r"\d+", date)) + bool(_WORD.search(date)) < 3
    return _reading(Kind.DATE, moment, moment + relativedelta(months=is_month, days=not (time or is_month)) - moment)


def _reading(kind: Kind, moment: datetime, length: timedelta) -> Reading:
    tick, offset = timedelta(microseconds=1), moment.utcoffset()
    start = (moment.replace(tzinfo=None) - datetime(1970, 1, 1)) // tick
    return Reading(kind, start, None if offset is None else offset // tick, max(1, length // tick))


@cache
def _months() -> dict[str, str]:
    """Map the months' names and their short forms to the English ones, which are all that dateutil knows."""
    from babel.dates import get_month_names

    english = get_month_names("wide", locale="en")
    return {
        name.lower().rstrip("."): english[number]
        for language in reversed(_MONTH_LANGUAGES)
        for width in ("abbreviated", "wide")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()
    } | {"sept": "September"}
