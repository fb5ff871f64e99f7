"""Hand out a stretch of a document's stored text."""

from dataclasses import dataclass
from typing import Any

from semsearch.index.index import Index
from semsearch.index.library import NoDocumentError
from semsearch.sources.document import Document

USUAL_LENGTH, MOST_LENGTH = 20_000, 1_000_000


@dataclass(frozen=True)  # With slots, the MCP SDK cannot describe it.
class Stretch:
    id: str
    text: str
    start: int
    end: int
    length: int
    """That of the whole document, in characters, as are `start` and `end`."""
    metadata: dict[str, Any]


def find(index: Index, id: str) -> Document:
    if (document := index.get(id)) is None:
        raise NoDocumentError(id)
    return document


def stretch(index: Index, id: str, start: int, length: int) -> Stretch:
    document = find(index, id)
    start = min(start, len(document.text))
    text = document.text[start : start + length]
    return Stretch(id, text, start, start + len(text), len(document.text), dict(document.metadata))
