"""Read an array of JSON objects or one object after another, whichever the extension says."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from semsearch.errors import NotATableError, UnreadableError
from semsearch.files import suffix_of
from semsearch.sources import limits
from semsearch.sources.opening import READ_BLOCK, open_text
from semsearch.sources.tables.grid import Record

_BETWEEN_VALUES = re.compile(r"(?:\s++|(?://|#|```).*+)*+")  # Comments, and the fence of a pasted code block.
_DECODER = json.JSONDecoder(strict=False)


def json_records(path: Path) -> Iterator[Record]:
    with open_text(path, "JSON file", is_table=True) as file:
        values = _values(file, path)
        first = list(islice(values, 2))
        is_lone = len(first) == 1 and not first[0][1] and suffix_of(path.name) == ".json"
        for value in _rows_inside(first[0][0]) if is_lone else (value for value, _ in chain(first, values)):
            if not isinstance(value, dict):
                raise NotATableError(path, "it is not a list of JSON objects")
            if value:
                yield value


def _values(file: IO[str], path: Path) -> Iterator[tuple[Any, bool]]:
    """Yield each value, and whether it stood in an array. Only what is not yet parsed is kept in memory."""
    text, line, in_array = "", 1, False
    # A .json file that does not open like a list of rows is settings, which often have comments.
    failure = NotATableError if suffix_of(path.name) == ".json" else UnreadableError
    while (more := file.read(max(READ_BLOCK, len(text))) + file.readline(READ_BLOCK)) or text:
        text, at = text + more, 0
        while (at := _next_value(text, at)) < len(text):
            if text[at] in ("]," if in_array else "["):
                in_array, at, failure = text[at] != "]", at + 1, UnreadableError
                continue
            try:
                value, at = _DECODER.raw_decode(text, at)
            except json.JSONDecodeError as error:
                if more and len(text) - at <= limits.TEXT_BYTES:
                    break
                if error.pos > len(text) - READ_BLOCK or "Unterminated" in error.msg:
                    limits.refuse_over(len(text) - at, limits.TEXT_BYTES, path, "one of its values is")
                raise failure(path, f"line {line + error.lineno - 1} is not valid JSON ({error.msg})") from error
            failure = UnreadableError
            yield value, in_array
        text, line = text[at:], line + text.count("\n", 0, at)
    if in_array:
        raise UnreadableError(path, f"it ends on line {line}, before its list does")


def _next_value(text: str, position: int) -> int:
    found = _BETWEEN_VALUES.match(text, position)
    return found.end() if found else position


def _rows_inside(value: Any) -> list[Any]:
    """Unwrap `{"data": [...]}`."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    return value if isinstance(value, list) else [None]
