"""Cut a document into passages that its model reads whole."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from semsearch.document import Extract, Heading

CHUNKER_VERSION = 1
TARGET_TOKENS = 256
"""Paragraphs are joined up to this size. A longer one stays whole as long as the model can read it."""
_FRAGMENT_TOKENS = 24
_LONGEST_HEADING = 300
_WINDOW = 500_000
CHARACTERS_PER_TOKEN = 16  # More means an unbroken string that the tokenizer gave up on.
_BOUNDARIES = [
    re.compile(r"\n[^\S\n]*\n"),
    re.compile(r"(?<=[.!?؟।])\s|(?<=[。！？])(?![」』”])"),
    re.compile(r"\n"),
    re.compile(r"\s"),
]

CountTokens = Callable[[Sequence[str]], list[int]]


class Passage(NamedTuple):
    start: int
    end: int
    line: int | None
    page: int | None
    heading: str | None
    context: str
    """The headings above the passage, which the model and the keyword index see before its text."""

    def with_context(self, text: str) -> str:
        """Return what is embedded for this passage of a document's text."""
        return self.context + text[self.start : self.end]


@dataclass(frozen=True, slots=True)
class _Span:
    start: int
    end: int
    tokens: int
    level: int = 0
    """The kind of boundary before this span, as a position in `_BOUNDARIES`: 0 is a paragraph break."""


def whole_passage(extract: Extract) -> Passage:
    """Return a document as a single passage, for an index of vectors made elsewhere."""
    return Passage(0, len(extract.text), None, None, None, "")


def chunk(extract: Extract, count: CountTokens, room: int) -> list[Passage]:
    """Cover all of the text with passages of at most `room` tokens, context included."""
    text, layout = extract.text, extract.layout
    found: list[tuple[_Span, str | None, str]] = []
    for start, body, end, trail in _sections(extract):
        # The first passage holds its own heading, and needs only those above.
        first_context = _context([h for h in trail if h.offset < start or not h.level], count, room)
        context = _context(trail, count, room)
        limit = room - max(count([context, first_context])) - 2
        spans = [
            span
            for window in _windows(text, start, end)
            for span in _join(text, list(_split(text, *window, count, limit)), min(TARGET_TOKENS, limit))
        ]
        heading = trail[-1].title[:_LONGEST_HEADING] if trail else None
        for span in _absorb_fragments(spans, body, limit):
            found.append((span, heading, first_context if span.start < body or span is spans[0] else context))
    lines = layout.lines_at(text, [span.start for span, _, _ in found])
    return [
        Passage(span.start, span.end, line, layout.page_at(span.start), heading, context)
        for (span, heading, context), line in zip(found, lines, strict=True)
    ]


def paragraphs(text: str) -> Iterator[str]:
    """Yield the paragraphs that `chunk` will count, so that the caller can tokenise them ahead in one call."""
    return map(str.strip, _BOUNDARIES[0].split(text))


def _sections(extract: Extract) -> Iterator[tuple[int, int, int, list[Heading]]]:
    """Yield each section's start, the start of its body, its end, and the headings above it.

    No passage crosses a section's edge. Headings and pages start a section, but a heading with nothing under it joins
    its first subsection.
    """
    text, layout = extract.text, extract.layout
    headings = iter(layout.headings)
    upcoming = next(headings, None)
    trail: list[Heading] = []
    pages, start = set(layout.pages), 0
    for cut, end in pairwise(sorted({0, len(text), *pages, *(h.offset for h in layout.headings)})):
        body = cut
        while upcoming and upcoming.offset <= cut:
            trail = [*(heading for heading in trail if heading.level < upcoming.level), upcoming]
            if (
                upcoming.level
                and (at := text.find(upcoming.title, cut, min(end, cut + len(upcoming.title) + 200))) >= 0
            ):
                body = at + len(upcoming.title)
            upcoming = next(headings, None)
        is_bare = body > cut and not any(map(str.isalnum, text[body:end]))
        if not (is_bare and upcoming and upcoming.level > trail[-1].level and end not in pages):
            yield start, body, end, trail
            start = end


def _windows(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Divide a huge section, so that there is never a span in memory for each of its words."""
    while end - start > 2 * _WINDOW:
        gaps = (boundary.search(text, start + _WINDOW, start + 2 * _WINDOW) for boundary in _BOUNDARIES)
        cut = next((gap.end() for gap in gaps if gap), start + 2 * _WINDOW)
        yield start, cut
        start = cut
    yield start, end


def _context(trail: list[Heading], count: CountTokens, room: int) -> str:
    """Keep as many of the innermost headings as fit in an eighth of the model's room."""
    titles = list(dict.fromkeys(heading.title[: room * CHARACTERS_PER_TOKEN] for heading in trail))
    while titles and count([context := " > ".join(titles) + "\n\n"])[0] > room // 8:
        titles.pop(0)
    return context if titles else ""


def _split(text: str, start: int, end: int, count: CountTokens, limit: int, level: int = 0) -> Iterator[_Span]:
    """Cut at paragraphs; what is still too long, at sentences, then lines, then words, then anywhere."""
    if level < len(_BOUNDARIES):
        cuts = [start, *(gap.end() for gap in _BOUNDARIES[level].finditer(text, start, end)), end]
    else:
        cuts = [*range(start, end, max(1, min(limit, (end - start + 1) // 2))), end]
    places = [place for a, b in pairwise(cuts) if (place := _trimmed(text, a, b))]
    longest = limit * CHARACTERS_PER_TOKEN
    counts = count([text[a:b] if b - a <= longest else "" for a, b in places])
    for number, ((a, b), tokens) in enumerate(zip(places, counts, strict=True)):
        pieces = [_Span(a, b, max(tokens, (b - a) // CHARACTERS_PER_TOKEN), level)]
        if (tokens > limit or b - a > longest) and b - a > 1:
            pieces = list(_split(text, a, b, count, limit, level + 1))
        first = pieces[0]
        yield _Span(first.start, first.end, first.tokens, level if number else 0)
        yield from pieces[1:]


def _trimmed(text: str, start: int, end: int) -> tuple[int, int] | None:
    piece = text[start:end]
    size = len(piece.strip())
    start += len(piece) - len(piece.lstrip())
    return (start, start + size) if size else None


def _join(text: str, spans: list[_Span], target: int) -> list[_Span]:
    """Join neighbours while they fit the target.

    Filling passages from the front would let one inserted sentence move every later boundary, and
    have all of them embedded again. Here the finest boundaries are tried first, and those of one
    kind in an order that hashes the text after them, so an edit disturbs only its surroundings.
    """

    def order(number: int) -> tuple[int, int]:
        span = spans[number]
        return -span.level, zlib.crc32(text[span.start : min(span.end, span.start + 64)].encode())

    # For the first and last span of each run: the span at its other end, and the run's size.
    other_end = list(range(len(spans)))
    tokens = [span.tokens for span in spans]
    for right in sorted(range(1, len(spans)), key=order):
        # Some tokenizers spend tokens on the white space between two spans.
        size = tokens[right - 1] + tokens[right] + (text[spans[right - 1].end : spans[right].start] != " ")
        if size <= target:
            first, last = other_end[right - 1], other_end[right]
            other_end[first], other_end[last] = last, first
            tokens[first] = tokens[last] = size
    joined, first = [], 0
    while first < len(spans):
        joined.append(_Span(spans[first].start, spans[other_end[first]].end, tokens[first]))
        first = other_end[first] + 1
    return joined


def _absorb_fragments(spans: list[_Span], body: int, limit: int) -> list[_Span]:
    """Join a lone heading, or a scrap too short to mean much, to its neighbour where the model has room."""
    kept = spans[:1]
    for span in spans[1:]:
        last = kept[-1]
        is_scrap = min(last.tokens, span.tokens) < _FRAGMENT_TOKENS or last.end <= body
        if is_scrap and last.tokens + span.tokens < limit:
            kept[-1] = _Span(last.start, span.end, last.tokens + span.tokens + 1)
        else:
            kept.append(span)
    return kept
