"""Put a PDF's right-to-left lines in reading order, from where their letters stand.

PDFium's own order depends on the program that wrote the file, and often has Arabic words backwards.
"""

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import regex

RIGHT_TO_LEFT = regex.compile(r"[\p{bc=R}\p{bc=AL}]")
_LEFT_TO_RIGHT = regex.compile(r"\p{bc=L}")
_RIGHT_TO_LEFT_RUN = regex.compile(r"\p{M}*[\p{bc=R}\p{bc=AL}](?:\P{bc=L}*[\p{bc=R}\p{bc=AL}])?")
_LEFT_TO_RIGHT_RUN = regex.compile(
    r"\d*\p{bc=L}(?:[^\p{bc=R}\p{bc=AL}]*[\p{bc=L}\d])?|\d+(?:[.,:/٫٬-]\d+)*%?",
)
_MIRRORED = str.maketrans("()[]{}<>«»", ")(][}{><»«")
_SPACE = 0.15  # Of the line's height.


class Glyph(NamedTuple):
    text: str
    x: float
    y: float
    """Where it was placed. The letters of a ligature share that."""
    left: float
    right: float
    height: float


def reading_order(line: Sequence[Glyph]) -> str:
    """Return a line's text in reading order. PDFium's word breaks are kept, and a slanted line is left as it is."""
    words = [list(run) for is_gap, run in groupby(line, lambda g: g.text.isspace() or g.text < " ") if not is_gap]
    text, levels = "".join(glyph.text for glyph in line), [glyph.y for word in words for glyph in word]
    if not RIGHT_TO_LEFT.search(text) or max(levels) - min(levels) > (height := max(glyph.height for glyph in line)):
        return text
    seen, last = "", None
    for word in sorted(map(_left_to_right, words), key=lambda word: (word[0].x, len(word))):
        for glyph in word:
            if last and (last.text + glyph.text).isalnum():
                seen += " " if glyph is word[0] else ""
            elif last and glyph.left - last.right > _SPACE * height:
                seen += " "
            seen, last = seen + glyph.text, glyph
    seen = seen.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if len(RIGHT_TO_LEFT.findall(seen)) >= len(_LEFT_TO_RIGHT.findall(seen)):
        return _from_the_right(seen)
    return str(_RIGHT_TO_LEFT_RUN.sub(lambda run: _from_the_right(run[0]), seen))


def _left_to_right(word: list[Glyph]) -> list[Glyph]:
    """Sort a word's glyphs by position. A separate vowel mark goes just left of its letter, so it is read after it."""
    letters = sorted((g for g in word if not unicodedata.combining(g.text)), key=lambda glyph: glyph.x)
    places = [letter.x for letter in letters]

    def placed(glyph: Glyph) -> Glyph:
        if not letters or glyph.x in places:
            return glyph
        letter = letters[max(0, bisect_right(places, (glyph.left + glyph.right) / 2) - 1)]
        return letter._replace(text=glyph.text, x=letter.x - 0.01)

    return sorted(map(placed, word), key=lambda glyph: (glyph.x, glyph.left))


def _from_the_right(seen: str) -> str:
    """Read backwards, except for numbers and words in other scripts."""
    flipped = _LEFT_TO_RIGHT_RUN.sub(lambda run: run[0][::-1].translate(_MIRRORED), seen)
    return str(flipped[::-1].translate(_MIRRORED))
