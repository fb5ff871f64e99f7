import csv
import gzip
import io
import json

import openpyxl
import pyarrow.parquet
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from semsearch import SemsearchError
from semsearch.sources.tables.delimited import parse_delimited
from semsearch.sources.tables.read import read_tables
from semsearch.sources.tables.rows import Columns, read_queries, table_rows
from tests.helpers import write

ROWS = [
    {"id": "007", "text": 'Grüße, "Welt"; zwei\nZeilen', "price": "3.5"},
    {"id": "NA", "text": "null", "price": "1200.25"},
]


def as_csv(rows, delimiter=","):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def rows_of(folder, name, content):
    return [row for table in read_tables(write(folder, {name: content}) / name) for row in table.rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", as_csv(ROWS)),
        ("a.CSV", as_csv(ROWS).replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", as_csv(ROWS, ";").replace("3.5", "3,5").replace("1200.25", "1.200,25")),
        ("a.csv", "sep=;\n" + as_csv(ROWS, ";")),
        ("a.csv", "Price list,,\n\n" + as_csv(ROWS) + ",,\n\n"),
        ("a.csv", "Prices, as of May\n" + as_csv(ROWS)),
        ("a.csv", as_csv(ROWS, "\t").encode("utf-16")),
        ("a.tsv", as_csv(ROWS, "\t")),
        ("a.csv.gz", gzip.compress(as_csv(ROWS).encode())),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.json", json.dumps({"data": ROWS})),
        ("a.json", "\n".join(map(json.dumps, ROWS))),
        ("a.jsonl", "\n\n".join(map(json.dumps, ROWS))),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name, content):
    assert rows_of(tmp_path, name, content) == ROWS


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert read_tables(tmp_path / "a.parquet")[0].rows == ROWS


def test_every_sheet_of_a_workbook_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Report"], [], ["ID", "Text", "Year"], [1, "one", 2026]):
        book.active.append(row)
    second = book.create_sheet("More")
    for row in (["text", "id"], ["two", "02"]):
        second.append(row)
    book.save(tmp_path / "a.xlsx")
    rows = table_rows(read_tables(tmp_path / "a.xlsx"), Columns())
    assert [(row.id, row.extract.text, row.extract.metadata) for row in rows] == [
        ("1", "one", {"Year": 2026, "sheet": "Sheet"}),
        ("02", "two", {"sheet": "More"}),
    ]


def test_a_hub_address_gives_a_table_for_each_split(tmp_path, monkeypatch):
    """`datasets` takes a folder under the data set's name in place of the hub."""
    write(tmp_path, {f"owner/name/{split}.jsonl": json.dumps({"text": split}) for split in ("train", "test")})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    tables = read_tables("hf://datasets/owner/name")
    assert {table.part: table.rows for table in tables} == {"train": [{"text": "train"}], "test": [{"text": "test"}]}


CELLS = st.text("ab ,;\t\"'|\né", min_size=1, max_size=12).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;"))
def test_what_the_csv_module_writes_is_read_back(cells, delimiter):
    rows = [{"left": left, "right": right} for left, right in cells]
    assert parse_delimited(io.StringIO(as_csv(rows, delimiter)), "a.csv", ",") == (rows, rows, "")


def test_quotes_in_an_unquoted_tsv_are_characters(tmp_path):
    rows = rows_of(tmp_path, "a.tsv", 'a\tb\n"Stop\tone\nhe said"\ttwo\n')
    assert rows == [{"a": '"Stop', "b": "one"}, {"a": 'he said"', "b": "two"}]


def test_one_column_may_hold_commas(tmp_path):
    rows = rows_of(tmp_path, "a.csv", "text\nyes, please\nno, thanks\n")
    assert rows == [{"text": "yes, please"}, {"text": "no, thanks"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,text\n1,one\n2,two, three\n3,four\n", "line 3 has 3 cells"),
        ("a.csv", 'id,text\n1,"never closed\n2,two\n', "line 2"),
        ("a.jsonl", '{"text": "one"}\n{"text": oops}\n', "line 2"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(tmp_path, name, content, cause):
    with pytest.raises(SemsearchError, match=cause):
        rows_of(tmp_path, name, content)


@pytest.mark.parametrize(
    ("content", "columns", "text", "metadata"),
    [
        ("year, Body ,TITLE,lang\n2026,b,t,en", Columns(), "t\n\nb", {"year": "2026", "lang": "en"}),
        ("question,answer,votes\nq,a,3", Columns(), "q\n\na", {"votes": "3"}),
        ("sku,name,text\n1,n,t", Columns(["Name"], "SKU"), "n", {"text": "t"}),
    ],
)
def test_text_columns_are_found_and_the_rest_is_metadata(tmp_path, content, columns, text, metadata):
    [row] = table_rows(read_tables(write(tmp_path, {"a.csv": content}) / "a.csv"), columns)
    assert (row.extract.text, row.extract.metadata) == (text, metadata)


def test_a_missing_column_is_named_with_those_that_exist(tmp_path):
    tables = read_tables(write(tmp_path, {"a.csv": "a,b\nx,y"}) / "a.csv")
    with pytest.raises(SemsearchError, match=r"no column 'body', only a, b"):
        list(table_rows(tables, Columns(["body"])))


def test_queries_come_from_lines_or_a_table(tmp_path):
    write(tmp_path, {"q.txt": "one\n\nthree\n", "q.jsonl": '{"_id": 5, "text": "five"}'})
    assert read_queries(tmp_path / "q.txt") == {"1": "one", "3": "three"}
    assert read_queries(tmp_path / "q.jsonl") == {"5": "five"}


def test_an_old_workbook(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("One")
    for number, cells in enumerate([list(ROWS[0]), *(row.values() for row in ROWS)]):
        for place, cell in enumerate(cells):
            sheet.write(number, place, cell)
    book.save(tmp_path / "A.XLS")
    assert read_tables(tmp_path / "A.XLS")[0].rows == ROWS


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("1,Owls hunt\n2,Mice hide\n", {"column1": "1", "column2": "Owls hunt"}),
        ("Do owls hunt?\nDo mice hide?\n", {"column1": "Do owls hunt?"}),
        ("region,2025,2026\nNorth,1,2\n", {"region": "North", "2025": "1", "2026": "2"}),
        (",0,1\n0,a,b\n", {"column1": "0", "0": "a", "1": "b"}),
    ],
)
def test_a_first_row_that_is_plainly_data_is_not_lost_as_a_header(tmp_path, content, first):
    assert rows_of(tmp_path, "a.csv", content)[0] == first


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_a_long_table_with_one_accent_at_its_end(tmp_path, name):
    rows = [{"id": str(number), "text": "plain words " * 30} for number in range(9000)]
    rows.append({"id": "last", "text": "Grüße aus Köln, das Café öffnet früh"})
    as_json = json.dumps(rows, ensure_ascii=False)
    text = {"a.csv": as_csv(rows, ";"), "a.json": as_json, "a.jsonl": as_json[1:-1].replace("}, ", "}\n")}[name]
    assert rows_of(tmp_path, name, text.encode("cp1252")) == rows


def test_a_json_list_that_was_cut_off_is_refused(tmp_path):
    with pytest.raises(SemsearchError, match="before its list does"):
        rows_of(tmp_path, "a.json", '[{"text": "one"}, {"text": "two"},')


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("Frage\nJa, bitte\nNein, danke\n", [{"Frage": "Ja, bitte"}, {"Frage": "Nein, danke"}]),
        ("Our list\ntext\nowls\n", [{"text": "owls"}]),
        (
            "Sales report,,,2026-05-01\n\nArt,Jahr,Ort,Preis\na,b,c,d",
            [{"Art": "a", "Jahr": "b", "Ort": "c", "Preis": "d"}],
        ),
        ("Name,Report\nid,text,lang\n1,a,b", [{"id": "1", "text": "a", "lang": "b"}]),
        ("word,kind\nowl,name\n", [{"word": "owl", "kind": "name"}]),
        ("a, b\nx, y\n", [{"a": "x", "b": "y"}]),
    ],
)
def test_the_header_is_found(tmp_path, content, rows):
    assert rows_of(tmp_path, "a.csv", content) == rows


@pytest.mark.parametrize(
    "content",
    [
        "1,owls,\n2,mice,x\n3,bats,y\n",
        "Owls hunt.,Owls are hunters.\nMice hide.,Mice are shy.\nBats fly.,Bats have wings.\n",
        "Yes, I would like that.\nNo thanks\nMaybe later\n",
    ],
)
def test_no_row_of_a_table_without_a_header_is_lost(tmp_path, content):
    assert len(rows_of(tmp_path, "a.csv", content)) == 3


def test_a_first_row_that_the_user_names_is_a_header(tmp_path):
    tables = read_tables(write(tmp_path, {"a.csv": "What could we do better?\nMore tea\n"}) / "a.csv")
    assert [row.extract.text for row in table_rows(tables, Columns(["What could we do better?"]))] == ["More tea"]


def test_a_quoted_cell_of_two_lines_after_a_space_is_whole(tmp_path):
    rows = rows_of(tmp_path, "a.csv", '"Frog", 1.49, "Crunchy,\nnot soft"\n"Bird", 2.99, "On a stick"\n')
    assert [row["column3"] for row in rows] == ["Crunchy,\nnot soft", "On a stick"]
    rows = rows_of(tmp_path, "b.csv", 'text\nHe said, "one\ntwo"\nNext\n')
    assert [row["text"] for row in rows] == ['He said, "one\ntwo"', "Next"]
