"""Read OpenDocument text and slides, as LibreOffice saves them."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from semsearch.document import Extract
from semsearch.sources.archive import Archive, attribute
from semsearch.sources.documents.blocks import Block, Counters, joined_blocks, lowered, numeral, one_line, raised

# Comments, deleted text, the alternative text of pictures, forms, and the readings above Japanese words.
_UNSEEN = {
    "annotation",
    "tracked-changes",
    "title",
    "desc",
    "forms",
    "ruby-text",
    "note-citation",
    "number",
    "binary-data",
}
_ON_EVERY_SLIDE = ("page-number", "date-time", "footer", "header")
_HEADING_STYLE = re.compile(r"Title|Heading_20_(\d)").fullmatch
_MARKS = {"tab": "\t", "line-break": "\n"}


def parse_opendocument(path: Path) -> Iterator[Extract]:
    """Yield a text, with its notes, headers and footers last; or each slide, with its title first."""
    with closing(Archive(path)) as archive:
        content = archive.xml("content.xml")
        common, meta = (
            archive.xml(name) if name in archive.names else Element("") for name in ("styles.xml", "meta.xml")
        )
        reader = _Reader(archive, [common, content])
        names = [*meta.iter("title"), *meta.iter("keyword"), *content.iterfind("body/presentation/footer-decl")]
        labels = " ".join(each.text or "" for each in names)
        for slide in content.iterfind("body/presentation/page"):
            blocks = sorted(reader.blocks(slide), key=lambda block: not block.level)
            yield replace(joined_blocks(blocks, is_page=True), labels=labels)
        for text in content.iterfind("body/text"):
            blocks = list(reader.blocks(text))
            around = [block for page in common.iter("master-page") for block in reader.blocks(page)]
            yield replace(joined_blocks([*blocks, *reader.notes, *dict.fromkeys(around)]), labels=labels)


class _Reader:
    def __init__(self, archive: Archive, roots: list[Element]) -> None:
        self._archive, self.notes = archive, list[Block]()
        self._styles = {attribute(each, "name"): each for root in roots for each in root.iter("style")}
        self._list_styles = {attribute(each, "name"): each for root in roots for each in root.iter("list-style")}
        self._outline = next(roots[0].iter("outline-style"), None)
        self._heading_counters, self._lists = Counters(), dict[str, Counters]()

    def blocks(
        self, parent: Iterable[Element], within: tuple[Element | None, Counters, int] | None = None
    ) -> Iterator[Block]:
        """`within` has the style, the counters and the depth of the list that the elements are in."""
        for element in parent:
            role = attribute(element, "class")
            if element.tag in _UNSEEN or role in _ON_EVERY_SLIDE or attribute(element, "display") in ("none", "false"):
                continue
            if role == "title":
                yield Block(one_line(self.blocks(element)), 1)
            elif element.tag in ("p", "h"):
                yield from self._paragraph(element, is_listed=within is not None)
            elif element.tag == "list":
                yield from self._list(element, within)
            elif element.tag == "table-row" and len(element) > 1:
                yield Block("\t".join(one_line(self.blocks(cell)) for cell in element).strip(), gap="\n")
            elif element.tag == "math":
                yield Block(
                    "".join(each.text or "" for each in element.iter() if each.tag in ("mi", "mn", "mo", "mtext"))
                )
            elif element.tag == "object" and (name := attribute(element, "href")):  # A chart or a formula.
                if (member := posixpath.normpath(f"{name}/content.xml")) in self._archive.names - {"content.xml"}:
                    yield from self.blocks([self._archive.xml(member)])
            else:
                yield from self.blocks(element, within)

    def _paragraph(self, paragraph: Element, is_listed: bool) -> Iterator[Block]:
        boxes: list[Element] = []
        text, level = self._inline(paragraph, boxes).strip(), 0
        if paragraph.tag == "h":
            level = int(attribute(paragraph, "outline-level") or 1)
            if text and not is_listed and attribute(paragraph, "is-list-header") != "true":
                text = f"{_number(self._outline, self._heading_counters, level)} {text}".strip()
        styles = (_HEADING_STYLE(attribute(each, "name")) for each in self._ancestry(paragraph))
        yield Block(text, level or next((int(found[1] or 1) for found in styles if found), 0))
        yield from self.blocks(boxes)

    def _list(self, element: Element, within: tuple[Element | None, Counters, int] | None) -> Iterator[Block]:
        name, earlier = attribute(element, "style-name"), attribute(element, "continue-list")
        if within is None:
            earlier = earlier or (name if attribute(element, "continue-numbering") == "true" else "")
            within = None, self._lists.get(earlier) or Counters(), 0
            self._lists |= dict.fromkeys(filter(None, (name, attribute(element, "id"))), within[1])
        style, counters, depth = self._list_styles.get(name, within[0]), within[1], within[2] + 1
        for item in element:
            if start := attribute(item, "start-value"):
                counters.numbers[depth] = int(start) - 1
            is_numbered = item.tag == "list-item" and len(item) and item[0].tag != "list"
            number = _number(style, counters, depth) if is_numbered else ""
            for block in self.blocks(item, (style, counters, depth)):
                yield block._replace(text=f"{number} {block.text}".strip()) if block.text else block
                number = ""

    def _inline(self, element: Element, boxes: list[Element]) -> str:
        """Return the text of a paragraph or a part of one, and put its frames and notes aside."""
        if element.tag == "s":
            return " " * min(100, int(attribute(element, "c") or 1))
        if element.tag == "note":
            self.notes += self.blocks(element)
        elif element.tag in ("frame", "custom-shape", "g", "rect", "ellipse", "caption"):
            boxes.append(element)
        elif (element.tag not in _UNSEEN or element.tag == "title") and self._property(element, "display") != "none":
            pieces = [
                _collapsed(element.text),
                *(self._inline(each, boxes) + _collapsed(each.tail) for each in element),
            ]
            text, height = _MARKS.get(element.tag) or "".join(pieces), self._property(element, "text-position")
            if element.tag != "span" or not text:
                return text
            return (
                lowered(text)
                if height.startswith(("sub", "-"))
                else raised(text)
                if height[:1] in "s123456789" and height
                else text
            )
        return ""

    def _property(self, element: Element, name: str) -> str:
        return next(
            filter(None, (attribute(each.find("text-properties"), name) for each in self._ancestry(element))), ""
        )

    def _ancestry(self, element: Element) -> Iterator[Element]:
        name = attribute(element, "style-name")
        for _ in range(20):  # A style may be its own parent.
            if not name or (style := self._styles.get(name)) is None:
                return
            yield style
            name = attribute(style, "parent-style-name")


def _number(style: Element | None, counters: Counters, depth: int) -> str:
    """Count an item of a list or the outline, and return its number. A bullet gives nothing."""
    levels = {int(attribute(each, "level") or 1): each for each in (() if style is None else style)}
    own = levels.get(depth)
    counters.advance(depth, int(attribute(own, "start-value") or 1))
    if not attribute(own, "num-format"):
        return ""
    shown = range(max(1, depth + 1 - int(attribute(own, "display-levels") or 1)), depth + 1)
    numbers = (numeral(counters.numbers.get(at, 1), attribute(levels.get(at), "num-format")[:1]) for at in shown)
    return attribute(own, "num-prefix") + ".".join(numbers) + attribute(own, "num-suffix")


def _collapsed(text: str | None) -> str:
    return re.sub(r"[ \t\r\n]+", " ", text or "")
