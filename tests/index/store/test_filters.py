import json
import logging
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semsearch import Document, Index, SemsearchError
from tests.helpers import MODES, filler, ids, write

METADATA = {
    "docs/a.md": {"lang": "de", "year": 2019, "tags": ["x", "y"], "draft": True, "day": "2026-01-09"},
    "docs/sub/b.md": {"lang": "en", "year": "2020", "tags": ["y"], "by": {"team": "o'hare"}, "day": "2026-01-10"},
    "notes/c.txt": {"year": 300.5, "day": "", "serial": 9007199254740993},
}
A, B, C = METADATA


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("three"), dimension=3) as index:
        index.add([Document(id, "note", metadata) for id, metadata in METADATA.items()], vectors=np.eye(3))
        yield index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("lang=de", [A]),
        ("LANG = de", [A]),
        ("lang!=de", [B, C]),
        ("year>=2020", [B]),
        ("year<1000", [C]),
        ("year=2019.0", [A]),
        (["year>1000", "tags=x"], [A]),
        ("tags!=x", [B, C]),
        ("day<2026-01-10", [A]),
        ("draft=true", [A]),
        ("by.team=o'hare", [B]),
        ("serial=9007199254740992", []),
        ("lang=' OR 1=1 --", []),
        ({"year": 2020}, [B]),
        ({"draft": True}, [A]),
        ({"year": {"$gt": 300.5, "$lte": 2019}}, [A]),
        ({"year": {"$in": ["2019", 300.5, "x"]}}, [A, C]),
        ({"lang": {"$in": []}}, []),
        ({"lang": {"$nin": ["de", "fr"]}}, [B, C]),
        ({"day": {"$exists": True}}, [A, B]),
        ({"lang": {"$exists": False}}, [C]),
        ({"$or": [{"lang": "de"}, {"year": {"$lt": 1000}}]}, [A, C]),
        ({"$and": [{"tags": "y"}, {"$or": [{"tags": "x"}, {"colour": "red"}]}]}, [A]),
        ('{"$or": [{"lang": "en"}, "year<1000"]}', [B, C]),
        ({"day": {"$gte": date(2026, 1, 10)}}, [B]),
        ("colour=red", []),
        ("colour!=red", [A, B, C]),
        (["year>0"] * 1200, [A, B, C]),
    ],
)
def test_where(three, where, expected):
    assert ids(three.search("note", where=where)) == expected


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        *[("*.md", [A, B]), ("docs/**/*.md", [A, B]), ("docs/sub", [B]), ("notes/", [C]), ("doc", [])],
        *[(["notes", "*/a.md"], [A, C]), ("!docs/sub", [A, C]), (["*.md", "!*/sub/*"], [A]), ([], [A, B, C])],
    ],
)
def test_path(three, glob, expected):
    assert ids(three.search("note", path=glob)) == expected


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("price>100 and year=2020", "more than one sign"),
        ("lang=de or lang=en", "more than one sign"),
        ("year=2019 or 2020", "several values"),
        ("year=>2020", "more than one sign"),
        ("2000<year<2020", "more than one sign"),
        ("year>", "no value"),
        ("year>soon", "year holds numbers, and 'soon' is not one"),
        ("day<100", "day holds dates"),
        ("day<04/07/2026", "day-first or month-first"),
        ({"$or": []}, "one or more filters"),
        ({"year": {}}, "no operator"),
        ({"year": {"$in": [{}]}}, "not dict"),
        ("{year: 1}", "not valid JSON"),
        (5, "a dict or a list"),
        ("lang", "not a condition"),
        ({"year": {"$x": 1}}, "operator"),
    ],
)
def test_a_bad_filter_is_an_error(three, where, cause):
    with pytest.raises(SemsearchError, match=cause):
        three.search("note", where=where)


@pytest.mark.parametrize("in_tail", [False, True])
def test_a_rare_filter_fills_k(tmp_path, in_tail):
    rng, query = np.random.default_rng(0), np.ones(16)
    close = [Document(f"a{n}", "printer jam printer", {"team": "a"}) for n in range(5000)]
    weak = [Document(f"b{n}", f"a printer stands in room {n} of the annex", {"team": "b"}) for n in range(7)]
    with Index.create(tmp_path, dimension=16) as index:
        index.add(close, vectors=query + rng.normal(scale=0.1, size=(5000, 16)))
        index.add(weak, vectors=rng.normal(size=(7, 16)))
        if not in_tail:
            index.check()
        for mode in MODES:
            hits = index.search("printer jam", vector=query, k=5, mode=mode, where={"team": "b"})
            assert [hit.metadata for hit in hits] == [{"team": "b"}] * 5


def test_a_misspelt_field_and_an_endless_path_are_named(three, tmp_path):
    with pytest.raises(SemsearchError, match=r"No document has the field 'colour'. The fields are: by\.team, day"):
        three.check_fields({"$or": [{"lang": "de"}, {"colour": "red"}]})
    with pytest.raises(SemsearchError, match="60,000"):
        three.search("note", path="a" * 60_000)
    with Index.create(tmp_path, dimension=1) as empty:
        empty.check_fields("colour=red")
        assert empty.search("note", where="colour=red") == []


@pytest.fixture(scope="module")
def matching(tmp_path_factory):
    """Return those of a column's values that a filter lets through."""
    index = Index.create(tmp_path_factory.mktemp("columns"), dimension=1)

    def matching(values, where, name="x"):
        documents = [Document(f"{n:02}", "note", {name: value}) for n, value in enumerate(values)]
        index.add(documents, np.ones((len(values), 1)))
        try:
            return [values[int(id)] for id in ids(index.search("note", 100, where=where))]
        finally:
            index.remove([document.id for document in documents])

    return matching


# Each case is a filter, the values that it matches, and the other values of their column.
@pytest.mark.parametrize(
    ("where", "matched", "others"),
    [
        ({"x": "007"}, ["007"], ["7", 7, "07", "7.0"]),
        ({"x": "7"}, ["7", 7], ["007", "7.0", "$7", "+7", "7\0a"]),
        ({"x": "1e3"}, ["1e3"], ["1000", 1000, "1E3"]),
        ({"x": "a\0b"}, ["a\0b"], ["a", "a\0c"]),
        ("x=00871", ["00871"], ["871", 871]),
        ("x=871", ["871", 871], ["00871"]),
        ('x="10"', ["10", 10], ["10.00"]),
        ("x=1.10", ["1.10"], ["1.1", 1.1]),
        ("x=1.1", ["1.1"], ["1.10"]),
        ("x=1.10", [], ["1.1", "1.2"]),
        ("x=10", ["10", "10.00", 10.0, "$10"], ["10.50", "100", "010"]),
        ({"x": 10}, ["10", "10.00"], ["9.99"]),
        ("x=10.5", ["10.50"], ["9.99"]),
        ("x=10.50", [10.5], [9.99, 3.1]),
        (
            "x>500",
            [900, "1,200", "$900", "USD 1,200.50", "1 200", "1'200.50", "۹۰۰"],
            ["N/A", "20", "", "(900)", "A-900"],
        ),
        ("x<100", ["20", "-$5", "(900)", "007", "15%", "1e-05"], ["1,200", "$900", "N/A", None, "10²"]),
        ("x>1,000", ["12,34,567", "1,001"], ["999"]),
        ("x>500", ["1.200", "1.200,50 €"], ["3,5", "1,200"]),
        ("x>500", ["1.200 €"], ["90 €"]),
        ("x>=2026-03-01", ["04/07/2026"], ["25/12/2025", "04/02/2026"]),
        ("x>=2026-05-01", ["07/04/2026"], ["12/25/2025", "04/07/2026"]),
        ("x>=01/03/2026", ["04/07/2026"], ["25/12/2025", "04/02/2026"]),
        (
            "x<=2026-03-31",
            ["2026-03-31T23:59:59", "2026-03-31T23:30:00-05:00", "March 31, 2026 at 3:15 pm", "31.03.2026", "3/31/26"],
            ["2026-04-01", "1 Apr 2026", "2026-04-01T00:30:00+02:00", "unknown"],
        ),
        ("x>2026-03-31", ["2026-04-01", "2. Mai 2026"], ["2026-03-31 18:00"]),
        (
            {"x": "2026-03-31"},
            [
                "2026/3/31 5:00 PM",
                "31. März 2026",
                "31 de marzo de 2026",
                "2026年3月31日",
                "31-Mar-26",
                date(2026, 3, 31),
            ],
            ["2026-03-30T23:59:59", "2026-04-01"],
        ),
        ("x<2026-04-01T00:00Z", ["2026-04-01T00:30:00+02:00"], ["2026-03-31T23:30:00-05:00"]),
        ("x<=2026-03", ["2026-03-31", "March 2026"], ["2026-04-01"]),
        ("x>2025", ["2026-01-01"], ["2025-12-31"]),
        ("x=04/07/2026", ["04/07/2026"], ["07/04/2026"]),
        ("x=PEN-100", ["PEN-100"], ["CUP-100", "-100"]),
        ("x=100", ["100"], ["PEN100"]),
        ({"x": "2024-03"}, ["2024-03"], ["2024-03-07"]),
        ({"x": "2024.3.7"}, ["2024.3.7"], ["2024-03-07"]),
        ("x=2026", ["2026-03-07"], ["2025-12-31"]),
        ("x>1000", ["$1,200"], ["$3.49", "$3.499"]),
        ({"x": 9.9}, ["9.90"], ["12.5", "10.00"]),
        ("x=2026-03-31T08:00Z", ["31 Mar 2026 10:00 GMT+0200"], ["31 Mar 26 10:00 GMT"]),
        ("x>=m", ["n", "m"], ["a", ""]),
        ("x=Zürich", ["Zürich", "Zu\u0308rich"], ["zürich", "Zurich"]),
        ("x=https://a.org/?b=c&d=e", ["https://a.org/?b=c&d=e"], ["https://a.org/"]),
    ],
    ids=repr,
)
def test_values_compare_as_people_write_them(matching, where, matched, others):
    assert matching([*matched, *others], where) == matched


def test_a_version_is_no_price(matching):
    assert matching(["1.10", "1.11"], "version=1.1", "version") == []
    assert matching(["1.10", "v2.0.1", "1.9.0", "1.2"], "app_version>1.9", "app_version") == ["1.10", "v2.0.1"]
    assert matching(["0.50", "0.25"], "conversion=0.5", "conversion") == ["0.50"]


def test_what_cannot_be_compared_is_told(matching, caplog):
    caplog.set_level(logging.INFO, "semsearch")
    matching(["5", "N/A", "tbd", ""], "x>1")
    matching(["Zürich", "zürich"], "x=Zürich")
    assert "2 values are not a number, such as 'N/A'" in caplog.text
    assert "x=Zürich does not match 'zürich'" in caplog.text
    with pytest.raises(SemsearchError, match="such as 04/07/2026, could be day-first or month-first"):
        matching(["04/07/2026", "2026-01-30"], "x>2026-01-01")


@given(st.text(), st.text(), st.text())
def test_any_name_and_value_can_be_quoted(matching, name, value, other):
    values = [f"<{value}>", f"<{value}>{other}."]
    assert matching(values, f"{json.dumps(name)}={json.dumps(values[0])}", name) == values[:1]


def test_each_table_settles_its_own_dates(index, tmp_path):
    tables = {"uk.csv": "text,day\na,25/12/2025\nb,04/07/2026", "us.csv": "text,day\na,12/25/2025\nb,04/07/2026"}
    index.sync(write(tmp_path / "docs", tables))
    assert ids(index.search("a", where="day>2026-06-01")) == ["docs/uk.csv#2"]
    write(tmp_path / "docs", {"uk.csv": 'text,Price\na,"3,5"', "us.csv": 'text,price\na,"1,200"'})
    index.sync()
    assert ids(index.search("a", where="price<100")) == ["docs/uk.csv#1"]


def test_filters_follow_long_documents_through_edits_and_a_change_of_model(index, tiny_model):
    index.add([Document(f"{n}", "\n\n".join(filler(40 * n + 1, n)), {"n": n}) for n in range(6)])
    index.add([Document("2", "\n\n".join(filler(70)), {"n": 9})])
    index.remove("4")
    for _ in range(2):
        every = index.search("memo", 10_000, per_document=0, mode="dense")
        for where, expected in (("n>2", "235"), ("n!=3", "0125"), ("n=2", "")):
            assert index.search("memo", 10_000, per_document=0, mode="dense", where=where) == [
                hit for hit in every if hit.id in expected
            ]
            assert sorted(ids(index.search("memo", where=where))) == list(expected)
        index.sync(model=tiny_model)


def test_spaces_around_a_value_count():
    with Index.create(":memory:", dimension=3) as index:
        tenants = ["a", " a", "a "]
        index.add([Document(f"<{own}>", "note", {"tenant": own, "n": " 7 "}) for own in tenants], vectors=np.eye(3))
        assert [ids(index.search("note", where={"tenant": own})) for own in tenants] == [["<a>"], ["< a>"], ["<a >"]]
        assert len(index.search("note", where={"n": 7})) == 3


def test_spaces_around_a_tables_cell_are_no_part_of_it(tmp_path, tiny_model):
    (tmp_path / "a.csv").write_text("id,text,team\n1,Paid holiday is long, hr \n2,The printer is broken,it\n")
    with Index.create(":memory:", tiny_model) as index:
        index.sync(tmp_path / "a.csv", text=["text"])
        assert [hit.metadata for hit in index.search("holiday", where={"team": "hr"})] == [{"team": "hr"}]
