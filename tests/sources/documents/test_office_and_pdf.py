"""Word, PowerPoint, e-books and PDF, written by other libraries than those that read them."""

import zipfile
from io import BytesIO

import docx
import pptx
import pytest
from docx.oxml import parse_xml

from semsearch.errors import UnreadableError
from tests.helpers import outline

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
M = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
MC = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'


def saved(document):
    document.save(out := BytesIO())
    return out.getvalue()


def zipped(members):
    with zipfile.ZipFile(out := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def run_of(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def test_word_gives_headings_rows_and_its_header_once(read):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme price list"
    document.add_heading("Prices", 1)
    document.add_paragraph("All prices include <tax> & fees.")
    for row, texts in zip(document.add_table(2, 2).rows, [("Lamp", "12"), ("Desk", "80")], strict=True):
        row.cells[0].text, row.cells[1].text = texts
    document.add_section()
    document.styles.add_style("Own", 1).base_style = document.styles["Heading 2"]
    document.add_paragraph("Returns", "Own")
    extract = read("A.DOCX", saved(document))
    assert (
        extract.text == "Prices\n\nAll prices include <tax> & fees.\n\nLamp\t12\nDesk\t80\n\nReturns\n\nAcme price list"
    )
    assert outline(extract) == [(1, "Prices"), (2, "Returns")]
    assert all(extract.text[heading.offset :].startswith(heading.title) for heading in extract.layout.headings)


def test_word_gives_text_boxes_once_and_equations_and_no_deleted_text(read):
    box = f"<w:txbxContent><w:p>{run_of('In a box')}</w:p></w:txbxContent>"
    power = "<m:sSup><m:e><m:r><m:t>x</m:t></m:r></m:e><m:sup><m:r><m:t>2</m:t></m:r></m:sup></m:sSup>"
    paragraph = (
        f"<w:p {W} {M} {MC}><w:del><w:r><w:delText>Old</w:delText></w:r></w:del><w:ins>{run_of('Area:')}</w:ins>"
        f"<w:r><mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
        f"</w:r><m:oMath>{power}</m:oMath></w:p>"
    )
    document = docx.Document()
    document.element.body.insert(0, parse_xml(paragraph))
    assert read("a.docx", saved(document)).text == "Area:x^2\n\nIn a box"


def test_word_gives_footnotes(read):
    document = docx.Document()
    document.add_paragraph("A claim.")
    with zipfile.ZipFile(BytesIO(saved(document))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    links = "word/_rels/document.xml.rels"
    link = b'<Relationship Id="n" Type="http://example.org/footnotes" Target="footnotes.xml"/></Relationships>'
    members[links] = members[links].replace(b"</Relationships>", link)
    members["word/footnotes.xml"] = (
        f"<w:footnotes {W}><w:footnote><w:p>{run_of('Proof.')}</w:p></w:footnote></w:footnotes>"
    )
    assert read("a.docx", zipped(members)).text == "A claim.\n\nProof."


def test_slides_are_pages_in_the_order_shown_with_titles_tables_and_notes(read):
    deck = pptx.Presentation()
    for title in ("Second", "First"):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, f"Point of the {title.lower()}"
    cells = slide.shapes.add_table(1, 2, 0, 0, 100, 100).table.rows[0].cells
    cells[0].text, cells[1].text = "Lamp", "12"
    slide.notes_slide.notes_text_frame.text = "Speak slowly."
    order = deck.slides._sldIdLst
    order.append(order[0])
    extract = read("a.pptx", saved(deck))
    assert extract.text == "First\n\nPoint of the first\n\nLamp\t12\n\nSpeak slowly.\n\nSecond\n\nPoint of the second"
    assert outline(extract) == [(1, "First"), (1, "Second")]
    assert [extract.layout.page_at(extract.text.index(words)) for words in ("slowly", "Second")] == [1, 2]


BOOK = {
    "META-INF/container.xml": '<container><rootfiles><rootfile full-path="text/book.opf"/></rootfiles></container>',
    "text/book.opf": '<package xmlns:dc="urn:dc"><metadata><dc:title>Owls</dc:title></metadata><manifest>'
    '<item id="b" href="b.xhtml" media-type="application/xhtml+xml"/>'
    '<item id="a" href="one%20a.xhtml" media-type="application/xhtml+xml"/></manifest>'
    '<spine><itemref idref="a"/><itemref idref="b"/></spine></package>',
    "text/b.xhtml": "<html><head><title/></head><h1>Night</h1><p>Mäuse</p></html>",
    "text/one a.xhtml": "<html><h1>Day</h1><p>Sleep</p></html>",
}


def test_an_ebook_is_read_in_the_order_of_its_spine(read):
    extract = read("a.epub", zipped(BOOK))
    assert (extract.text, extract.metadata) == ("Day\n\nSleep\n\nNight\n\nMäuse", {"title": "Owls"})
    assert [extract.text[heading.offset :][:3] for heading in extract.layout.headings] == ["Day", "Nig"]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.epub", zipped(BOOK | {"META-INF/encryption.xml": '<e><CipherReference URI="text/b.xhtml"/></e>'}), "DRM"),
        ("a.epub", zipped({"a": "b"}), "not a readable e-book"),
        ("a.docx", b"\xd0\xcf\x11\xe0 and so on", "password"),
        ("a.pptx", b"junk", "PowerPoint"),
    ],
    ids=range(4),
)
def test_a_locked_or_broken_file_has_its_reason(read, name, content, reason):
    with pytest.raises(UnreadableError, match=reason):
        read(name, content)


def test_right_to_left_lines_of_a_printed_page_come_in_reading_order(read, browser):
    lines = {
        "يحق لكل موظف 28 يوما من الإجازة المدفوعة في السنة، ولا يجوز نقلها.": "rtl",
        "نستخدم برنامج Microsoft Office في المكتب (الطابق الثاني) كل يوم.": "rtl",
        "The words سلام عليكم are a greeting.": "ltr",
        "שלום עולם, זהו מסמך משנת 2026.": "rtl",
        "مرخصی سالانه کارکنان بیست روز است": "rtl",
    }
    page = browser.new_page()
    page.set_content("".join(f"<p dir={direction}>{line}</p>" for line, direction in lines.items()))
    assert list(filter(None, read("a.pdf", page.pdf()).text.split("\n"))) == list(lines)


def test_two_columns_are_read_one_after_the_other(read, browser):
    words = [f"word{number}" for number in range(600)]
    page = browser.new_page()
    page.set_content(f"<p style='columns: 2'>{' '.join(words)}</p>")
    assert read("a.pdf", page.pdf()).text.split() == words
