"""A document, and where the parts of its text stood in its file."""

import datetime
import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

from semsearch.errors import SemsearchError

_SURROGATE = re.compile("[\ud800-\udfff]")
NESTING = 100

Id = str | int
"""An integer stands for its digits."""


@dataclass(frozen=True, slots=True)
class Document:
    """A text under an id that is unique in its index. Metadata can be filtered on."""

    id: str
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)


class Heading(NamedTuple):
    offset: int
    level: int
    """1 is the outermost. 0 is a title that stands outside the text, as in front matter."""
    title: str


@dataclass(frozen=True)  # With slots, this and Extract would take several times as long to pickle.
class Layout:
    """Landmarks in a text, each list in order of character offset."""

    headings: list[Heading] = field(default_factory=list)
    lines: list[tuple[int, int]] = field(default_factory=list)
    """Pairs of an offset and its line in the file. From each offset on, every newline starts the next line."""
    pages: list[int] = field(default_factory=list)

    def page_at(self, offset: int) -> int | None:
        return bisect_right(self.pages, offset) or None

    def lines_at(self, text: str, offsets: list[int]) -> list[int | None]:
        """Return the line of each of some ascending offsets, in one pass over the text."""
        if not self.lines:
            return [None] * len(offsets)
        found: list[int | None] = []
        known = self.lines[0]
        for offset in offsets:
            mark = self.lines[max(0, bisect_right(self.lines, offset, key=itemgetter(0)) - 1)]
            start, line = max(known, mark)
            known = offset, line + text.count("\n", start, offset)
            found.append(known[1])
        return found


@dataclass(frozen=True)
class Extract:
    """What a reader got out of a file or a row."""

    text: str
    layout: Layout = field(default_factory=Layout)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    keywords: str = ""
    """Words by which the document is found, though they are not embedded, such as a row's other cells."""
    labels: str = ""
    """Likewise, but names for all of a file: its own name, its title, its tags, or a table's caption and header."""
    unread: tuple[str, ...] = ()
    """What a person can see in the file, and the reader could not get."""

    def cleaned(self) -> "Extract":
        """Return it with text and headings that UTF-8 can hold."""
        if not self.layout.headings and self.text.isascii():
            return self
        headings = [heading._replace(title=valid_unicode(heading.title)) for heading in self.layout.headings]
        return replace(self, text=valid_unicode(self.text), layout=replace(self.layout, headings=headings))


def valid_unicode(text: str) -> str:
    """Replace halves of surrogate pairs, which JSON can hold and UTF-8 cannot. The length stays."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def document_id(value: Any) -> str:
    """Return an id as it is stored. A data frame may have turned its integers into floats."""
    if isinstance(value, str):
        return valid_unicode(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, Integral | UUID) and not isinstance(value, bool):
        return str(value)
    raise SemsearchError(f"A document's id must be a string or an integer, not {value!r}.")


def document_ids(values: Any) -> list[str]:
    """Take one id, or any number of them."""
    is_several = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
    return list(map(document_id, values if is_several else [values]))


def json_value(value: Any, depth: int = 0) -> Any:
    """Convert a cell to a value that JSON can hold."""
    if depth > NESTING:
        raise RecursionError
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else None
        case datetime.date() | datetime.time():
            return value.isoformat()
        case Mapping():
            return {str(key): json_value(item, depth + 1) for key, item in value.items()}
        case bytes():
            return None
        case Sequence():
            return [json_value(item, depth + 1) for item in value]
    return json_value(value.tolist()) if hasattr(value, "tolist") else str(value)
