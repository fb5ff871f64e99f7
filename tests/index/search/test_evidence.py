"""Weak hits, and queries of one word."""

import pytest

from semsearch import Document, Encoder, Index
from tests.helpers import HANDBOOK, MODES, ids, run

UNANSWERED = ["xqzt vrplk", "asdfgh", "Who won the Super Bowl in 2015?", "Wie tief ist der Baikalsee?"]
ROWS = "Pear Lamp Chair Hammer Candle Spoon Tuesday Yellow Garden Ticket Summer Coffee".split()


@pytest.fixture(scope="module")
def with_rows(tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("rows")) as index:
        index.sync(HANDBOOK)
        index.add(Document(word, word) for word in ROWS)
        yield index


@pytest.mark.parametrize("mode", MODES)
def test_all_hits_are_weak_only_where_there_is_no_answer(with_rows, mode):
    assert [all(hit.weak for hit in hits) for hits in with_rows.search_many(UNANSWERED, mode=mode)] == [True] * 4
    answered = ["paid holiday", "Who pays for the hotel?", "Pear", *["我有多少天带薪假期？"] * (mode != "keyword")]
    firm = [next(hit.id for hit in hits if not hit.weak) for hits in with_rows.search_many(answered, mode=mode)]
    assert [id.rpartition("/")[2] for id in firm] == ["leave.md", "reisekosten.md", "Pear", "leave.md"][: len(answered)]


def test_the_command_says_when_nothing_is_about_the_query(with_rows):
    notices = [run("query", query, "--index", with_rows.path).stderr for query in (UNANSWERED[2], "paid holiday")]
    assert ["Nothing seems to be about this" in notice for notice in notices] == [True, False]


@pytest.mark.parametrize(
    ("word", "id"), [("vacation", "leave.md"), ("vacaciones", "leave.md"), ("pear", "Pear"), ("Stuhl", "Chair")]
)
def test_one_word_finds_what_it_means_and_not_whatever_is_short(with_rows, word, id):
    [hit] = with_rows.search(word, k=1)
    assert hit.id.endswith(id)
    same = next(each for each in with_rows.search(word, 100, mode="dense", per_document=0) if each.text == hit.text)
    assert hit.similarity == pytest.approx(same.similarity, abs=1e-4)


def test_the_keyword_weight_decides_between_words_and_meaning(index):
    index.add([Document("words", "The feline flu vaccine is sold out."), Document("meaning", "Cats purr when happy.")])
    assert [ids(index.search("why feline purrs", 1, keyword_weight=0))] == [["meaning"]]
    assert ids(index.search("a happy kitten flu sold", 1, keyword_weight=50)) == ["words"]


def test_passages_come_with_their_vectors_across_pages(index, monkeypatch):
    monkeypatch.setattr("semsearch.index.search.reader._PAGE", 2)
    index.add(Document(word, word, {"is_long": len(word) > 5}) for word in ROWS)
    assert [each.id for each in index.passages({"is_long": True})] == [word for word in ROWS if len(word) > 5]
    expected = Encoder(index.model).encode(ROWS, "document")
    assert all(each.vector @ own > 0.98 for each, own in zip(index.passages(), expected, strict=True))
