import datetime
import gc
import sqlite3
import tracemalloc
from contextlib import closing

import datasets
import numpy as np
import pandas
import polars
import pyarrow
import pytest

from semsearch import Document, Index, SemsearchError
from tests.helpers import MINILM, MODES, NOTES, filler, ids, run_json, write


def test_each_note_finds_itself_after_a_delete_an_add_and_reopening(index):
    notes = NOTES | {"moon": "The moon causes the tides."}
    index.add([Document(id, text) for id, text in NOTES.items()])
    index.remove(["bike"])
    index.add([Document("moon", notes["moon"])])
    with Index.open(index.path) as reopened:
        assert len(reopened) == 5
        for id, text in notes.items():
            for mode in MODES:
                found = ids(reopened.search(text, mode=mode))
                assert id not in found if id == "bike" else found[0] == id


def test_add_replaces_and_get_returns_what_was_stored(index):
    index.add([Document("a", "old words", {"v": 1})])
    index.add([Document("a", "naïve\0 nëw 🦉\r\nwords", {"on": datetime.date(2026, 1, 2), "n": np.int64(3)})])
    assert index.get("a") == Document("a", "naïve\0 nëw 🦉\r\nwords", {"on": "2026-01-02", "n": 3})
    assert index.search("words")[0].text == index.get("a").text
    assert (len(index), index.get("b"), index.search("old", mode="keyword")) == (1, None, [])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (Document("ok", "twice"), "both have the id 'ok'"),
        (Document(7.5, "text"), "must be a string or an integer"),
        (Document("", "text"), "not empty"),
        (Document("b", " "), "no text"),
        (Document("b", "text", {"x": object()}), "metadata of 'b'"),
        (b"text", "Documents, strings and dicts"),
        ({"id": "b", "question": "Why?", "answer": "So."}, "Name one of question, answer with text="),
        ({"id": "b", "text": None}, "no text"),
    ],
)
def test_one_bad_document_stops_the_whole_add(index, bad, cause):
    with pytest.raises(SemsearchError, match=cause):
        index.add(iter([Document("ok", "fine"), *filler(200), bad]))
    assert len(index) == 0


def test_outside_vectors(tmp_path, index):
    with Index.create(tmp_path / "own", dimension=2) as own:
        own.add([Document("east", "sunrise"), Document("north", "pole")], vectors=[[9, 0], [0, 0.1]])
        assert [(hit.id, hit.similarity) for hit in own.search(vector=[0, 5])] == [("north", 1), ("east", 0)]
        assert ids(own.search("sunrise")) == ["east"]
        assert ids(own.search("sunrise", vector=[0, 5])) == ["east", "north"]
        for vectors in (None, [[1, 2, 3]], [[np.nan, 1]], [[0, 0]]):
            with pytest.raises(SemsearchError, match=r"(?i)vector"):
                own.add([Document("bad", "text")], vectors=vectors)
    with pytest.raises(SemsearchError, match="makes its own vectors"):
        index.add([Document("a", "text")], vectors=np.ones((1, 384)))


def test_open_never_creates_and_create_never_overwrites(tmp_path, index):
    with pytest.raises(SemsearchError, match="no index"):
        Index.open(tmp_path / "none")
    assert not (tmp_path / "none").exists()
    index.add([Document("a", "kept")])
    with pytest.raises(SemsearchError, match="already an index"):
        Index.create(index.path)
    with pytest.raises(SemsearchError, match="was made with"):
        Index.create(index.path, dimension=3, exist_ok=True)
    with Index.create(index.path, MINILM, exist_ok=True) as again:
        assert len(again) == 1
    with pytest.raises(SemsearchError, match="not an index"):
        Index.create(write(tmp_path / "docs", {"a.md": "mine"}))


def test_a_newer_format_is_refused(index):
    with closing(sqlite3.connect(index.path / "semsearch.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SemsearchError, match="format 99"):
        Index.open(index.path)


def test_outside_vectors_of_any_length_keep_their_direction(tmp_path):
    with Index.create(tmp_path, dimension=2) as index:
        index.add([Document("huge", "a"), Document("tiny", "b")], [[1e25, 0], [0, 1e-30]])
        assert [(hit.id, hit.similarity) for hit in index.search(vector=[0, 1])] == [("tiny", 1), ("huge", 0)]


def test_searching_on_and_on_holds_no_more_memory(tmp_path):
    with Index.create(tmp_path, dimension=2) as index:
        index.add([Document(str(n), "text") for n in range(10)], [[1, n] for n in range(10)])
        counts = []
        for _ in range(2):
            for _ in range(1000):
                index.search(vector=[1, 0])
            gc.collect()
            counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 1000


ROWS = [{"id": 1, "text": NOTES["owl"], "year": 2020}, {"id": 2**60 + 1, "text": NOTES["tea"], "year": None}]
SHAPES = {
    "dicts": lambda: iter(ROWS),
    "nested": lambda: [
        {"_id": row["id"], "page_content": row["text"], "metadata": {"year": row["year"]}} for row in ROWS
    ],
    "documents": lambda: [Document(np.int64(row["id"]), row["text"], {"year": row["year"]}) for row in ROWS],
    "columns": lambda: {name: [row[name] for row in ROWS] for name in ROWS[0]},
    "pandas": lambda: pandas.DataFrame(ROWS),
    "pandas with an index": lambda: pandas.DataFrame(ROWS).convert_dtypes().set_index("id"),
    "polars": lambda: polars.DataFrame(ROWS),
    "arrow": lambda: pyarrow.Table.from_pylist(ROWS),
    "arrow batch": lambda: pyarrow.RecordBatch.from_pylist(ROWS),
    "arrow stream": lambda: pyarrow.Table.from_pylist(ROWS).to_reader(1),
    "data set": lambda: datasets.Dataset.from_list(ROWS),
    "streamed data set": lambda: datasets.Dataset.from_list(ROWS).to_iterable_dataset(),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_add_takes_rows_as_programs_have_them(index, shape):
    assert index.add(SHAPES[shape]()) == ["1", str(2**60 + 1)]
    assert list(index.documents()) == [Document(str(row["id"]), row["text"], {"year": row["year"]}) for row in ROWS]
    assert (1 in index, "1" in index, 2 in index, index.get(1).id) == (True, True, False, "1")
    assert (ids(index.similar(1)), index.remove(1), len(index)) == ([str(2**60 + 1)], 1, 1)


def test_a_row_without_an_id_is_known_by_its_content(index):
    first = index.add(["Owls hunt.", {"text": "Owls hunt.", "tenant": "b"}, "Owls hunt."])
    assert (first[0] == first[2] != first[1], len(index)) == (True, 2)
    assert (index.add("Owls hunt."), index.add(pandas.Series(["Owls hunt."])), len(index)) == (first[:1], first[:1], 2)


def test_columns_can_be_named_and_a_title_is_searched(index):
    index.add([{"sku": "a", "q": "Why?", "a": "Because.", "title": "Walruses"}], text=["q", "a"], id="sku")
    assert index.get("a") == Document("a", "Why?\n\nBecause.", {"title": "Walruses"})
    assert ids(index.search("walrus", mode="keyword")) == ["a"]
    with pytest.raises(SemsearchError, match="no column 'body'"):
        index.add([{"text": "Hello"}], text="body")


def test_rows_bring_their_own_vectors_and_a_generator_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("semsearch.index.write.writer._MOST_PENDING", 20)
    rows = ({"id": n, "text": f"{n} " + " " * 200_000, "embedding": [1, n]} for n in range(500))
    with Index.create(tmp_path, dimension=2) as index:
        tracemalloc.start()
        index.add(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (len(index), ids(index.search(vector=[1, 0], k=1)), index.get(3).metadata) == (500, ["0"], {})
        assert len(set(index.add(["same"] * 3, [[1, 0], [1, 0], [0, 1]]))) == 2
    assert peak < 50e6


def test_update_replaces_the_metadata_and_embeds_nothing(index, monkeypatch):
    index.add(
        [Document("long", "\n\n".join(filler(200)), {"tenant": "a", "old": 1}), Document("b", "x", {"tenant": "a"})]
    )
    with Index.open(index.path) as other:
        monkeypatch.setattr("semsearch.index.models.ModelLoader.load", pytest.fail)
        assert len(index.search("clerk", where={"tenant": "a"})) == 2
        other.update("long", metadata={"tenant": "b"})
        assert ids(index.search("clerk", where={"tenant": "a"})) == ["b"]
        assert list(index.passages({"tenant": "b"})) == list(index.passages({"$id": "long"})) != []
        assert (index.get("long").metadata, index.fields()) == ({"tenant": "b"}, {"tenant": ["a", "b"]})
        with pytest.raises(SemsearchError, match="No document has the id 'c'"):
            other.update("c", {})


def test_remove_by_filter_takes_just_what_matches(index, tmp_path):
    index.add({"id": n, "text": text, "tenant": "abc"[n % 3]} for n, text in enumerate(filler(9)))
    for empty in ({}, [], {"$and": [{}]}, {"$or": [{}, {"tenant": "a"}]}):
        with pytest.raises(SemsearchError, match="filter is empty"):
            index.remove(where=empty)
    with pytest.raises(SemsearchError, match="No document has the field 'tennant'"):
        index.remove(where={"tennant": {"$ne": "a"}})
    assert [index.remove(where=own) for own in ({"tenant": "a"}, {"tenant": "a"}, {"x": 1}, {"$id": []})] == [
        3,
        0,
        0,
        0,
    ]
    assert run_json("remove", "--where", "tenant=b", "--index", index.path) == [{"removed": 3}]
    index.sync(write(tmp_path / "docs", {"a.md": "---\ntenant: c\n---\nMine."}))
    for change in (lambda: index.remove(where={"tenant": "c"}), lambda: index.update("docs/a.md", {})):
        with pytest.raises(SemsearchError, match="belongs to the source 'docs'"):
            change()
    assert ids(index.documents()) == ["2", "5", "8", "docs/a.md"]


def test_listing_gives_each_document_once_while_they_are_replaced(index, monkeypatch):
    monkeypatch.setattr("semsearch.index.search.reader._PAGE", 3)
    index.add(Document(f"d{n}", "\n\n".join(filler(1 + 40 * (n % 3), n)), {"odd": n % 2}) for n in range(7))
    assert ids(index.documents({"odd": 1})) == ids(index.browse(where={"odd": {"$ne": 0}})) == ["d1", "d3", "d5"]
    assert [index.add(own)[0] for own in index.documents()] == [f"d{n}" for n in range(7)]


def test_a_temporary_index_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index.create(":memory:", dimension=2) as one, Index.create(":memory:", dimension=2) as other:
        one.add("sunrise", [[1, 0]])
        assert (len(one.search("sunrise")), len(other)) == (1, 0)
    assert (one.path.exists(), list(tmp_path.iterdir())) == (False, [])


def test_passages_that_wait_to_be_filed_score_as_filed_ones_do(tmp_path):
    texts = [" ".join(filler(1 + n * n % 17, n)) for n in range(60)]
    with Index.create(tmp_path, dimension=2) as index:
        first = index.add(["ZX-4471 gone, says the clerk.", *texts], np.ones((61, 2)))[0]
        files = {*tmp_path.glob("keywords-*/*")}
        for n, text in enumerate([*texts[:17], "Part ZX-4471 is lost.", "Gone soon, says the clerk."]):
            index.add(Document(f"new{n}", text, {"is": "new"}), [[1, n]])
        index.remove(["new18", first])
        assert {*tmp_path.glob("keywords-*/*")} == files
        with Index.open(tmp_path) as other:
            scores = {}
            for hit in other.search("clerk signed the ledger", 100, mode="keyword"):
                assert scores.setdefault(hit.text, hit.score) == pytest.approx(hit.score, abs=1e-4)
            assert scores.keys() == {text for text in texts if any(w in text for w in ("clerk", "signed", "ledger"))}
            assert {hit.id[:3] for hit in other.search("clerk", mode="keyword", where={"is": "new"})} == {"new"}
            assert other.search("where is ZX-4471", vector=[1, 0])[0].id == "new17"
        index.add(filler(40, "x"), np.ones((40, 2)))
        assert {*tmp_path.glob("keywords-*/*")} != files
        assert (ids(index.search("lost", mode="keyword")), index.search("gone", mode="keyword")) == (["new17"], [])


def test_awkward_rows_are_stored_as_they_are_meant(index):
    frame = pandas.DataFrame({"id": ["a"], "text": ["Owls hunt."], "tenant": ["acme"]})
    when = np.datetime64("2020-01-01", "ns")
    index.add(frame.iloc[0])
    index.add(
        [{"sku": "b", "says": ["x", "y"], "more": np.nan, "embedding": [1, 2], "on": when, "in": {2, 1}}],
        text=["sku", "says", "more"],
        id="sku",
    )
    assert list(index.documents()) == [
        Document("a", "Owls hunt.", {"tenant": "acme"}),
        Document("b", "b\n\nx\ny", {"on": "2020-01-01T00:00:00", "in": [1, 2]}),
    ]
    with pytest.raises(SemsearchError, match="Name one of review, tenant"):
        index.add({"review": None, "tenant": "acme"})
    with pytest.raises(SemsearchError, match="filter is empty"):
        index.remove(where={"tenant": {"$nin": []}})
    assert (index.remove(where={"tenant": {"$exists": False}}), ids(index.documents())) == (1, ["a"])
