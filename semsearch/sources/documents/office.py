"""Read Word documents and PowerPoint slides, whose XML is much alike."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from xml.etree.ElementTree import Element

from semsearch.document import Extract
from semsearch.sources.archive import Archive, attribute
from semsearch.sources.documents.blocks import Block, Embedded, joined_blocks, lowered, one_line, raised
from semsearch.sources.documents.office_styles import Styles, in_font

# Properties, a second copy for old programs, text that was moved away, and the readings above Japanese words.
_UNSEEN = {"pPr", "rPr", "Fallback", "moveFrom", "del", "rt"}
_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_IN_EQUATIONS = {"sup": "^{}", "sub": "_{}", "den": "/{}", "d": "({})", "rad": "√({})", "mr": "{}; "}
_OFF = ("0", "false", "off")
_CELL_PARAGRAPHS = 3
_TITLES = ("title", "ctrTitle")
_ON_EVERY_SLIDE = ("sldNum", "dt", "ftr", "hdr")
_GRAPHICS = ("diagramData", "chart", "chartEx")
_OBJECTS = ("package", "oleObject")


def parse_docx(path: Path) -> Iterator[Extract | Embedded]:
    """Notes, headers, footers and embedded objects follow the body. Comments and deleted text are left out."""
    with closing(Archive(path)) as archive:
        [main] = archive.linked("", "officeDocument").values()
        parts = (archive.linked(main, kind).values() for kind in ("styles", "numbering"))
        styles = Styles(*([each for name in names for each in archive.xml(name)] for names in parts))
        chunks, blocks = archive.linked(main, "aFChunk", "afChunk"), list[Block]()
        for block in _blocks(archive.xml(main), styles):
            if block.level >= 0:
                blocks.append(block)
            elif name := chunks.get(block.text):
                yield from (joined_blocks(blocks), Embedded(posixpath.basename(name), archive.read(name)))
                blocks = []
        others = archive.linked(main, "footnotes", "endnotes", *_GRAPHICS, "header", "footer")
        around = dict.fromkeys(block for name in others.values() for block in _blocks(archive.xml(name), styles))
        yield replace(
            joined_blocks([*blocks, *(block for block in around if block.level >= 0)]), labels=_labels(archive)
        )
        yield from _objects(archive, main)


def parse_pptx(path: Path) -> Iterator[Extract | Embedded]:
    """Yield each slide as a page, with its title first and its speaker's notes last."""
    with closing(Archive(path)) as archive:
        [main] = archive.linked("", "officeDocument").values()
        slides, labels = archive.linked(main, "slide"), _labels(archive)
        for entry in archive.xml(main).iterfind("sldIdLst/sldId"):
            name = slides[attribute(entry, "id")]
            parts = [name, *archive.linked(name, *_GRAPHICS, "notesSlide").values()]
            roots = list(map(archive.xml, parts))
            blocks = sorted(
                (block for root in roots for block in _blocks(root, Styles())), key=lambda own: not own.level
            )
            footers = (one_line(_blocks(shape, Styles())) for shape in roots[0].iter("sp") if _role(shape) == "ftr")
            yield replace(joined_blocks(blocks, is_page=True), labels=" ".join([labels, *footers]))
            yield from _objects(archive, name)


def _labels(archive: Archive) -> str:
    """Return the title and the tags from a file's properties."""
    properties = [each for name in archive.linked("", "core-properties").values() for each in archive.xml(name)]
    return " ".join(each.text for each in properties if each.text and each.tag in ("title", "keywords"))


def _objects(archive: Archive, part: str) -> Iterator[Embedded]:
    return (Embedded(posixpath.basename(name), archive.read(name)) for name in archive.linked(part, *_OBJECTS).values())


def _role(shape: Element) -> str:
    return attribute(shape.find("nvSpPr/nvPr/ph"), "type")


def _blocks(parent: Element, styles: Styles) -> Iterator[Block]:
    """An embedded part is yielded as a block of level -1, whose text is the id of its link."""
    for element in parent:
        role = _role(element) if element.tag == "sp" else ""
        if element.tag in _UNSEEN or role in _ON_EVERY_SLIDE or element.find("trPr/del") is not None:
            continue
        if role in _TITLES:
            yield Block(one_line(_blocks(element, styles)), 1)
        elif element.tag == "p":
            yield from _paragraph(element, styles)
        elif element.tag == "tr" and not _is_layout(element):
            cells = (one_line(_blocks(cell, styles)) for cell in element if cell.tag in ("tc", "sdt", "customXml"))
            yield Block("\t".join(cells).strip(), gap="\n")
        elif element.tag in ("ser", "series", "strDim"):
            yield from _chart_series(element, styles)
        elif element.tag == "altChunk":
            yield Block(attribute(element, "id"), -1)
        elif element.tag == "strCache":
            yield Block(" ".join(element.itertext()).strip())
        else:
            if element.tag == "txBody":
                styles.restart()
            yield from _blocks(element, styles)


def _paragraph(paragraph: Element, styles: Styles) -> Iterator[Block]:
    """Yield a paragraph, and then the contents of its text boxes."""
    boxes: list[Element] = []
    runs = groupby(filter(itemgetter(1), _runs(paragraph, styles, boxes)), itemgetter(0))
    text = "".join(shift("".join(text for _, text in own)) for shift, own in runs).strip()
    is_counted = text or not (paragraph.find("pPr/buAutoNum") is not None or paragraph.find("pPr/rPr/del") is not None)
    number = styles.number(paragraph) if is_counted else ""
    is_drop_cap = attribute(paragraph.find("pPr/framePr"), "dropCap") in ("drop", "margin")
    yield Block(f"{number} {text}".strip(), styles.heading_level(paragraph), runs_on=is_drop_cap)
    yield from (block for box in boxes for block in _blocks(box, styles))


def _runs(parent: Element, styles: Styles, boxes: list[Element]) -> Iterator[tuple[Callable[[str], str], str]]:
    """Yield each run's text, with the function that writes it at its height."""
    for element in parent:
        if element.tag in _UNSEEN:
            continue
        if element.tag in ("hyperlink", "ins", "moveTo", "smartTag", "sdt", "sdtContent", "fldSimple", "customXml"):
            yield from _runs(element, styles, boxes)
            continue
        if (hidden := styles.setting(element, "r", "vanish")) is not None and attribute(hidden, "val") not in _OFF:
            continue
        height = attribute(styles.setting(element, "r", "vertAlign"), "val") or attribute(
            element.find("rPr"), "baseline"
        )
        is_lowered, is_raised = height.startswith(("sub", "-")), height.startswith(("super", *"123456789"))
        font = attribute(styles.setting(element, "r", "rFonts"), "ascii") or attribute(
            element.find("rPr/latin"), "typeface"
        )
        text = _inline(element, boxes)
        if symbols := attribute(element.find("rPr/sym"), "typeface"):
            text = in_font(text, symbols, private_only=True)
        yield (
            lowered if is_lowered else raised if is_raised else str,
            in_font(text, font, element.find("sym") is not None),
        )


def _inline(element: Element, boxes: list[Element]) -> str:
    """Return the text of a run or an equation, and put its text boxes aside."""
    match element.tag:
        case "t":
            return element.text or ""
        case "sym":
            return in_font(chr(int(attribute(element, "char") or "20", 16)), attribute(element, "font"))
        case "textpath":  # WordArt.
            return f" {element.get('string')} " if element.get("string") else ""
        case "naryPr":  # The sign of a sum or an integral.
            return attribute(element.find("chr"), "val") or "∫"
        case "txbxContent" | "txBody":
            boxes.append(element)
            return ""
    if element.tag in _UNSEEN:
        return ""
    text = _MARKS.get(element.tag) or "".join([_inline(child, boxes) for child in element])
    return text and _IN_EQUATIONS.get(element.tag, "{}").format(text)


def _chart_series(series: Element, styles: Styles) -> Iterator[Block]:
    """Yield a series' name and its categories, and its values if the chart writes them out."""
    shows_values = attribute(series.find("dLbls/showVal"), "val") == "1"
    for part in [series] if series.tag == "strDim" else series:
        if part.tag in ("tx", "cat", "strDim") or (part.tag == "val" and shows_values):
            texts = (each.text.strip() for each in part.iter() if each.tag in ("v", "pt") and each.text)
            yield Block("\t".join(filter(None, texts)), gap="\n")
        elif part.tag == "dLbls":
            yield from _blocks(part, styles)


def _is_layout(row: Element) -> bool:
    """Whether a table's row only places running text on the page."""
    cells = row.findall("tc")
    is_single = len(cells) == 1 and row.find("sdt") is None and row.find("customXml") is None
    return is_single or any(
        len(cell.findall("p")) > _CELL_PARAGRAPHS or cell.find("altChunk") is not None for cell in cells
    )
