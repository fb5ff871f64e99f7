"""Get the lines of one PDF page from PDFium, and mend what it gets wrong."""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.sources.documents.bidi import RIGHT_TO_LEFT, Glyph, reading_order
from semsearch.sources.opening import open_bytes

_COMBINING = dict(
    zip("´`¨˜ˆˇ¸˚˘˙˝¯", "\u0301\u0300\u0308\u0303\u0302\u030c\u0327\u030a\u0306\u0307\u030b\u0304", strict=True)
)
_ACCENT = re.compile(f" ?([{''.join(_COMBINING)}]) ?")
_NULL_MAPPING = re.compile(rb"<(\w\w)>(\s*<\1>)?\s*<0000>")


def page_text(page: Any, hides_spaces: bool) -> str:
    """Return a page's lines, with a null for each glyph that its font gives no character."""
    from pypdfium2 import raw

    letters = page.get_textpage()
    count = letters.count_chars()
    turns = Counter(
        round(raw.FPDFText_GetCharAngle(letters, at) / (math.pi / 2)) % 4 for at in range(0, count, 1 + count // 50)
    )
    if turns and (rotation := -90 * turns.most_common(1)[0][0] % 360) != page.get_rotation():
        page.set_rotation(rotation)  # PDFium orders lines by how they lie on the rotated page.
        letters = page.get_textpage()
    return _lines(letters, hides_spaces)


def _lines(letters: Any, hides_spaces: bool) -> str:
    from pypdfium2 import raw

    text = letters.get_text_range(errors="replace")
    if RIGHT_TO_LEFT.search(text):
        runs = groupby(_glyphs(letters), lambda glyph: glyph.text in "\r\n")
        return "\n".join(reading_order(list(line)) for is_break, line in runs if not is_break)

    def marked(found: re.Match[str]) -> str:
        return (
            found[0]
            if raw.FPDFText_IsHyphen(letters, raw.FPDFText_GetCharIndexFromTextIndex(letters, found.start()))
            else "\0"
        )

    text = re.sub("\ufffe", marked, text)
    if 3 < len(text) == letters.count_chars() and (hides_spaces or _ACCENT.search(text)):
        cells, boxes = list(text), np.array([letters.get_charbox(at, loose=True) for at in range(len(text))])
        if hides_spaces:
            _restore_spaces(cells, boxes)
        _place_accents(text, cells, boxes)
        text = unicodedata.normalize("NFC", "".join(cells))
    return text.replace("\r\n", "\n")


def _restore_spaces(cells: list[str], boxes: np.ndarray) -> None:
    """Add the spaces that are set as letter spacing, which PDFium does not count. Spaced-out words stay whole."""
    left, bottom, right, top = boxes.T
    gaps = (left[1:] - right[:-1]) / np.maximum(top - bottom, 1)[1:]
    is_tight = np.pad(gaps < 0.08, 1)
    for at in np.flatnonzero((gaps > 0.2) & (bottom[1:] == bottom[:-1]) & is_tight[:-2] & is_tight[2:]):
        if (pair := cells[at] + cells[at + 1]).isalpha() and pair.isascii():
            cells[at] += " "


def _place_accents(text: str, cells: list[str], boxes: np.ndarray) -> None:
    """Join each accent that is drawn by itself, as TeX does, to the letter under it. PDFium may put it far away."""
    left, bottom, right, top = boxes.T
    for found in _ACCENT.finditer(text):
        at, (start, end) = found.start(1), found.span()
        middle, size = (left[at] + right[at]) / 2, top[at] - bottom[at]
        near = (
            n for n in range(max(0, at - 80), min(len(text), at + 3)) if unicodedata.category(text[n]) in ("Lu", "Ll")
        )
        if under := [n for n in near if left[n] < middle < right[n] and abs(bottom[n] - bottom[at]) < size / 2]:
            cells[under[0]] = cells[under[0]].replace("ı", "i") + _COMBINING[found[1]]
            is_apart = start > 0 and end < len(text) and left[end] - right[start - 1] > 0.12 * size
            cells[start:end] = [" " * bool(is_apart), *[""] * (end - start - 1)]


def with_named_glyphs(path: Path, number: int) -> BytesIO:
    """Return one page as a PDF in which the glyphs that were mapped to nothing, often ligatures, go by their names."""
    from fontTools.agl import toUnicode
    from pypdf import PdfReader, PdfWriter

    with open_bytes(path) as file:
        page = (writer := PdfWriter()).add_page(PdfReader(file).pages[number])
        for font in (each.get_object() for each in page["/Resources"]["/Font"].values()):  # type: ignore[index]
            names, code = dict[int, str](), 0
            with suppress(KeyError, TypeError):
                for entry in font["/Encoding"]["/Differences"]:
                    names[code] = toUnicode(entry[1:]) if isinstance(entry, str) else names.get(code, "")
                    code = code + 1 if isinstance(entry, str) else entry

                def named(found: re.Match[bytes], names: dict[int, str] = names) -> bytes:
                    return (
                        found[0][:-5] + (names.get(int(found[1], 16)) or "\0").encode("utf-16-be").hex().encode() + b">"
                    )

                font["/ToUnicode"].set_data(_NULL_MAPPING.sub(named, font["/ToUnicode"].get_data()))
        writer.write(out := BytesIO())
    return out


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
