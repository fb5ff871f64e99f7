"""Read the text layer of a PDF, with its pages and its outline."""

import re
import threading
from itertools import accumulate
from pathlib import Path
from statistics import median_high
from typing import Any

from semsearch.sources.document import Extract, Heading, Layout, UnreadableError
from semsearch.sources.files import read_bytes, reading

_PDFIUM = threading.Lock()  # PDFium is not thread-safe, even across documents.
_SOFT_HYPHENS = re.compile("[\x02\ufffe]")


def read_pdf(path: Path) -> Extract:
    import pypdfium2

    with _PDFIUM, reading(path, "PDF"):
        try:
            pdf = pypdfium2.PdfDocument(read_bytes(path))
        except pypdfium2.PdfiumError as error:
            if "password" in str(error).lower():
                raise UnreadableError(path, "it is locked with a password") from error
            raise
        with pdf:
            pages = [_page_text(page) for page in pdf]
            starts = list(accumulate((len(page) + 2 for page in pages[:-1]), initial=0))
            headings = _outline(pdf, pages, starts)
    if not any(page.strip() for page in pages):
        raise UnreadableError(path, "it has no text layer; if it is a scan, run OCR on it first")
    return Extract("\n\n".join(pages), Layout(headings, pages=starts))


def _page_text(page: Any) -> str:
    """A PDF has only lines. A short one that ends a sentence is taken to end a paragraph."""
    lines = _SOFT_HYPHENS.sub("", page.get_textpage().get_text_range(errors="replace")).splitlines()
    page.close()
    full = 0.85 * median_high([len(line) for line in lines] or [0])
    ends = (len(line) < full and line.rstrip().endswith((".", "!", "?", "。")) for line in lines)
    return "".join(line + ("\n\n" if end else "\n") for line, end in zip(lines, ends, strict=True)).strip()


def _outline(pdf: Any, pages: list[str], starts: list[int]) -> list[Heading]:
    """Place each bookmark on the line of its page that bears its title, or else at the top."""
    headings = []
    for bookmark in pdf.get_toc():
        target, words = bookmark.get_dest(), bookmark.get_title().split()
        page = target.get_index() if target else None
        if words and page is not None and page < len(pages):
            title = r"[\s.]*".join(map(re.escape, words))
            line = re.search(rf"^[\d. ]*{title}\s*$", pages[page], re.MULTILINE | re.IGNORECASE)
            headings.append(Heading(starts[page] + (line.start() if line else 0), bookmark.level + 1, " ".join(words)))
    return sorted(headings, key=lambda heading: heading.offset)
