"""What the readers of formatted documents share: paragraphs, raised and lowered text, list numbers, embedded files."""

import re
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from semsearch.document import Extract, Heading, Layout

_ORDINAL = re.compile("st|nd|rd|th|e|er|re|ème|[oaºª®™©°]", re.IGNORECASE).fullmatch
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ROMAN = {
    1000: "m",
    900: "cm",
    500: "d",
    400: "cd",
    100: "c",
    90: "xc",
    50: "l",
    40: "xl",
    10: "x",
    9: "ix",
    5: "v",
    4: "iv",
    1: "i",
}


class Block(NamedTuple):
    """A paragraph, or a table's row."""

    text: str
    level: int = 0
    """Its level if it is a heading."""
    gap: str = "\n\n"
    runs_on: bool = False
    """Whether it is only the start of the next, as a drop cap is."""


class Embedded(NamedTuple):
    """A file inside another, such as an attachment. It is read by the reader of its own format."""

    name: str
    data: bytes


def joined_blocks(blocks: Iterable[Block], is_page: bool = False) -> Extract:
    pieces, headings, offset, gap = [], [], 0, ""
    for block in filter(attrgetter("text"), blocks):
        gap = gap and max(gap, block.gap)
        if block.level:
            headings.append(Heading(offset + len(gap), block.level, block.text))
        pieces += [gap, block.text]
        offset, gap = offset + len(gap) + len(block.text), "" if block.runs_on else block.gap
    return Extract("".join(pieces), Layout(headings, pages=[0] * is_page))


def one_line(blocks: Iterable[Block]) -> str:
    return " ".join(word for block in blocks for word in block.text.split())


def raised(text: str) -> str:
    """Write a superscript so that it cannot be read as a part of its base: 10^6, but 1st."""
    return f"^{text}" if text[:1].strip() and not (_ORDINAL(text.strip()) or text[0] in "[(,*†") else text


def lowered(text: str) -> str:
    """Write a subscript: CO₂, and T_max."""
    return text.translate(_SUBSCRIPTS) if not any(map(str.isalpha, text)) else f"_{text}" if text[0].strip() else text


def numeral(number: int, style: str) -> str:
    """Write a list's number in the style whose first number is `style`: 1, 01, a, A, i, I or 一."""
    if style in ("a", "A") and 0 < number < 780:
        return chr(ord(style) + (number - 1) % 26) * ((number + 25) // 26)
    if style in ("i", "I") and 0 < number < 4000:
        size = next(size for size in _ROMAN if size <= number)
        roman = _ROMAN[size] + (numeral(number - size, "i") if number > size else "")
        return roman.upper() if style == "I" else roman
    if style == "一" and 0 < number < 100:
        tens, units = (" 一二三四五六七八九"[digit].strip() for digit in divmod(number, 10))
        return (f"{tens}十".removeprefix("一") if tens else "") + units
    return f"{number:02}" if style == "01" else str(number)


class Counters:
    """The current number at each level of one list."""

    def __init__(self) -> None:
        self.numbers: dict[int, int] = {}

    def advance(self, level: int, start: int) -> int:
        """Count an item. The levels below it start again."""
        self.numbers = {own: number for own, number in self.numbers.items() if own <= level}
        self.numbers[level] = self.numbers.get(level, start - 1) + 1
        return self.numbers[level]
