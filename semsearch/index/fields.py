"""Metadata as it is filtered: how it is stored, and how conditions become SQL."""

import itertools
import json
import math
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from semsearch.errors import SemsearchError
from semsearch.sources.document import valid_unicode
from semsearch.sources.grid import column_key
from semsearch.texts import listed

_SIGNS = {"$eq": "=", "$ne": "!=", "$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_FEW = 50
_CONDITION = re.compile(r"(.+?)(!=|>=|<=|==|=|>|<)(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?([0-9]++\.?[0-9]*+|\.[0-9]+)([eE][-+]?[0-9]+)?")

Where = Mapping[str, Any] | Sequence[str] | str
"""`{"year": {"$gte": 2025}}`, or conditions as the command line takes them: `["year>=2025"]`."""


class Condition(NamedTuple):
    field: str
    sign: str
    values: list[Any]
    """Any one of them may match."""


class Allowed:
    """The passages that pass a search's filters."""

    def __init__(self, numbers: np.ndarray, owners: np.ndarray, end: int) -> None:
        self.numbers, self.documents = numbers, len(np.unique(owners))
        self.mask = np.zeros(end, dtype=bool)
        """Indexed by passage number."""
        self.mask[numbers] = True


def field_rows(value: Any, name: str = "") -> Iterator[tuple[str, str, float | None]]:
    """Flatten metadata to (name, text, number): a row for each element of a list, dots for nesting."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from field_rows(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value or [None]:
            yield from field_rows(item, name)
    else:
        yield valid_unicode(name), *_text_and_number(value)


def field_values(db: sqlite3.Connection) -> dict[str, list[str]]:
    found = {}
    for (name,) in db.execute("SELECT DISTINCT name FROM fields LIMIT 1000").fetchall():
        rows = db.execute("SELECT DISTINCT text FROM fields WHERE name = ? AND text > '' LIMIT ?", [name, _FEW + 1])
        values = [text for (text,) in rows]
        found[name] = values if len(values) <= _FEW and all(len(text) < 100 for text in values) else []
    return found


def parse_where(where: Where | None) -> list[Condition]:
    if isinstance(where, Mapping):
        return [condition for field, test in where.items() for condition in _from_operators(field, test)]
    return [_from_text(text) for text in listed(where)]


def matching_passages(
    db: sqlite3.Connection, conditions: list[Condition], path: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the passages that pass one or more filters together, and those of their documents."""
    tests = [_sql(db, condition) for condition in conditions]
    if path is not None:
        globs = _sqlite_globs(path)
        any_glob = " OR ".join(["id GLOB ?"] * len(globs))
        tests.append((f"document IN (SELECT number FROM documents WHERE {any_glob})", globs))
    query = "SELECT number, document FROM passages WHERE " + " AND ".join(sql for sql, _ in tests)
    rows = db.execute(query, [value for _, values in tests for value in values])
    found = np.fromiter(itertools.chain.from_iterable(rows), dtype=np.int64)
    return found[::2].copy(), found[1::2]


def _from_text(text: str) -> Condition:
    if not (parts := _CONDITION.fullmatch(text)):
        raise SemsearchError(f"{text!r} is not a condition. Write one such as lang=de, lang!=de or year>=2020.")
    return Condition(parts[1].strip(), parts[2].replace("==", "="), [parts[3].strip()])


def _from_operators(field: str, test: Any) -> Iterator[Condition]:
    for operator, value in (test if isinstance(test, Mapping) else {"$eq": test}).items():
        is_list = isinstance(value, list | tuple | set)
        if operator not in (*_SIGNS, "$in"):
            raise SemsearchError(f"{operator!r} is not an operator. Use one of {', '.join(_SIGNS)} or $in.")
        if is_list != (operator == "$in"):
            raise SemsearchError(f"In the filter on {field!r}, $in takes a list, and the others one value.")
        yield Condition(field, _SIGNS.get(operator, "="), list(value) if is_list else [value])


def _sql(db: sqlite3.Connection, condition: Condition) -> tuple[str, list[Any]]:
    values = [_text_and_number(value) for value in condition.values]
    arguments: list[Any]
    if condition.sign in ("=", "!="):
        texts = [text for text, number in values if number is None]
        numbers = [number for _, number in values if number is not None]
        test, arguments = "text IN (SELECT value FROM json_each(?))", [json.dumps(texts)]
        if numbers:
            test += " OR fields.value IN (SELECT value FROM json_each(?))"
            arguments.append(json.dumps(numbers))
    else:  # An empty cell is neither more nor less than anything.
        [(text, number)] = values
        test = f"text != '' AND coalesce(value {condition.sign} ?, text {condition.sign} ?)"
        arguments = [number, text]
    verb = "NOT IN" if condition.sign == "!=" else "IN"
    sql = f"document {verb} (SELECT document FROM fields WHERE name = ? AND ({test}))"
    return sql, [_stored_name(db, condition.field), *arguments]


def _stored_name(db: sqlite3.Connection, field: str) -> str:
    if db.execute("SELECT 1 FROM fields WHERE name = ?", [valid_unicode(field)]).fetchone():
        return valid_unicode(field)
    names: list[str] = [name for (name,) in db.execute("SELECT DISTINCT name FROM fields")]
    for name in names:
        if column_key(name) == column_key(field):
            return name
    known = f"The fields are: {', '.join(names[:30])}." if names else "The documents have no metadata."
    raise SemsearchError(f"No document has the field {field!r}. {known}")


def _text_and_number(value: Any) -> tuple[str, float | None]:
    text = "" if value is None else valid_unicode(str(value)).strip()
    if text.lower() in ("true", "false"):
        return text.lower(), None
    if not _NUMBER.fullmatch(text):
        return text, None
    if text.lstrip("+-").isdigit():  # A longer one is a serial number, which a float would round.
        return text, int(text) if len(text) < 21 and abs(int(text)) < 2**63 else None
    return text, float(text) if math.isfinite(float(text)) else None


def _sqlite_globs(pattern: str) -> list[str]:
    """In SQLite `*` crosses folders already. `**/` must also match no folder at all."""
    globs = [""]
    *parents, last = valid_unicode(pattern).removeprefix("./").replace("[!", "[^").split("**/", 4)
    for part in parents:
        globs = [glob + part + folders for glob in globs for folders in ("", "*/")]
    return [glob + last + inside for glob in globs for inside in ("", "*" if last.endswith("/") else "/*")]
