"""Pick the part of a hit that a person should see first."""

import re
from itertools import pairwise

from semsearch.index.hits import Hit
from semsearch.index.terms import matching_spans

_LENGTH = 360
_SEARCHED = 20_000
_UNDERLINE = re.compile(r"\A([=~^*#-])\1{2,}\n")

Pieces = list[tuple[str, bool]]
"""A text in pieces, each with whether it is one of the query's words."""


def excerpt(hit: Hit, query: str) -> Pieces:
    """Return the stretch of a passage that has most of the query's words, as one line."""
    text = " ".join(_below_heading(hit)[:_SEARCHED].split())
    spans = list(matching_spans(text, query))

    def words_shown(start: int) -> int:
        return len({text[a:b].lower() for a, b in spans if start <= a and b <= start + _LENGTH})

    starts = [0, *(min(a - _LENGTH // 4, len(text) - _LENGTH) for a, _ in spans[:200])]
    start = max((start for start in starts if start >= 0), key=words_shown)
    if start:
        start = text.find(" ", start, start + 20) + 1 or start
    end = min(start + _LENGTH, len(text))
    if end < len(text):
        end = max(text.rfind(" ", end - 20, end), 0) or end
    marked = {at for a, b in spans for at in range(max(a, start), min(b, end))}
    cuts = [start, *(at for at in range(start + 1, end) if (at in marked) != (at - 1 in marked)), end]
    pieces = [(text[a:b], a in marked) for a, b in pairwise(cuts)]
    return [("… ", False)] * bool(start) + pieces + [(" …", False)] * (end < len(text))


def _below_heading(hit: Hit) -> str:
    """The heading is shown already. Only its parents' headings can stand above it."""
    lines = hit.text.split("\n")
    for number, line in enumerate(lines[:8] if hit.heading else (), 1):
        if line.strip("# ") == hit.heading:
            return _UNDERLINE.sub("", "\n".join(lines[number:])).strip() or hit.text
    return hit.text
