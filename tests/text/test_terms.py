import pytest
import Stemmer

from semsearch.text import languages
from semsearch.text.stems import _BY_SCRIPT
from semsearch.text.terms import document_terms, matching_spans, query_words
from tests.helpers import HANDBOOK


def query_terms(text):
    return [word.terms for word in query_words(text)]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("running", "She runs."),
        ("CAFE", "Café"),
        ("strasse", "Straße"),
        ("книга", "книги"),
        ("کتاب", "الكتاب"),
        ("میخواهم", "می\u200cخواهم"),
        ("123", "۱۲۳"),
        ("user", "getUserName"),
        ("backup", "sqlite3_backup_init()"),
        ("o'neil", "O’Neil’s"),
        ("猫", "我的猫很胖"),
        ("서울", "서울에서"),
    ],
)
def test_spellings_meet(query, text):
    assert query_terms(query)
    assert all(set(terms) & set(document_terms(text).split()) for terms in query_terms(query))


def test_hindi_vowel_signs_keep_words_apart():
    assert not set(*query_terms("कुतुब")) & set(document_terms("किताब").split())


def test_stop_words_are_those_of_the_querys_language():
    assert query_terms("how did the war end") == [["war"], ["end"]]
    assert query_terms("wann war die Wahl") == [["wahl"]]
    assert query_terms("to be or not") == [["to"], ["be"], ["or"], ["not"]]


def test_highlights_cover_the_words_as_written():
    text = "The ﬁles were backed up; see 数据库 and my_backups."
    found = [text[start:end] for start, end in matching_spans(text, "the file backup 数据")]
    assert found == ["ﬁles", "数据", "backups"]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The train leaves at eight from the station.", "en"),
        ("Der Zug fährt um acht von dem Bahnhof ab.", "de"),
        ("使用 RapidJSON 解析文档的时候需要注意编码", "cjk"),
        ("これは日本語です", "ja"),
        ("x = y + 1", None),
    ],
)
def test_language_guess(text, language):
    assert languages.detect_languages([text]) == [language]


def test_every_language_of_snowball_has_a_stemmer():
    ours = {Stemmer.Stemmer(code) and code for codes in _BY_SCRIPT.values() for code in codes if code != "he"}
    assert len(ours) == len({name for name in Stemmer.algorithms() if "porter" not in name})


def test_languages_in_a_batch_score_as_py3langid_scores_each():
    texts = [line.lower() for path in sorted(HANDBOOK.glob("*/*")) for line in path.read_text().split("\n") if line]
    detector = languages._detector("latin")
    for text, scores in zip(texts, detector.likelihoods(texts), strict=True):
        expected = dict(languages._langid().rank(text))
        for code in ("en", "de", "es") if scores.any() else ():
            assert scores[detector.languages.index(code)] == pytest.approx(expected[code], abs=0.01)
    assert languages.detect_languages(texts) == [languages.detect_languages([text])[0] for text in texts]
