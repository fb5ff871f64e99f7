"""Read Word documents and PowerPoint slides, whose XML is much alike."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from semsearch.document import Extract, Heading, Layout
from semsearch.sources.documents.archive import Archive, member_name

# Properties, a second copy for old programs, text that was moved away, and the readings above Japanese words.
_UNSEEN = {"pPr", "rPr", "Fallback", "moveFrom", "del", "rt"}
_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_IN_EQUATIONS = {"sup": "^{}", "sub": "_{}", "den": "/{}", "d": "({})", "rad": "√({})"}
_HEADING_STYLE = re.compile(r"heading ?([1-9])|title", re.IGNORECASE)
_CELL_PARAGRAPHS = 3
_TITLES = ("title", "ctrTitle")
_ON_EVERY_SLIDE = ("sldNum", "dt", "ftr", "hdr")


class _Block(NamedTuple):
    """A paragraph, or a table's row."""

    text: str
    level: int = 0
    """That of a heading."""
    gap: str = "\n\n"


def parse_docx(path: Path) -> Iterator[Extract]:
    """Notes, headers and footers follow the body. Comments and deleted text are left out."""
    with closing(Archive(path)) as archive:
        [main] = _linked(archive, "", "officeDocument").values()
        styles = [style for name in _linked(archive, main, "styles").values() for style in archive.xml(name)]
        blocks = list(_blocks(archive.xml(main), _heading_levels(styles)))
        others = _linked(archive, main, "footnotes", "endnotes", "diagramData", "chart", "header", "footer")
        around = dict.fromkeys(block for name in others.values() for block in _blocks(archive.xml(name), {}))
    yield _joined([*blocks, *around])


def parse_pptx(path: Path) -> Iterator[Extract]:
    """Yield each slide, with its title first and its speaker's notes last."""
    with closing(Archive(path)) as archive:
        [main] = _linked(archive, "", "officeDocument").values()
        slides = _linked(archive, main, "slide")
        for entry in archive.xml(main).iterfind("sldIdLst/sldId"):
            name = slides[_attribute(entry, "id")]
            parts = [name, *_linked(archive, name, "diagramData", "chart", "notesSlide").values()]
            blocks = [block for part in parts for block in _blocks(archive.xml(part), {})]
            yield _joined(sorted(blocks, key=lambda block: not block.level))


def _linked(archive: Archive, part: str, *kinds: str) -> dict[str, str]:
    """Return the parts of some kinds that one part links to, by the id of the link and in the order of the kinds."""
    folder, name = posixpath.split(part)
    listing = posixpath.join(folder, "_rels", f"{name}.rels")
    links = list(archive.xml(listing)) if listing in archive.names else []
    return {
        link.get("Id", ""): target
        for kind in kinds
        for link in links
        if link.get("Type", "").endswith(f"/{kind}")
        and (target := member_name(part, link.get("Target", ""))) in archive.names
    }


def _blocks(parent: Element, levels: dict[str, int]) -> Iterator[_Block]:
    for element in parent:
        role = _attribute(element.find("nvSpPr/nvPr/ph"), "type") if element.tag == "sp" else ""
        if element.tag in _UNSEEN or role in _ON_EVERY_SLIDE:
            continue
        if role in _TITLES:
            yield from filter(_has_text, [_Block(_one_line(element), 1)])
        elif element.tag == "p":
            boxes: list[Element] = []
            level = _own_level(element) or levels.get(_attribute(element.find("pPr/pStyle"), "val"), 0)
            yield from filter(_has_text, [_Block(_inline(element, boxes).strip(), level)])
            yield from (block for box in boxes for block in _blocks(box, levels))
        elif element.tag == "tr" and not _is_layout(element):
            cells = (_one_line(cell) for cell in element if cell.tag in ("tc", "sdt"))
            yield from filter(_has_text, [_Block("\t".join(cells).strip(), gap="\n")])
        else:
            yield from _blocks(element, levels)


def _inline(element: Element, boxes: list[Element]) -> str:
    """Return the text of a paragraph or a part of one, and put its text boxes aside."""
    if element.tag == "t":
        return element.text or ""
    if element.tag == "txbxContent":
        boxes.append(element)
    if element.tag == "txbxContent" or element.tag in _UNSEEN:
        return ""
    text = _MARKS.get(element.tag) or "".join([_inline(child, boxes) for child in element])
    return text and _IN_EQUATIONS.get(element.tag, "{}").format(text)


def _one_line(element: Element) -> str:
    return " ".join(word for block in _blocks(element, {}) for word in block.text.split())


def _is_layout(row: Element) -> bool:
    """Whether a table's row only places running text on the page."""
    return len(row.findall("tc")) == 1 or any(len(cell.findall("p")) > _CELL_PARAGRAPHS for cell in row)


def _has_text(block: _Block) -> bool:
    return bool(block.text)


def _heading_levels(styles: list[Element]) -> dict[str, int]:
    """Return each style's heading level by id. Styles are recognised by name, as ids are in the author's language."""
    levels: dict[str, int] = {}
    for style in styles:
        named = _HEADING_STYLE.fullmatch(_attribute(style.find("name"), "val"))
        inherited = (
            0 if style.find("pPr/outlineLvl") is not None else levels.get(_attribute(style.find("basedOn"), "val"), 0)
        )
        levels[_attribute(style, "styleId")] = int(named[1] or 1) if named else _own_level(style) or inherited
    return levels


def _own_level(element: Element) -> int:
    level = _attribute(element.find("pPr/outlineLvl"), "val")
    return int(level) + 1 if level.isdigit() and level != "9" else 0  # 9 stands for body text.


def _attribute(element: Element | None, name: str) -> str:
    """Return an attribute's value, preferring one in a namespace to a bare one of the same name."""
    if element is None:
        return ""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), element.get(name, ""))


def _joined(blocks: list[_Block]) -> Extract:
    pieces, headings, offset, gap = [], [], 0, ""
    for block in blocks:
        gap = gap and max(gap, block.gap)
        if block.level:
            headings.append(Heading(offset + len(gap), block.level, block.text))
        pieces += [gap, block.text]
        offset, gap = offset + len(gap) + len(block.text), block.gap
    return Extract("".join(pieces), Layout(headings))
