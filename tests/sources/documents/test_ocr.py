"""Scans and pictures of text, with the `ocr` extra and without it."""

from io import BytesIO

import pytest
from PIL import Image, ImageDraw, ImageFont
from pypdf import PdfReader, PdfWriter

from semsearch.errors import UnreadableError
from tests.helpers import pdf_bytes, write

LINES = ["Recipe for plum jam", "Boil the fruit with sugar", "Fill the jars while hot"]


def picture(kind, angle=0, **options):
    page = Image.new("RGB", (595, 842), "white")
    ImageDraw.Draw(page).multiline_text((60, 80), "\n".join(LINES), "black", ImageFont.load_default(28), spacing=18)
    page.rotate(angle, expand=True).save(out := BytesIO(), kind, **options)
    return out.getvalue()


def mixed_pdf():
    """A page of text, and two scans of which the first has a scanner's stamp."""
    writer = PdfWriter(clone_from=BytesIO(pdf_bytes([["A typed cover page."]])))
    stamped, _ = (writer.add_page(PdfReader(BytesIO(picture("PDF"))).pages[0]) for _ in range(2))
    stamped.merge_page(PdfReader(BytesIO(pdf_bytes([["Scanned with PocketScan"]]))).pages[0])
    writer.write(out := BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(("kind", "angle"), [("PNG", 0), ("JPEG", 90), ("TIFF", 180), ("WEBP", 270), ("PDF", 0)])
def test_a_picture_is_read_whichever_way_it_lies(read, kind, angle):
    assert read(f"a.{kind}", picture(kind, angle)).text.split() == " ".join(LINES).split()


def test_only_the_scanned_pages_go_through_ocr(read):
    extract = read("a.pdf", mixed_pdf())
    assert (extract.text.count("plum jam"), extract.unread) == (2, ())
    assert [extract.layout.page_at(extract.text.index(words)) for words in ("cover", "plum")] == [1, 2]


def test_a_damaged_picture_has_its_reason(read):
    with pytest.raises(UnreadableError, match="not a readable picture"):
        read("a.png", picture("PNG")[:300])


def test_without_ocr_each_scan_is_reported_and_installing_it_reads_them(index, tmp_path, monkeypatch):
    monkeypatch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
    docs = write(tmp_path / "docs", {"mixed.pdf": mixed_pdf(), "photo.png": picture("PNG"), "scan.pdf": picture("PDF")})
    with monkeypatch.context() as patch:
        patch.setattr("semsearch.sources.formats.has_ocr", lambda: False)
        reasons = [skipped.reason for skipped in index.sync(docs).skipped]
    assert ["semsearch[ocr]" in reason for reason in reasons] == [True] * 3
    assert reasons[0].startswith("pages 2-3 are scans")
    assert (index.sync().skipped, len(index.search("plum", mode="keyword"))) == ([], 3)
