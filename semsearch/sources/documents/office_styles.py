"""What Word and PowerPoint show that is not in the text itself: automatic numbers, heading levels and symbol fonts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from semsearch.sources.archive import attribute
from semsearch.sources.documents.blocks import Counters, numeral

_HEADING_STYLE = re.compile(r"heading ?([1-9])|title", re.IGNORECASE)
_NUMERALS = {"decimalZero": "01", "lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_NUMERALS |= dict.fromkeys(
    ["chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCountingThousand"], "一"
)
_SYMBOL = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
    + " " * 33
    + "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪ 〉∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"
)
"""The font Symbol, from the code 32 on."""
_WINGDINGS = {
    0x4A: "☺",
    0x4C: "☹",
    0x6F: "☐",
    0xA8: "☐",
    0xDF: "←",
    0xE0: "→",
    0xE8: "→",
    0xFB: "✗",
    0xFC: "✓",
    0xFD: "☒",
    0xFE: "☑",
}
_FONTS = {"symbol": dict(enumerate(_SYMBOL, 32)), "wingdings": _WINGDINGS}
_PRIVATE = range(0xF020, 0xF100)  # Office stores a symbol font's codes here, or else as they are.


def in_font(text: str, font: str, private_only: bool = False) -> str:
    """Return the characters that a symbol font shows for some text. One that is not known becomes a bullet."""
    signs = _FONTS.get(font.lower())
    if signs is None and text.isascii():
        return text
    return "".join(
        (signs or {}).get(ord(letter) % 256, "•")
        if ord(letter) in _PRIVATE or (signs and not private_only and 32 < ord(letter) < 256)
        else letter
        for letter in text
    )


class Styles:
    """A Word document's styles and lists. Paragraphs must be numbered in their order. PowerPoint has none of these."""

    def __init__(self, styles: Iterable[Element] = (), lists: Iterable[Element] = ()) -> None:
        self._styles = {attribute(style, "styleId"): style for style in styles}
        self._lists = {(each.tag, attribute(each, f"{each.tag}Id")): each for each in lists}
        self._counters: dict[str, Counters] = defaultdict(Counters)
        self._restarted: set[tuple[str, int]] = set()

    def setting(self, element: Element, kind: str, path: str) -> Element | None:
        """Find a property of a paragraph (`kind` is p) or a run (r): its own, or else its style's."""
        for holder in (element, *self._ancestry(attribute(element.find(f"{kind}Pr/{kind}Style"), "val"))):
            if (found := holder.find(f"{kind}Pr/{path}")) is not None:
                return found
        return None

    def heading_level(self, paragraph: Element) -> int:
        """Return 0 for body text. Heading styles are recognised by name, as their ids are in the author's language."""
        for holder in (paragraph, *self._ancestry(attribute(paragraph.find("pPr/pStyle"), "val"))):
            if named := _HEADING_STYLE.fullmatch(attribute(holder.find("name"), "val")):
                return int(named[1] or 1)
            if (level := attribute(holder.find("pPr/outlineLvl"), "val")).isdigit():
                return (int(level) + 1) % 10  # 9 stands for body text.
        return 0

    def number(self, paragraph: Element) -> str:
        """Count a paragraph, and return its automatic number, such as `Article 7`. A bullet gives nothing."""
        if (scheme := paragraph.find("pPr/buAutoNum")) is not None:
            return self._slide_number(paragraph, scheme)
        id = attribute(self.setting(paragraph, "p", "numPr/numId"), "val")
        if (instance := self._lists.get(("num", id))) is None:
            return ""
        list_id, depth = (
            attribute(instance.find("abstractNumId"), "val"),
            _integer(self.setting(paragraph, "p", "numPr/ilvl")),
        )
        levels = {int(attribute(each, "ilvl") or 0): each for each in (*self._levels(list_id), *instance.iter("lvl"))}
        if depth not in levels:
            return ""
        counters = self._counters[list_id]
        for override in instance.iterfind("lvlOverride[startOverride]"):
            if attribute(override, "ilvl") == str(depth) and (id, depth) not in self._restarted:
                self._restarted.add((id, depth))
                counters.numbers[depth] = _integer(override.find("startOverride")) - 1
        counters.advance(depth, _integer(levels[depth].find("start")))

        def written(found: re.Match[str]) -> str:
            level = levels.get(at := int(found[1]) - 1, levels[depth])
            style = "" if levels[depth].find("isLgl") is not None else attribute(level.find("numFmt"), "val")
            number = counters.numbers.setdefault(at, _integer(level.find("start")))
            return "" if style == "none" else numeral(number, _NUMERALS.get(style, "1"))

        is_bullet = attribute(levels[depth].find("numFmt"), "val") == "bullet"
        return "" if is_bullet else re.sub("%([1-9])", written, attribute(levels[depth].find("lvlText"), "val"))

    def restart(self) -> None:
        """Start the numbers of a slide's text box again."""
        self._counters.pop("slide", None)

    def _slide_number(self, paragraph: Element, scheme: Element) -> str:
        kind, depth = scheme.get("type", ""), int(attribute(paragraph.find("pPr"), "lvl") or 0)
        style = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}.get(kind[:7], "1")
        number = numeral(self._counters["slide"].advance(depth, int(scheme.get("startAt", 1))), style)
        return f"({number})" if "Both" in kind else number + (")" if "Paren" in kind else "." * ("Period" in kind))

    def _levels(self, list_id: str) -> list[Element]:
        """A list may take its levels from another, through a style."""
        definition = self._lists.get(("abstractNum", list_id), Element(""))
        if style := attribute(definition.find("numStyleLink"), "val"):
            others = (each for each in self._lists.values() if attribute(each.find("styleLink"), "val") == style)
            definition = next(others, definition)
        return definition.findall("lvl")

    def _ancestry(self, id: str) -> Iterator[Element]:
        for _ in range(20):  # A style may be based on itself.
            if not id or (style := self._styles.get(id)) is None:
                return
            yield style
            id = attribute(style.find("basedOn"), "val")


def _integer(element: Element | None) -> int:
    return int(attribute(element, "val") or 0)
