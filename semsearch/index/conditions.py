"""Parse a search's filters, from the command line's conditions or from dicts as Chroma and MongoDB write them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from semsearch.document import NESTING, document_ids, valid_unicode
from semsearch.errors import SemsearchError
from semsearch.sequences import listed, shortened

Where = Mapping[str, Any] | Sequence[str] | str
"""`{"year": {"$gte": 2025}}`, or conditions as the command line takes them: `["year>=2025"]`."""
Paths = str | Sequence[str]
"""Globs on ids, of which any may match. One that starts with `!` leaves out what it matches."""

_SIGNS = {"$eq": "=", "$ne": "!=", "$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<=", "$in": "=", "$nin": "!="}
_LONGEST_GLOB = 4096
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_CONDITION = re.compile(rf"\s*({_QUOTED}\s*|[^<>=]+?)(!=|>=|<=|==|=|>|<)(.*)", re.DOTALL)
_IN_QUOTES = re.compile(rf"{_QUOTED}|'[^']*'", re.DOTALL)
_SECOND_CONDITION = re.compile(r"^[<>=]|(?:[\s,;|]|&&)\s*+[^\W\d][\w.]*+\s*+!?[<>=]")
_ALTERNATIVES = re.compile(r"[-\d.]+(?: (?:or|and) [-\d.]+)+", re.IGNORECASE)


class Unquoted(str):
    """A value that was typed without quotes, and so may be a number or a date. Any other string is only text."""

    def __repr__(self) -> str:  # Filters are cached by theirs.
        return f"Unquoted({super().__repr__()})"


class Condition(NamedTuple):
    field: str
    sign: str
    """One of = < <= > >=, or `exists`."""
    values: list[Any]
    """With =, any one of them may match."""


class Glob(NamedTuple):
    pattern: str


class Ids(NamedTuple):
    ids: list[str]


class Not(NamedTuple):
    part: "Filter"


class Joined(NamedTuple):
    needs_all: bool
    parts: list["Filter"]


Filter = Condition | Glob | Ids | Not | Joined


def parse_filter(where: Where | None, path: Paths | None = None) -> Joined | None:
    """Return the filter that `where` and `path` make together, or None if there is none."""
    parts = [*_parts(where, 0)] if where is not None else []
    globs = listed(path)
    if long := next((glob for glob in globs if len(glob) > _LONGEST_GLOB), None):
        raise SemsearchError(f"A path may have {_LONGEST_GLOB:,} characters, and one has {len(long):,}.")
    parts += [Not(Glob(glob[1:])) for glob in globs if glob.startswith("!")]
    if wanted := [Glob(glob) for glob in globs if not glob.startswith("!")]:
        parts.append(Joined(False, [*wanted]))
    return Joined(True, parts) if parts else None


def named_fields(filter: Filter | None) -> Iterator[str]:
    match filter:
        case Condition(field, _, _):
            yield field
        case Not(part):
            yield from named_fields(part)
        case Joined(_, parts):
            yield from (field for part in parts for field in named_fields(part))


def is_empty(filter: Filter | None) -> bool:
    """Whether a filter asks nothing of a document, or has a branch that asks nothing."""
    match filter:
        case Joined(needs_all, parts):
            return (all if needs_all else any)(map(is_empty, parts))
        case None | Not(Condition(_, "=", [])):  # As from $nin with an empty list.
            return True
    return False


def is_negated(filter: Filter) -> bool:
    """Whether some part of a filter matches the documents that lack its field."""
    return isinstance(filter, Not) or (isinstance(filter, Joined) and any(map(is_negated, filter.parts)))


def _parts(where: Any, depth: int) -> Iterator[Filter]:
    if depth > NESTING:
        raise SemsearchError(f"A filter may be nested {NESTING} levels deep.")
    if isinstance(where, str):
        yield from _parts(_from_json(where), depth + 1) if where.lstrip().startswith("{") else [_from_text(where)]
    elif isinstance(where, list | tuple):
        for part in where:
            yield from _parts(part, depth + 1)
    elif not isinstance(where, Mapping):
        raise SemsearchError(f"A filter is a dict or a list of conditions, not {shortened(repr(where))}.")
    else:
        for key, test in where.items():
            if key == "$id":
                yield Ids(document_ids(test))
            elif key not in ("$and", "$or"):
                yield from _from_operators(valid_unicode(str(key)), test)
            elif test and isinstance(test, list | tuple):
                yield Joined(key == "$and", [Joined(True, [*_parts(part, depth + 1)]) for part in test])
            else:
                raise SemsearchError(f"{key} takes a list of one or more filters.")


def _from_json(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise SemsearchError(f"{shortened(text)} is not valid JSON: {error}.") from error


def _from_text(text: str) -> Filter:
    shown = repr(shortened(text))
    if not (parts := _CONDITION.fullmatch(text)):
        raise SemsearchError(f"{shown} is not a condition. Write one such as lang=de, lang!=de or year>=2020.")
    field, sign, value = parts[1].strip(), parts[2].replace("==", "="), parts[3].strip()
    has_second_sign = _SECOND_CONDITION.search(value) if sign in ("=", "!=") else re.search("[<>=]", value)
    if has_second_sign and not _IN_QUOTES.fullmatch(value):
        raise SemsearchError(
            f"{shown} is not a condition: it has more than one sign. Give each condition by itself, with one of "
            f"= != < <= > >=, and put double quotes around a value that holds such a sign."
        )
    if _ALTERNATIVES.fullmatch(value):
        raise SemsearchError(
            f"{shown} has several values. Write a filter in JSON with $in, or put double quotes around a single value."
        )
    return _condition(valid_unicode(str(_unquoted(field))), sign, [_unquoted(value)])


def _unquoted(text: str) -> str:
    if not _IN_QUOTES.fullmatch(text):
        return Unquoted(text)
    return str(_from_json(text)) if text.startswith('"') else text[1:-1]


def _from_operators(field: str, test: Any) -> Iterator[Filter]:
    if field in ("$not", "$nor", "$exists", *_SIGNS):
        raise SemsearchError(f"A filter starts with a field, $id, $and or $or, and not with {field}.")
    if isinstance(test, Mapping) and not test:
        raise SemsearchError(f"The filter on {field!r} has no operator. Give it one, or a value.")
    for operator, value in (test if isinstance(test, Mapping) else {"$eq": test}).items():
        is_list = isinstance(value, list | tuple | set | frozenset | range | np.ndarray)
        if operator == "$exists":
            if is_list or value not in (True, False):
                raise SemsearchError(f"In the filter on {field!r}, $exists takes true or false.")
            yield Condition(field, "exists", []) if value else Not(Condition(field, "exists", []))
        elif operator not in _SIGNS:
            raise SemsearchError(f"{operator!r} is not an operator. Use one of {', '.join(_SIGNS)} or $exists.")
        elif is_list != (operator in ("$in", "$nin")):
            raise SemsearchError(f"In the filter on {field!r}, $in and $nin take a list, and the others one value.")
        else:
            yield _condition(field, _SIGNS[operator], list(value) if is_list else [value])


def _condition(field: str, sign: str, values: list[Any]) -> Filter:
    values = [value.astype("M8[us]") if getattr(value, "dtype", None) == "M8[ns]" else value for value in values]
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if odd := [value for value in values if not isinstance(value, str | Number | date | time | None)]:
        raise SemsearchError(f"The filter on {field!r} takes text, numbers and dates, not {type(odd[0]).__name__}.")
    if sign not in ("=", "!=") and values[0] in (None, ""):
        raise SemsearchError(f"The condition {field}{sign} has no value to compare with.")
    return Not(Condition(field, "=", values)) if sign == "!=" else Condition(field, sign, values)
