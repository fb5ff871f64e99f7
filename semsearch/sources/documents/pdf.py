"""Read the text layer of a PDF, with its pages and its outline."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from statistics import median_high
from typing import Any

from semsearch.document import Extract, Heading, Layout
from semsearch.errors import UnreadableError
from semsearch.sources.documents.bidi import RIGHT_TO_LEFT, Glyph, reading_order
from semsearch.sources.opening import open_bytes

_SOFT_HYPHENS = re.compile("[\x02\ufffe]")


def parse_pdf(path: Path) -> Iterator[Extract]:
    """Yield each page."""
    import pypdfium2

    with open_bytes(path) as file:
        try:
            pdf = pypdfium2.PdfDocument(file)
        except pypdfium2.PdfiumError as error:
            if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
                raise UnreadableError(path, "it is locked with a password") from error
            raise
        with pdf:
            bookmarks, has_text = _bookmarks(pdf), False
            for number, page in enumerate(pdf):
                text = _page_text(page.get_textpage())
                page.close()
                has_text = has_text or bool(text)
                headings = (_placed(*bookmark, text) for bookmark in bookmarks[number])
                yield Extract(text, Layout(sorted(headings, key=lambda heading: heading.offset)))
    if not has_text:
        raise UnreadableError(path, "it has no text layer; if it is a scan, run OCR on it first")


def _page_text(page: Any) -> str:
    """Return a page's text. A PDF has no paragraphs, so a short line that ends a sentence is taken to end one."""
    text = page.get_text_range(errors="replace")
    if RIGHT_TO_LEFT.search(text):
        runs = groupby(_glyphs(page), lambda glyph: glyph.text in "\r\n")
        text = "\n".join(reading_order(list(line)) for is_break, line in runs if not is_break)
    lines = _SOFT_HYPHENS.sub("", text).splitlines()
    full = 0.85 * median_high([len(line) for line in lines] or [0])
    ends = (len(line) < full and line.rstrip().endswith((".", "!", "?", "。", "؟")) for line in lines)
    return "".join(line + ("\n\n" if end else "\n") for line, end in zip(lines, ends, strict=True)).strip()


def _glyphs(page: Any) -> Iterator[Glyph]:
    from pypdfium2 import raw

    x, y = ctypes.c_double(), ctypes.c_double()
    for index in range(page.count_chars()):
        raw.FPDFText_GetCharOrigin(page, index, x, y)
        left, bottom, right, top = page.get_charbox(index, loose=True)
        text = chr(raw.FPDFText_GetUnicode(page, index))
        yield Glyph(text, x.value, y.value, left, right, top - bottom)
        if text == "\x02":  # A hyphen at the end of a line stands in for the line break.
            yield Glyph("\n", 0, 0, 0, 0, 0)


def _bookmarks(pdf: Any) -> dict[int | None, list[tuple[int, list[str]]]]:
    """Return the level and the words of each page's bookmarks."""
    found = defaultdict(list)
    for bookmark in pdf.get_toc():
        if (target := bookmark.get_dest()) and (words := bookmark.get_title().split()):
            found[target.get_index()].append((bookmark.level + 1, words))
    return found


def _placed(level: int, words: list[str], page: str) -> Heading:
    """Place a bookmark on the line that bears its title, or else at the top."""
    title = r"[\s.]*".join(map(re.escape, words))
    line = re.search(rf"^[\d. ]*{title}\s*$", page, re.MULTILINE | re.IGNORECASE)
    return Heading(line.start() if line else 0, level, " ".join(words))
