import subprocess
from io import BytesIO

import pytest
from pypdf import PdfWriter, Transformation
from pypdf.generic import (
    ArrayObject,
    DictionaryObject,
    NameObject,
    NumberObject,
    RectangleObject,
    StreamObject,
    TextStringObject,
)

from semsearch.errors import UnreadableError
from tests.helpers import pdf_bytes

STEPS = ["First, cut the power.", "Second, open the cover.", "Third, change the fuse."]


def edited(lines, edit):
    writer = PdfWriter(clone_from=BytesIO(pdf_bytes([lines])))
    edit(writer)
    writer.write(out := BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["It has a tamper-", "resistant lock. Order KX-", "4410 for it."], ["tamper-resistant", "KX-4410"]),
        (["The inspection is due. An inspec-", "tion needs the main-", "tenance log."], ["inspection", "maintenance"]),
        (
            ["A split word is a split wo-", "rd. Read-only or read-", "only, Anglo-", "Saxon"],
            ["read-only,", "Anglo-Saxon"],
        ),
    ],
)
def test_a_hyphen_at_the_end_of_a_line_stays_if_it_is_real(read, lines, words):
    assert set(words) <= set(read("a.pdf", pdf_bytes([lines])).text.split())


@pytest.mark.parametrize("is_drawn_turned", [False, True])
@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_turned_page_is_read_from_its_first_line(read, angle, is_drawn_turned):
    def turn(writer):
        if is_drawn_turned:
            writer.pages[0].add_transformation(Transformation().translate(-100, -780).rotate(angle).translate(300, 400))
        else:
            writer.pages[0].rotate(angle)

    assert read("a.pdf", edited(STEPS, turn)).text.split() == " ".join(STEPS).split()


def test_a_ligature_that_maps_to_nothing_is_read_by_its_name(read):
    def spoil(writer):
        mapping = StreamObject()
        mapping.set_data(
            b"begincmap 1 begincodespacerange <00><FF> endcodespacerange "
            b"1 beginbfrange <21><21><0000> endbfrange endcmap"
        )
        font, names = writer.pages[0]["/Resources"]["/Font"]["/F1"], ArrayObject([NumberObject(33), NameObject("/ffi")])
        font[NameObject("/Encoding")] = DictionaryObject({NameObject("/Differences"): names})
        font[NameObject("/ToUnicode")] = writer._add_object(mapping)

    assert read("a.pdf", edited(["The o!ce is di!cult to find."], spoil)).text == "The office is difficult to find."


def test_a_space_that_is_set_as_letter_spacing(read):
    def respace(writer):
        writer.add_metadata({"/Producer": "GPL Ghostscript 10"})
        content = StreamObject()
        content.set_data(
            b"BT /F1 10 Tf 40 800 Td (for an) Tj 2.5 Tc (yd) Tj 0 Tc [250 (amages, ) 0] TJ 3 Tc (NOTE) Tj ET"
        )
        writer.pages[0].replace_contents(content)

    assert read("a.pdf", edited(STEPS, respace)).text == "for any damages, NOTE"


def test_accents_that_are_drawn_by_themselves(read):
    def draw(writer):
        content = StreamObject()
        content.set_data(rb"BT /F1 10 Tf 40 800 Td [(Herv) -110 (\302) 443 (e M) -110 (\310) 443 (uller won.)] TJ ET")
        writer.pages[0].replace_contents(content)

    assert read("a.pdf", edited(STEPS, draw)).text == "Hervé Müller won."


def test_a_forms_entries_are_read(read):
    def fill(writer):
        entries = {
            "/Subtype": NameObject("/Widget"),
            "/FT": NameObject("/Tx"),
            "/Rect": RectangleObject([40, 700, 300, 720]),
        }
        entries |= {
            "/T": TextStringObject("name"),
            "/V": TextStringObject("Harbourlight"),
            "/DA": TextStringObject("/Helv 10 Tf 0 g"),
        }
        field = writer.add_annotation(0, DictionaryObject({NameObject(key): own for key, own in entries.items()}))
        fields = {NameObject("/Fields"): ArrayObject([field.indirect_reference])}
        writer.root_object[NameObject("/AcroForm")] = DictionaryObject(fields)

    assert read("a.pdf", edited(["Customer:"], fill)).text.split() == ["Customer:", "Harbourlight"]


def test_a_locked_file_says_so(read):
    with pytest.raises(UnreadableError, match="locked with a password"):
        read("a.pdf", edited(STEPS, lambda writer: writer.encrypt("secret")))


def test_a_word_without_spaces_is_whole_though_it_wraps(read, browser):
    if not subprocess.check_output(["fc-list", ":lang=zh-cn"]):
        pytest.skip("no Chinese font is installed")
    text = "每天晚上我们都会备份整个数据库然后检查所有的文件是否完整无缺"
    page = browser.new_page()
    page.set_content(f"<meta charset=utf-8><p lang=zh style='width: 9em'>{text}</p>")
    assert read("a.pdf", page.pdf()).text == text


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
