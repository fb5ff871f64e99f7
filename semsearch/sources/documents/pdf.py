"""Read the text layer of a PDF, with its pages and its outline."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from statistics import median_high
from typing import Any

from semsearch.document import Extract, Heading, Layout
from semsearch.errors import UnreadableError
from semsearch.sources.documents.ocr import NEEDS_OCR, recognise
from semsearch.sources.documents.pdf_letters import page_text, with_named_glyphs
from semsearch.sources.opening import open_bytes
from semsearch.text import unwrapped

_LINE_END_HYPHEN = re.compile(r"(\w{0,40})[\x02\ufffe]\n?(\w*)")  # PDFium marks one so, and joins the two lines.
_WORD = re.compile(r"\w+(?:-\w+)?")
_FROM_POSTSCRIPT = re.compile("Ghostscript|Distiller")
_STAMP_CHARACTERS = 200  # A page that is mostly picture, with no more text than this, is a scan.
_OCR_PIXELS = 2200


def parse_pdf(path: Path, ocr: bool = False) -> Iterator[Extract]:
    """Yield each page. Scanned pages are read by OCR, or else reported."""
    with open_bytes(path) as file, _opened(file, path) as pdf:
        pdf.init_forms()  # This draws the entries that a form has stored, and not drawn.
        bookmarks, hyphens, scans, has_text = _bookmarks(pdf), _Hyphens(), [], False
        labels = " ".join(map(pdf.get_metadata_value, ("Title", "Keywords")))
        hides_spaces = bool(_FROM_POSTSCRIPT.search(pdf.get_metadata_value("Producer")))
        for number in range(len(pdf)):
            page = _as_shown(pdf, number)
            text = page_text(page, hides_spaces)
            if "\0" in text:
                with suppress(Exception), _opened(with_named_glyphs(path, number), path) as mended:
                    text = page_text(mended[0], hides_spaces)
            if _is_scan(page, text):
                if ocr:
                    text = recognise(page.render(_OCR_PIXELS / max(page.get_size())).to_pil()) or text
                else:
                    scans.append(number + 1)
            page.close()
            text = _with_paragraphs(hyphens.resolve(text.replace("\0", "\ufffd")))
            has_text = has_text or bool(text)
            headings = sorted((_placed(*bookmark, text) for bookmark in bookmarks[number]), key=attrgetter("offset"))
            yield Extract(text, Layout(headings, pages=[0]), labels=labels.strip())
    if not has_text:
        remedy = ", and OCR finds no text" if ocr else f"; if it is a scan, {NEEDS_OCR}"
        raise UnreadableError(path, f"it has no text layer{remedy}")
    if scans:
        pages = f"page {scans[0]} is a scan" if len(scans) == 1 else f"pages {_ranges(scans)} are scans"
        yield Extract("", unread=(f"{pages}, and OCR {NEEDS_OCR.removeprefix('reading it ')}",))


def _opened(file: Any, path: Path) -> Any:
    import pypdfium2

    try:
        return pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise UnreadableError(path, "it is locked with a password") from error
        raise


def _as_shown(pdf: Any, number: int) -> Any:
    """Return a page, with its form entries and typed-on text made a part of it."""
    from pypdfium2 import raw

    page, kinds = pdf[number], set()
    for place in range(raw.FPDFPage_GetAnnotCount(page)):
        kinds.add(raw.FPDFAnnot_GetSubtype(annotation := raw.FPDFPage_GetAnnot(page, place)))
        raw.FPDFPage_CloseAnnot(annotation)
    if kinds.isdisjoint([raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT]):
        return page
    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    page.close()
    return pdf[number]


class _Hyphens:
    """Tells a real hyphen at the end of a line from one that splits a word, by the words of the document so far."""

    def __init__(self) -> None:
        self._words: set[str] = set()
        self._split_words = 0

    def resolve(self, text: str) -> str:
        whole = _WORD.findall(_LINE_END_HYPHEN.sub(" ", text).lower())
        self._words.update(whole, *(word.split("-") for word in whole if "-" in word))
        self._split_words += sum((a + b).lower() in self._words for a, b in _LINE_END_HYPHEN.findall(text))
        return _LINE_END_HYPHEN.sub(
            lambda found: ("-" if self._is_real(*found.groups()) else "").join(found.groups()), text
        )

    def _is_real(self, left: str, right: str) -> bool:
        """In doubt the hyphen stays, unless the document is known to split words. Keywords then find both readings."""
        if not (left + right).isalpha() or len(left) < 2 or (right[:1].isupper() and not left.isupper()):
            return True
        left, right = left.lower(), right.lower()
        if f"{left}-{right}" in self._words or left + right in self._words:
            return f"{left}-{right}" in self._words
        return not self._split_words or all(len(part) > 3 and part in self._words for part in (left, right))


def _with_paragraphs(text: str) -> str:
    """A PDF has no paragraphs, so a short line that ends a sentence is taken to end one."""
    lines = text.splitlines()
    full = 0.85 * median_high([len(line) for line in lines] or [0])

    def line_end(line: str, following: str) -> str:
        if len(line) >= full:
            return "\n" * ("\n" in unwrapped(f"{line[-2:]}\n{following[:2]}"))
        return "\n\n" if line.rstrip().endswith((".", "!", "?", "。", "؟")) else "\n"

    ends = map(line_end, lines, [*lines[1:], ""])
    return "".join(line + end if end else line.rstrip() for line, end in zip(lines, ends, strict=True)).strip()


def _is_scan(page: Any, text: str) -> bool:
    """Whether a page's words are likely in a picture, or drawn as outlines. A scanner's stamp may lie on top."""
    from pypdfium2 import raw

    if len(text) > _STAMP_CHARACTERS:
        return False
    covered = shapes = 0
    for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]):
        if each.type == raw.FPDF_PAGEOBJ_PATH:
            shapes += raw.FPDFPath_CountSegments(each)
            continue
        box, outer = each.get_bounds(), each.container
        while outer is not None:
            box, outer = outer.get_matrix().on_rect(*box), outer.container
        covered += (box[2] - box[0]) * (box[3] - box[1]) / math.prod(page.get_size())
    return covered > 0.4 if text.strip() else covered > 0.05 or shapes > 500


def _ranges(numbers: list[int]) -> str:
    """Write ascending numbers as `1-3, 7`."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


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
