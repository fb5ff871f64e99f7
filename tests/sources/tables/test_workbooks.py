"""No visible cell is lost, and each reads as its sheet shows it."""

import logging

import openpyxl
import pyarrow.parquet
import pytest
import xlwt

from semsearch import SemsearchError
from semsearch.sources.formats import read_parts
from semsearch.sources.tables.number_formats import formatted
from semsearch.sources.tables.rows import Columns
from tests.helpers import ids, saved, write


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def extracts(folder, name, content, **columns):
    return [part.extract for part in read_parts(write(folder, {name: content}) / name, Columns(**columns))]


@pytest.mark.parametrize(
    "rows",
    [
        [["Greenhouse checklist"], [], ["Item", "Owner"], ["Vents", "North crew"], ["Pumps", "South crew"]],
        [["Customer", "Harbourlight Bakery"], ["Subject", "Oven repair"], ["Status", "Waiting"]],
        [["Part", "Count"], ["Bolts", 4], ["Nuts", 9], ["Rivets", 2], [], ["Year", "Supplier"], [2025, "Ironvale"]],
        [["Rainfall at the orchard"], ["Year", "Millimetres"], [2025, 640], [2026, 710]],
        [["sku", "maker", "description"], ["KT-4410", "Zephyr", "Boils water."], ["LM-2001", "Halo", None]],
        [["Item", "Owner", None, "Shed", "Key"], ["Vents", "North", None, "Red", "Brass"], [], ["Checked in spring"]],
    ],
    ids=["title", "form", "second table", "numbers", "other columns", "beside and below"],
)
def test_every_cell_with_words_is_found(index, tmp_path, rows):
    index.sync(write(tmp_path, {"a.xlsx": saved(workbook(Sheet=rows))}) / "a.xlsx")
    cells = {cell for row in rows for cell in row if isinstance(cell, str)}
    assert {cell for cell in cells if not index.search(cell, mode="keyword")} == set()


def test_a_second_table_has_its_own_header(tmp_path):
    rows = [["Part", "Count"], ["Bolts", 4], [], ["Nuts", 9], [], ["Year", "Supplier"], [2025, "Ironvale"]]
    found = [(each.text, each.metadata) for each in extracts(tmp_path, "a.xlsx", saved(workbook(Sheet=rows)))]
    assert found == [("Bolts", {"Count": 4}), ("Nuts", {"Count": 9}), ("Ironvale", {"Year": 2025})]


def test_a_merged_cell_belongs_to_each_of_its_rows_and_a_hidden_sheet_to_none(tmp_path):
    book = workbook(Shown=[["crew", "text"], ["North", "Vents"], [None, "Pumps"]], A=[["Secret"]], B=[["Secret"]])
    book["Shown"].merge_cells("A2:A3")
    book["A"].sheet_state, book["B"].sheet_state = "hidden", "veryHidden"
    found = [(each.text, each.metadata["crew"]) for each in extracts(tmp_path, "a.xlsx", saved(book))]
    assert found == [("Vents", "North"), ("Pumps", "North")]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls"])
def test_cells_read_as_shown_and_a_rounded_number_stays_one(tmp_path, name):
    cells = {"text": ("Savings", "General"), "rate": (0.075, "0.0%"), "zip": (2134, "00000"), "fee": (1.256, "0.00")}
    new, old = workbook(Sheet=[list(cells)]), xlwt.Workbook()
    sheet = old.add_sheet("Sheet")
    for column, (header, (value, format)) in enumerate(cells.items()):
        new["Sheet"].cell(2, column + 1, value).number_format = format
        sheet.write(0, column, header)
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=format))
    data = saved(new if name == "a.xlsx" else old)
    assert extracts(tmp_path, name, data)[0].metadata == {"rate": "7.5%", "zip": "02134", "fee": 1.256}
    assert extracts(tmp_path, name, data, text=list(cells))[0].text.split() == ["Savings", "7.5%", "02134", "1.26"]


@pytest.mark.parametrize(
    ("number", "format", "shown"),
    [
        (1234.5, "#,##0.00", "1,234.50"),
        (-1234.5, '"$"#,##0_);[Red]\\("$"#,##0\\)', "($1,235)"),
        (-0.5, "0%", "-50%"),
        (-5, "0.00;[Red]0.00", "-5.00"),
        (-5, "0;-0", "-5"),
        (-1234, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0', "-1234"),
        (12, "#,##0.00\\ [$€-407]", "12.00 €"),
        (5550100, "000-0000", "555-0100"),
        (2125550100, "[<=9999999]###-####;(###) ###-####", "(212) 555-0100"),
        (42, '"INV-"0000', "INV-0042"),
        (1_500_000, '0.0,,"M"', "1.5M"),
        (12345, "0.00E+00", "1.23E+04"),
        (0, '0;-0;"none"', "none"),
        (0.5, "# ?/?", None),
    ],
)
def test_number_formats(number, format, shown):
    assert formatted(number, format) == shown


def test_index_names_the_columns_that_it_embeds(index, tmp_path, caplog):
    table = "sku,name,description\nKT-4410,Zephyr kettle,Boils a litre.\nLM-2001,Halo lamp,Warm light.\n"
    with caplog.at_level(logging.INFO, "semsearch"):
        index.sync(write(tmp_path, {"a.csv": table}) / "a.csv")
    assert "embedding the column description" in caplog.text
    assert ids(index.search("Zephyr KT-4410", mode="keyword")) == ["a.csv#1"]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.csv", "id,text,note\n1,,Vents need oil\n", "column 'text' is empty; name another with --text"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "locked with a password"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, name, content, reason):
    with pytest.raises(SemsearchError, match=reason):
        extracts(tmp_path, name, content)


def test_parquet_with_text_as_bytes_and_a_year_zero(tmp_path):
    times = pyarrow.array([-62_167_219_200_000, 0], pyarrow.timestamp("ms"))
    pyarrow.parquet.write_table(pyarrow.table({"text": ["Grüße".encode(), b"b"], "at": times}), tmp_path / "a.parquet")
    found = [part.extract for part in read_parts(tmp_path / "a.parquet", Columns())]
    assert [(each.text, each.metadata["at"][:10]) for each in found] == [("Grüße", "0000-01-01"), ("b", "1970-01-01")]
