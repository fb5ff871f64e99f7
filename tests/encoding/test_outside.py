"""Embedding at an endpoint, and with an object of the user's own."""

import itertools
import re
import shutil
import zlib
from collections import Counter
from functools import partial

import numpy as np
import pytest

from semsearch import Encoder, Index, SemsearchError, adapt, evaluate, paraphrases, similarity
from tests.encoding.llama_server import llama_server, write_gguf
from tests.endpoint import KEY, endpoint
from tests.helpers import HANDBOOK, MINILM, MODES, NOTES, filler, ids, run, run_json


def bag(text, size=256, seed=0):
    vector = np.zeros(size)
    np.add.at(vector, [zlib.crc32(word.encode(), seed) % size for word in re.findall(r"\w+", text.lower())], 1)
    return vector


class Bags:
    def __init__(self, name="bags"):
        self.name, self.calls = name, []

    def encode(self, texts, role):
        self.calls.append((role, texts))
        return [bag(text) for text in texts]


def reply(asked, **options):
    """In reverse, since only `index` gives the order."""
    return {"data": [{"index": n, "embedding": bag(t, **options).tolist()} for n, t in enumerate(asked["input"])][::-1]}


def test_an_object_serves_for_sync_search_and_mining(tmp_path):
    with Index.create(tmp_path, encoder=(own := Bags())) as index:
        index.sync(HANDBOOK)
        index.add([{"id": "long", "text": " ".join(filler(300))}, NOTES["owl"], NOTES["owl"] + " Yes."])
        assert len(list(index.passages({"$id": "long"}))) > 5
        assert max(len(text.encode()) for _, texts in own.calls for text in texts) < 1800
        assert [pair.left for pair in paraphrases(index, threshold=0.9)] == [NOTES["owl"]]
    with Index.open(tmp_path, encoder=(own := Bags())) as index:
        assert [index.search("days of paid holiday", mode=mode)[0].id for mode in MODES] == [
            "handbook/people/leave.md"
        ] * 3
        assert (index.sync().embedded, own.calls) == (0, [("query", ["days of paid holiday"])] * 2)
    with pytest.raises(SemsearchError, match="was made with bags, not other"):
        Index.open(tmp_path, encoder=Bags("other"))
    with Index.open(tmp_path) as index:
        assert index.search("holiday", mode="keyword") and index.similar("long")
        with pytest.raises(SemsearchError, match=r"'bags'.*encoder=\.\.\."):
            index.search("holiday")
        with pytest.raises(SemsearchError, match="needs a model's weights"):
            adapt(index)
    assert similarity("a b", "a c", model=Bags()) == [0.5]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([[1, 2]], "shape"),
        ([bag("a")[:9]] * 2, "9 dimensions"),
        ([bag("a") * np.nan] * 2, "not finite"),
        ("no", "numbers"),
    ],
)
def test_an_objects_bad_answer_is_named_and_stores_nothing(tmp_path, answer, cause):
    with Index.create(tmp_path, encoder=(own := Bags())) as index:
        own.encode = lambda *_: answer
        with pytest.raises(SemsearchError, match=cause):
            index.add(["one", "two"])
        assert len(index) == 0


def test_an_endpoints_limits_and_order_are_respected_and_its_key_and_address_are_not_kept(tmp_path, monkeypatch):
    count = itertools.count()

    def strict(asked):
        if next(count) % 7 == 3:
            return 429, {"error": {"message": "Slow down"}}
        if len(asked["input"]) > 10 or not all(0 < len(text) <= 500 for text in asked["input"]):
            return 400, {"error": {"message": "Too much"}}
        return reply(asked)

    texts = [*filler(150), " ".join(filler(20, "long"))]
    with endpoint(monkeypatch, strict) as requests:
        with Index.create(tmp_path, "openai:org/bags") as index:
            index.add(texts)
            cosines = [own.vector @ bag(own.text) / np.linalg.norm(bag(own.text)) for own in index.passages()]
        assert (len(cosines), min(cosines[:-1]) > 0.999, cosines[-1] > 0.98) == (151, True, True)
        assert run_json("query", texts[7], "--index", tmp_path)[0]["text"] == texts[7]
        assert (requests[-1]["model"], requests[-1]["input"]) == ("org/bags", [texts[7]])
        assert evaluate([{"anchor": text, "positive": text + "!"} for text in texts[:9]], model="openai:org/bags")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY.encode() not in stored and b"127.0.0.1" not in stored


def test_a_failed_run_is_not_paid_for_twice(tmp_path, monkeypatch):
    texts, paid, broken = filler(3000), Counter(), [True]

    def answer(asked):
        if broken and texts[1700] in asked["input"]:
            return 500, {"error": {"message": f"No luck with {KEY}"}}
        paid.update(asked["input"])
        return reply(asked)

    table = tmp_path / "rows.csv"
    table.write_text("\n".join(["text", *texts]))
    with endpoint(monkeypatch, answer):
        failed = run("index", table, "--model", "openai:bags", "--index", tmp_path / "index")
        assert (failed.returncode, "answered 500" in failed.stderr, KEY in failed.stderr) == (1, True, False)
        assert 1000 < paid.total() < 3000
        broken.clear()
        run_json("index", table, "--index", tmp_path / "index")
    assert {paid[text] for text in texts} == {1}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda asked: reply(asked, seed=1), "not the model that this index was made with"),
        (lambda asked: reply(asked, size=9), "9 dimensions"),
        (lambda asked: {"data": []}, "not in OpenAI's format"),
        (lambda asked: (200, b"<html>"), "not in OpenAI's format"),
        (lambda asked: (401, {"error": {"message": KEY}}), "Check OPENAI_API_KEY"),
        (lambda asked: (400, {"error": {"message": "Filtered"}}), "Filtered. The text was"),
    ],
)
def test_a_server_that_has_changed_adds_nothing(tmp_path, monkeypatch, answer, cause):
    with endpoint(monkeypatch, reply):
        Index.create(tmp_path, "openai:bags").close()
    with endpoint(monkeypatch, answer), Index.open(tmp_path) as index:
        with pytest.raises(SemsearchError, match=cause):
            index.add("Owls hunt.")
        assert len(index) == 0


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not installed")
def test_a_real_server_gives_the_models_own_vectors(tmp_path, monkeypatch):
    with llama_server(write_gguf(tmp_path / "model.gguf"), "--api-key", KEY) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        with Index.create(tmp_path / "index", "openai:minilm") as index:
            index.sync(HANDBOOK)
            index.add([*NOTES.values(), {"id": "too many tokens", "text": "1;" * 400}])
            found = {own.text: own.vector for own in index.passages()}
            expected = Encoder(MINILM).encode(list(NOTES.values()), exact=True)
            assert np.array([found[text] for text in NOTES.values()]) == pytest.approx(expected, abs=5e-3)
            assert ids(index.search("How long is my vacation?", 1)) == ["handbook/people/leave.md"]
            assert [all(hit.weak for hit in index.search(text)) for text in ("nocturnal birds", "qzx vlorp")] == [
                False,
                True,
            ]


@pytest.mark.parametrize("other", [{"seed": 1}, {"size": 9}])
def test_two_models_of_one_name_are_never_mixed(tmp_path, monkeypatch, other):
    for name, options in (("a", {}), ("b", other)):
        with endpoint(monkeypatch, partial(reply, **options)), Index.create(tmp_path / name, "openai:bags") as index:
            index.add("Owls hunt.")
    with endpoint(monkeypatch, partial(reply, **other)), Index.open(tmp_path / "a") as index:
        for use, cause in (
            (lambda: index.search("owls"), "model"),
            (lambda: index.change_model("openai:bags"), "another name"),
            (lambda: Index.open_many([tmp_path / "a", tmp_path / "b"]).search("owls"), "different models"),
        ):
            with pytest.raises(SemsearchError, match=cause):
                use()
