import datetime
import gc
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from semsearch import Document, Index, SemsearchError
from tests.helpers import MINILM, MODES, NOTES, ids, write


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
        (Document(7, "text"), "must be a string"),
        (Document("b", " "), "no text"),
        (Document("b", "text", {"x": object()}), "metadata of 'b'"),
        ("text", "Document objects"),
    ],
)
def test_one_bad_document_stops_the_whole_add(index, bad, cause):
    with pytest.raises(SemsearchError, match=cause):
        index.add([Document("ok", "fine"), bad])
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
