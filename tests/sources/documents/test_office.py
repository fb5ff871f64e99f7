"""Word, PowerPoint and e-books, written by other libraries than those that read them."""

import zipfile
from io import BytesIO

import docx
import openpyxl
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from semsearch.errors import UnreadableError
from tests.helpers import outline, saved, zipped

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
M = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
MC = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'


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


def word_with(body, document=None):
    """Save a document whose body starts with some XML."""
    document = document or docx.Document()
    namespaces = f'{W} xmlns:r="{LINKS}" xmlns:v="urn:schemas-microsoft-com:vml"'
    document.element.body[:0] = list(parse_xml(f"<w:body {namespaces}>{body}</w:body>"))
    return saved(document)


def styled(properties, text):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def symbol(code, font="Symbol"):
    return f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>'


UP, DOWN = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'


@pytest.mark.parametrize(
    ("runs", "shown"),
    [
        ([run_of("50 "), symbol("F06D"), run_of("g at "), symbol("F02D"), run_of("20 C")], "50 μg at −20 C"),
        ([symbol(code) for code in ("F057", "F0A3", "F0B0", "F0B1", "F0B4", "F0D6", "F0E5", "F0F2")], "Ω≤°±×√∑∫"),
        ([run_of("5 "), styled('<w:rFonts w:ascii="Symbol"/>', "m"), run_of("m")], "5 μm"),
        ([symbol("F0FE", "Wingdings"), run_of(" Paid")], "☑ Paid"),
        ([run_of("10"), styled(UP, "6"), run_of(" cells, CO"), styled(DOWN, "2")], "10^6 cells, CO₂"),
        ([run_of("10"), styled(UP, "-"), styled(UP, "12"), run_of(" on the 1"), styled(UP, "st")], "10^-12 on the 1st"),
        (['<w:r><w:pict><v:shape><v:textpath string="Harvest Gala"/></v:shape></w:pict></w:r>'], "Harvest Gala"),
        ([run_of("Seen"), styled("<w:vanish/>", " secret"), styled('<w:vanish w:val="0"/>', " too")], "Seen too"),
    ],
    ids=range(8),
)
def test_word_gives_what_a_paragraph_shows(read, runs, shown):
    assert read("a.docx", word_with(f"<w:p>{''.join(runs)}</w:p>")).text == shown


def test_a_drop_cap_is_a_part_of_its_word(read):
    body = f'<w:p><w:pPr><w:framePr w:dropCap="drop"/></w:pPr>{run_of("O")}</w:p><w:p>{run_of("nce more")}</w:p>'
    assert read("a.docx", word_with(body)).text == "Once more"


def test_word_gives_a_cell_inside_custom_xml(read):
    first, second = (f"<w:tc><w:p>{run_of(text)}</w:p></w:tc>" for text in ("Lamp", "12"))
    table = f"<w:tbl><w:tr>{first}<w:customXml>{second}</w:customXml></w:tr></w:tbl>"
    assert read("a.docx", word_with(table)).text == "Lamp\t12"


def test_word_gives_automatic_numbers(read):
    document = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (start, style, text) in enumerate([(7, "decimal", "Article %1"), (1, "lowerRoman", "%1(%2)")])
    )
    lists = document.part.numbering_part.element
    lists.insert(0, parse_xml(f'<w:abstractNum {W} w:abstractNumId="90">{levels}</w:abstractNum>'))
    lists.append(parse_xml(f'<w:num {W} w:numId="90"><w:abstractNumId w:val="90"/></w:num>'))
    for text, depth in [("Termination", 0), ("Notice", 1), ("Form", 1), ("Law", 0), ("Courts", 1)]:
        paragraph = document.add_paragraph(text, None if depth else "Heading 1")
        number = f'<w:numPr {W}><w:ilvl w:val="{depth}"/><w:numId w:val="90"/></w:numPr>'
        paragraph._p.get_or_add_pPr().append(parse_xml(number))
    document.add_paragraph("Dotted", "List Bullet")
    extract = read("a.docx", saved(document))
    shown = ["Article 7 Termination", "7(i) Notice", "7(ii) Form", "Article 8 Law", "8(i) Courts", "Dotted"]
    assert extract.text.split("\n\n") == shown
    assert outline(extract) == [(1, shown[0]), (1, shown[3])]


def test_word_gives_embedded_parts_and_names_those_that_it_cannot_read(read):
    document, book = docx.Document(), openpyxl.Workbook()
    for row in [["Part", "Count"], ["Rivets", 2]]:
        book.active.append(row)
    links = [
        document.part.relate_to(Part(PackURI(f"/word/{name}"), "a/b", data, document.part.package), f"{LINKS}/{kind}")
        for name, data, kind in [
            ("chunk.html", b"<p>The kiln is hot.</p>", "aFChunk"),
            ("sheet.xlsx", saved(book), "package"),
            ("plan.bin", b"junk", "oleObject"),
        ]
    ]
    body = f'<w:p>{run_of("Before.")}</w:p><w:altChunk r:id="{links[0]}"/><w:p>{run_of("After.")}</w:p>'
    extract = read("a.docx", word_with(body, document))
    assert extract.text.startswith("Before.\n\nThe kiln is hot.\n\nAfter.")
    assert "Rivets\t2" in extract.text
    assert extract.unread == ("its part plan.bin was not read, as this kind of file is not supported",)


def test_slides_give_chart_labels_and_exponents(read):
    deck, data = pptx.Presentation(), CategoryChartData()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Sales in 10"
    exponent = slide.shapes.title.text_frame.paragraphs[0].add_run()
    exponent.text = "3"
    exponent.font._element.set("baseline", "30000")
    data.categories = ["Patagonia", "Lapland"]
    data.add_series("Snowshoes", (3, 9))
    slide.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 0, 100, 100, data)
    assert read("a.pptx", saved(deck)).text == "Sales in 10^3\n\nSnowshoes\nPatagonia\tLapland"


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
