from unittest.mock import Mock

import docx
import numpy as np
import pytest

from semsearch import Document, Encoder, Index, SemsearchError
from semsearch.index.search.reranking import _blended
from tests.helpers import MINILM, MODES, NOTES, filler, ids, pdf_bytes, write

LITERALS = {
    "O'Neil": "Ask O'Neil about the keys.",
    "C++": "The engine is written in C++ for speed.",
    "v3.2.1": "Fixed in v3.2.1 of the driver.",
    "a:b": "The ratio a:b stays constant.",
    "NOT": "Declare the column NOT NULL.",
    '"': 'A lone " ends the string.',
    "=>": "Write x => y for a function.",
    "备份": "每天晚上我们都会备份整个数据库。",
    "東京": "明日は東京で会議があります。",
    "ภาษา": "ฉันเรียนภาษาไทยทุกวัน",
    "كتابي": "دیروز کتابی خریدم",
    "certificate": "Renew the certiﬁcate yearly.",
    "Mutex<T>": "Wrap the counter in `Mutex<T>` first.",
}
DECOYS = [
    "Neil plays in C.",
    "Version v3.2.10 and v3.1.2 are out.",
    "Plan b is a fallback.",
    "今天准备了一份礼物。",
    "x = 1",
]


@pytest.fixture(scope="module")
def literals(tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("literals")) as index:
        index.add([Document(text, text) for text in (*LITERALS.values(), *DECOYS)])
        yield index


@pytest.mark.parametrize("query", LITERALS)
def test_a_query_is_text_and_its_literal_is_found(literals, query):
    assert literals.search(query, mode="keyword")[0].text == LITERALS[query]
    assert LITERALS[query] in ids(literals.search(query, k=3))


@pytest.mark.parametrize("query", ["ZX-4471", "which pump seal is ZX-4471?"])
def test_a_part_number_that_occurs_once_comes_first(index, query):
    parts = [Document(f"p{n}", f"Pump seal ZX-{n}.") for n in range(4400, 4600) if n != 4471]
    index.add([*parts, Document("it", " ".join([*filler(10), "Order ZX-4471.", *filler(10, seed=1)]))])
    assert index.search(query)[0].id == "it"


@pytest.mark.parametrize(
    ("padding", "answer", "question"),
    [
        (" ".join(filler(380)), NOTES["owl"], "Which bird catches rodents in the dark?"),
        ("委员会审议了会议记录，并且推迟了表决。" * 250, "猫头鹰在夜间依靠听觉捕捉老鼠。", "哪种鸟晚上抓老鼠？"),
    ],
    ids=["english", "chinese"],
)
def test_the_end_of_a_long_paragraph_is_found(tmp_path, padding, answer, question):
    with Index.create(tmp_path) as index:
        others = [Document(id, text) for id, text in NOTES.items() if id != "owl"]
        index.add([Document("long", f"{padding} {answer}"), Document("dull", padding), *others])
        hits = [hit for hit in index.search(question, k=3) if hit.id == "long"]
        assert hits[0].text.endswith(answer)
        assert index.get("long").text[hits[0].start : hits[0].end] == hits[0].text
        assert index.search(answer, mode="dense", path="long")[0].text.endswith(answer)


@pytest.mark.parametrize("question", ["Wie viele Tage bezahlten Urlaub habe ich pro Jahr?", "每年有多少天带薪假期？"])
def test_an_english_answer_is_not_pushed_out_by_the_questions_language(handbook, question):
    assert "people/leave.md" not in "".join(ids(handbook.search(question, mode="keyword")))
    hit = handbook.search(question)[0]
    assert (hit.id, hit.heading, hit.line) == ("handbook/people/leave.md", "Paid holiday", 8)


def test_one_text_in_three_formats_does_not_fill_the_top(index, tmp_path):
    lines = [NOTES["owl"], "They swallow their prey whole.", "Soft feathers make their flight silent."]
    files = {"owls.md": "# Owls\n\n" + "\n\n".join(lines), "print.pdf": pdf_bytes([["Owls", *lines]])}
    docs = write(tmp_path / "docs", files | {"bats.txt": "Bats hunt moths.", "cats.txt": "Cats catch mice."})
    word = docx.Document()
    for line in ("Owls", *lines):
        word.add_paragraph(line)
    word.save(docs / "owls.docx")
    index.sync(docs)
    for mode in MODES:
        hits = index.search("how do owls hunt mice", mode=mode)
        assert set(ids(hits[1:3])) == {"docs/bats.txt", "docs/cats.txt"}
        assert len(hits) == 5
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("mode", MODES)
def test_asking_for_more_than_there_is(index, mode):
    assert index.search("note", k=50, mode=mode) == []
    index.add([Document(str(n), f"note {n}") for n in range(3)])
    assert len(index.search("note", k=50, mode=mode)) == 3


@pytest.mark.parametrize("mode", MODES)
def test_ties_break_by_id(index, mode):
    index.add([Document(f"{n:03}", "the same words") for n in reversed(range(300))])
    index.add([Document("+late", "the same words")])
    assert ids(index.search("same words", k=3, mode=mode)) == ["+late", "000", "001"]


def test_hits_per_document_are_capped_unless_it_is_the_only_one(index):
    index.add([Document("book", "\n\n".join(" ".join(filler(20, seed)) for seed in range(6)))])
    assert len(index.search("the board", k=4)) == 4
    index.add([Document("tea", NOTES["tea"])])
    assert ids(index.search("the board")) == ["book", "tea"]
    assert ids(index.search("the board", per_document=2)) == ["book", "book", "tea"]
    assert ids(index.search("the board", k=4, per_document=0)) == ["book"] * 4


def test_similarity_is_the_cosine_and_can_be_a_floor(index):
    index.add([Document(id, text) for id, text in NOTES.items()])
    encoder, query = Encoder(MINILM, precision="fp32"), "birds of prey"
    cosines = dict(zip(NOTES, encoder.encode(list(NOTES.values())) @ encoder.encode([query])[0], strict=True))
    assert {hit.id: hit.similarity for hit in index.search(query)} == pytest.approx(cosines, abs=0.03)
    assert ids(index.search(query, min_similarity=0.25)) == ["owl"]
    assert index.search("owls", mode="keyword")[0].similarity is None


def test_a_batch_gives_what_single_queries_give(handbook):
    queries = ["lost laptop", "hotel costs", "vegetarian lunch"]
    assert handbook.search_many(queries) == [handbook.search(query) for query in queries]


def test_reranking_reorders_by_the_cross_encoder(index):
    index.add(
        [Document("asks", "How many people live in Berlin?"), Document("says", "Berlin has 3.7 million residents.")]
    )
    query = "How many people live in Berlin?"
    assert ids(index.search(query)) == ["asks", "says"]
    assert ids(index.search(query, k=1, rerank="cross-encoder/ms-marco-MiniLM-L6-v2")) == ["says"]


def test_reranking_gives_the_same_first_hits_for_any_k(handbook):
    few, many = (
        handbook.search("hotel", k, per_document=0, rerank="cross-encoder/ms-marco-MiniLM-L6-v2") for k in (3, 50)
    )
    assert few == many[:3]


def test_a_cross_encoders_slight_preference_does_not_overturn_a_clear_lead():
    ranking = [(1 - 0.5 * bool(n) - n / 100, None, Mock(id=str(n), number=n)) for n in range(40)]
    logits = np.zeros(30)
    logits[[1, 20]] = 2, 9  # The second gains less than it lags, and the twentieth more than it lags the second.
    assert [each[2].number for each in _blended(ranking, logits)] == [0, 20, *range(1, 20), *range(21, 40)]


def test_dense_search_agrees_with_numpy_across_the_file_and_the_tail(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(700, 32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    with Index.create(tmp_path, dimension=32) as index:
        for rows in (range(500), range(500, 700)):
            index.add([Document(str(n), "") for n in rows], vectors=vectors[rows])
        index.remove([str(n) for n in range(0, 700, 3)])
        for query in vectors[:20]:
            expected = [str(n) for n in np.argsort(-vectors @ query) if n % 3][:5]
            assert ids(index.search(vector=query, k=5)) == expected


@pytest.mark.parametrize("query", ["", "  \n", None])
def test_an_empty_query_is_an_error(index, query):
    with pytest.raises(SemsearchError, match="query"):
        index.search(query)


def test_a_passage_that_resembles_the_keyword_matches_beats_one_that_is_only_as_close_to_the_query(tmp_path):
    rng = np.random.default_rng(0)
    query, subject, other = np.eye(32)[:3]
    vectors = {f"match-{n}": 0.7 * query + subject + rng.normal(size=32) / 50 for n in range(3)}
    vectors |= {"same subject": 0.6 * query + subject}
    vectors |= {f"other subject {n}": 0.63 * query + other + np.eye(32)[3 + n] / 50 for n in range(4)}
    vectors |= {f"far-{n}": np.r_[0.1, 0, 0, rng.normal(size=29)] for n in range(120)}
    with Index.create(tmp_path, dimension=32) as index:
        index.add([Document(id, "glacier" if "match" in id else "filler") for id in vectors], list(vectors.values()))
        assert ids(index.search(vector=query, k=8))[-1] == "same subject"
        found = ids(index.search("glacier", 4, vector=query))
    assert (sorted(found[:3]), found[3]) == (["match-0", "match-1", "match-2"], "same subject")


def test_a_long_tie_among_keywords_does_not_push_out_the_closest(tmp_path):
    angles = np.linspace(1.5, 0.5, 300)
    with Index.create(tmp_path, dimension=2) as index:
        index.add([Document(f"{n:03}", "same words") for n in range(300)], np.c_[np.cos(angles), np.sin(angles)])
        assert ids(index.search("words", 1, vector=[1, 0])) == ["299"]
