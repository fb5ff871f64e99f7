from hypothesis import given
from hypothesis import strategies as st

from semsearch import Encoder
from semsearch.document import Extract
from semsearch.sources.documents.plain import read_markdown
from semsearch.text.chunking import chunk
from tests.helpers import filler, write


def count_words(texts):
    return [len(text.split()) for text in texts]


def texts(extract, room=100):
    return [extract.text[p.start : p.end] for p in chunk(extract, count_words, room)]


PIECES = st.sampled_from(["word ", "end. ", "\n", "\n\n", "\n# Head\n", "\n## Sub head\n", "句。", "x" * 300, "\t"])


@given(st.lists(PIECES, max_size=150), st.integers(8, 60))
def test_passages_hold_all_the_text_once_and_fit_the_model(tmp_path_factory, pieces, room):
    extract = read_markdown(write(tmp_path_factory.getbasetemp(), {"a.md": "".join(pieces)}) / "a.md")
    passages = chunk(extract, count_words, room)
    assert "".join("".join(extract.text[p.start : p.end].split()) for p in passages) == "".join(extract.text.split())
    assert all(tokens <= room for tokens in count_words([p.with_context(extract.text) for p in passages]))
    assert [p.line for p in passages] == [extract.text.count("\n", 0, p.start) + 1 for p in passages]


def test_passages_fit_by_the_real_tokenizer():
    encoder = Encoder()
    text = " ".join(filler(200)) + "委员会审议了会议记录并且推迟了表决" * 200 + "\n" + "a1-" * 3000
    passages = chunk(Extract(text), encoder.count_tokens, encoder.room("document"))
    assert max(encoder.count_tokens([p.with_context(text) for p in passages])) <= encoder.room("document")


def test_sections_keep_their_headings(tmp_path):
    body = "\n\n".join(" ".join(filler(8, seed)) for seed in range(2))
    extract = read_markdown(write(tmp_path, {"a.md": f"# Guide\n\n## Setup\n\n{body}\n\n## Use\n\nRun it."}) / "a.md")
    assert [(p.heading, p.line, p.context) for p in chunk(extract, count_words, 100)] == [
        ("Setup", 1, ""),
        ("Setup", 7, "Guide > Setup\n\n"),
        ("Use", 9, "Guide\n\n"),
    ]


def test_an_insertion_at_the_top_leaves_later_passages_alone():
    sentences = filler(600)
    before = texts(Extract(" ".join(sentences)))
    after = texts(Extract(" ".join(["Something new was said here at some length.", *sentences])))
    assert len(before) > 40
    assert len(set(after) - set(before)) <= 3
