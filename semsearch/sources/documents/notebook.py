"""Read Jupyter notebooks."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from semsearch.document import Extract, Heading, Layout
from semsearch.sources.documents.html import visible_text
from semsearch.sources.documents.plain import markdown_headings, without_pictures
from semsearch.sources.opening import read_text

_ESCAPE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def parse_notebook(path: Path) -> Iterator[Extract]:
    """Yield each cell as a page, with the text of its outputs."""
    notebook = json.loads(read_text(path), strict=False)
    sheets = notebook.get("worksheets") or [notebook]  # Before version 4, the cells lay in worksheets.
    for cell in (cell for sheet in sheets for cell in sheet["cells"]):
        source = without_pictures(_text(cell.get("source", cell.get("input"))))
        headings = markdown_headings(source) if cell.get("cell_type") == "markdown" else []
        if cell.get("cell_type") == "heading":
            headings = [Heading(0, cell.get("level", 1), source)]
        texts = filter(str.strip, [source, *map(_output, cell.get("outputs", ()))])
        yield Extract("\n\n".join(text.rstrip() for text in texts), Layout(headings, pages=[0]))


def _output(output: dict[str, Any]) -> str:
    """Return what the notebook shows of an output. Beside a picture, its text is only a placeholder."""
    data = output.get("data", output)
    if shown := visible_text(_text(data.get("text/html"))).text:
        return shown
    if any(kind.startswith("image/") or kind == "png" for kind in data):
        return ""
    if "ename" in data:
        return f"{data['ename']}: {_text(data.get('evalue'))}"
    return next((_text(data[kind]) for kind in ("text/markdown", "text/plain", "text") if kind in data), "")


def _text(lines: str | list[str] | None) -> str:
    """Join a text's lines, without colours, and without what a progress bar has drawn over."""
    text = "".join(lines or "").replace("\r\n", "\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPE.sub("", text).split("\n"))
