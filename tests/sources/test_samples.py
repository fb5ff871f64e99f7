"""Other projects' sample files, if SEMSEARCH_DATA holds them."""

import json

import pytest

from semsearch.sources.formats import read_parts
from semsearch.sources.tables.read import read_tables
from semsearch.sources.tables.rows import Columns


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("footnotes.docx", "A tachyon walks into a bar"),
        ("endnotes.docx", "A tachyon walks into a bar"),
        ("text-box.docx", "Datum plane"),
        ("tables.docx", "Top left\tTop right"),
        ("strict-format.docx", "Test"),
        ("equations.docx", "θ=sin^-1"),
        ("habibi.pdf", "حَبيبي habibi"),
        ("multicolumn.pdf", "Curabitur dictum gravida\nmauris"),
        ("test.pptx", "AutoGen"),
        ("wasteland.epub", "April is the cruellest month"),
        ("test.xls", "affc7dad"),
        ("test_mskanji.csv", "名古屋"),
        ("no-header.xlsx", "a\nb"),
    ],
)
def test_a_sample_holds_its_words(data, name, words):
    [path] = (data / "format-samples").rglob(name)
    assert words in "\n".join(part.extract.text for part in read_parts(path, Columns()))


def test_csv_spectrum(data):
    folder = data / "format-samples" / "csv" / "csv-spectrum"
    found = {path.stem: list(read_tables(path)[0].rows) for path in folder.glob("csvs/*.csv")}
    expected = {path.stem: json.loads(path.read_text().replace("\\r", "")) for path in folder.glob("json/*.json")}
    assert found == expected != {}
