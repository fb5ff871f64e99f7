"""Show hits to a person."""

import re
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from semsearch.cli.output import notice, printable
from semsearch.index.hits import Hit
from semsearch.index.terms import matching_spans

_EXCERPT = 360
_INDENT = "   "
_UNDERLINE = re.compile(r"\A([=~^*#-])\1{2,}\n")


def print_hits(hits: Sequence[Hit], query: str, title: str | None = None) -> None:
    console = Console()
    if title:
        console.print(Text(_one_line(title), "bold underline"), soft_wrap=True)
    if not hits:
        notice("No hits.")
    for rank, hit in enumerate(hits, 1):
        place = f":{hit.line}" if hit.line else f", page {hit.page}" if hit.page else ""
        header = Text.assemble(f"{rank}. ", (_one_line(hit.id) + place, "bold cyan"))
        if hit.heading:
            header.append(f"  {_one_line(hit.heading)}", "bold")
        if hit.similarity is not None:
            header.append(f"  (similarity {hit.similarity:.2f})", "dim")
        console.print(header, soft_wrap=True)
        for line in excerpt(hit, query).wrap(console, max(20, min(console.width, 100) - len(_INDENT))):
            line.rstrip()
            console.print(Text(_INDENT) + line, soft_wrap=True)
        console.print()


def excerpt(hit: Hit, query: str) -> Text:
    """Return the stretch of a passage that has most of the query's words, with those highlighted."""
    text = _one_line(_below_heading(hit))
    spans = list(matching_spans(text, query))

    def words_shown(start: int) -> int:
        return len({text[a:b].lower() for a, b in spans if start <= a and b <= start + _EXCERPT})

    starts = [0, *(min(a - _EXCERPT // 4, len(text) - _EXCERPT) for a, _ in spans[:200])]
    start = max((start for start in starts if start >= 0), key=words_shown)
    if start:
        start = text.find(" ", start, start + 20) + 1 or start
    end = start + _EXCERPT
    if end < len(text):
        end = max(text.rfind(" ", end - 20, end), 0) or end
    marked = Text(text)
    for a, b in spans:
        marked.stylize("bold yellow", a, b)
    return Text("… " if start else "") + marked[start:end] + Text(" …" if end < len(text) else "")


def _below_heading(hit: Hit) -> str:
    """The heading is shown already. Only its parents' headings can stand above it."""
    lines = hit.text.split("\n")
    for number, line in enumerate(lines[:8] if hit.heading else (), 1):
        if line.strip("# ") == hit.heading:
            return _UNDERLINE.sub("", "\n".join(lines[number:])).strip() or hit.text
    return hit.text


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
