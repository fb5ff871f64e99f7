"""The cache of words, against the tokenizer that it stands in for."""

import pickle
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from semsearch import Index
from semsearch.choices import SEARCH_MODEL
from semsearch.encoding import tokens
from semsearch.encoding.encoder import Encoder
from semsearch.encoding.models.identity import Model
from semsearch.encoding.probes import AWKWARD, PROBES
from semsearch.encoding.tokens import Tokenizer, at_white_space, before_spaces, uncut
from tests.helpers import HANDBOOK, MINILM, filler, write

CUTS = {
    SEARCH_MODEL: at_white_space,
    MINILM: at_white_space,
    "ibm-granite/granite-embedding-small-english-r2": before_spaces,
}
PIECES = [
    *" \n\t\r.,'/-",
    " ",
    " ",
    "  ",
    "\n\n",
    "\u00a0",
    "\u0301",
    "\u200b",
    "\x0c",
    "▁",
    "Σ",
    "İ",
    "ﬁ",
    "🙂",
    "中文",
    "ไทย",
]
PIECES += ["the", "The", "'s", "12", "naïve", "<s>", "<mask>", "[MASK]", "[SEP]"]


@cache
def load(name):
    own = AutoTokenizer.from_pretrained(Model.resolve(name).files())
    return Tokenizer.of_model(own), own


def as_lists(tokenizer, texts):
    framed = tokenizer.framed(tokenizer.ids(texts), texts)
    return [ids.tolist() for ids in np.split(framed.ids, framed.lengths.cumsum()[:-1])]


@pytest.mark.parametrize("name", CUTS)
@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join), min_size=1))
def test_ids_are_those_of_the_models_own_tokenizer(name, texts):
    tokenizer, own = load(name)
    assert (tokenizer.cut, as_lists(tokenizer, texts)) == (CUTS[name], own(texts)["input_ids"])


@pytest.mark.parametrize("name", CUTS)
def test_real_files_with_a_cache_that_keeps_overflowing(name, monkeypatch):
    monkeypatch.setattr(tokens, "_CACHE_BYTES", 20_000)
    tokenizer, own = load(name)
    for text in (path.read_text(encoding="utf-8") for path in sorted(HANDBOOK.rglob("*.*"))):
        assert as_lists(tokenizer, [text]) == [own(text)["input_ids"]]


@pytest.mark.parametrize("how", ["merges", "added token"])
def test_the_shortcut_is_off_for_a_tokenizer_that_joins_across_spaces(how):
    """No probe holds the words that it joins."""
    vocabulary = {token: id for id, token in enumerate(["?", "a", "q", "z", " ", "q ", "q z"])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("q", " "), ("q ", "z")], unk_token="?"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Punctuation()
    if how == "added token":
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        backend.add_tokens(["q z"])
    tokenizer = pickle.loads(pickle.dumps(Tokenizer(backend)))
    assert (tokenizer.cut, as_lists(tokenizer, ["q z"])) == (uncut, [[6]])


def test_a_failure_leaves_no_word_without_its_ids():
    tokenizer, own = load(MINILM)
    with pytest.raises((TypeError, UnicodeError)):
        tokenizer.ids(["zebras \ud800"])
    assert as_lists(tokenizer, ["zebras"]) == [own("zebras")["input_ids"]]


@pytest.mark.parametrize("cut", [at_white_space, uncut])
def test_a_sync_hands_the_tokenizer_nothing_twice(tiny_model, tmp_path, monkeypatch, cut):
    seen, uncached = Counter(), Tokenizer._uncached
    monkeypatch.setattr(Tokenizer, "cut", staticmethod(cut))
    monkeypatch.setattr(Tokenizer, "_uncached", lambda self, texts: seen.update(texts) or uncached(self, texts))
    texts = {f"{n}.txt": " ".join(filler(3, n)) for n in range(50)}
    with Index.create(tmp_path / "index", tiny_model) as index:
        assert index.sync(write(tmp_path / "docs", texts)).embedded == 50
    assert seen == Counter({"", *(part for text in texts.values() for part in cut(text))})


def test_a_few_texts_get_the_whole_vocabularys_ids_without_loading_it():
    encoder = Encoder()
    whole = Tokenizer.from_file(encoder.tokenizer._file)
    rng, letters = random.Random(0), "".join([*PROBES, *AWKWARD, "\U000e0041\U0001fae8ǅ\u0378"])
    texts = [*PROBES, *AWKWARD, "", *("".join(rng.choices(letters, k=rng.randrange(30))) for _ in range(500))]
    assert [encoder.tokenizer.ids([text])[0] for text in texts] == whole._plain(texts)
    assert (encoder.encode(["Wie geht es?"], "query").shape, "backend" in vars(encoder.tokenizer)) == ((1, 384), False)
    assert encoder.tokenizer.ids(marked := ["a<s>b <mask> c", "＜mask＞"]) == whole._plain(marked)
