"""Show hits to a person."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from semsearch.cli.output import notice, printable
from semsearch.index.excerpts import excerpt
from semsearch.index.hits import Hit

_INDENT = "   "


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
        pieces = ((printable(text), "bold yellow" if matches else "") for text, matches in excerpt(hit, query))
        for line in Text.assemble(*pieces).wrap(console, max(20, min(console.width, 100) - len(_INDENT))):
            line.rstrip()
            console.print(Text(_INDENT) + line, soft_wrap=True)
        console.print()


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
