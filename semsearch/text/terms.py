"""Turn text into keyword terms, alike for documents and queries."""

import operator
import re
import string
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex
import Stemmer

from semsearch.text.languages import stop_words_among
from semsearch.text.normalise import ascii_digits, fold, script_of

TERMS_VERSION = 1
STEMMER_VERSION = Stemmer.version()
"""Its releases stem some words differently."""

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}\u00ad\u200c\u200d]--{_UNSPACED}]+"
_TOKEN = regex.compile(rf"{_UNSPACED}+|{_WORD}(?:(?:[-_.'’/:@&]|::|__){_WORD})*(?:\+\+|#(?!\w))?", regex.V1)
_IS_UNSPACED = regex.compile(_UNSPACED, regex.V1).match
_WORDS = regex.compile(_WORD, regex.V1)
_PLAIN_WORD = re.compile("[A-ZÀ-ÖА-Я]?[a-zß-öø-ÿа-яёąćęłńśźż]{1,40}").fullmatch
_AROUND_WORDS = '.,;:!?"()'
_POSSESSIVE = re.compile("['’][sS]$")
_CAMEL = regex.compile(r"(?<=\p{Ll}{2})(?=\p{Lu}\p{Ll})")
_CODE = regex.compile(r"\d.*\p{L}|\p{L}.*\d|\d{4}.*\d|\d\.\d+\.\d|_")
_SYMBOLS = regex.compile(r"[\p{P}\p{S}]{1,3}")
_WITHOUT_PLAIN_WORDS = bytes.maketrans((string.ascii_letters + string.digits).encode(), b" " * 62)
_ARABIC_ARTICLE = regex.compile(r"^(?:[وبفک]?ال|لل)(?=...)")
_STEMMER_BY_SCRIPT = {"latin": "english", "cyrillic": "russian", "devanagari": "hindi", "greek": "greek"}
_LONGEST_TERM = 100
_REMEMBERED_PIECES = 300_000


class _Stemmers(threading.local):
    def __init__(self) -> None:
        self.by_script = {script: Stemmer.Stemmer(name, 0) for script, name in _STEMMER_BY_SCRIPT.items()}


_stemmers = _Stemmers()


class _TermsByPiece(dict[str, str]):
    """A cache of the terms of each piece of text between two spaces."""

    def __missing__(self, piece: str) -> str:
        terms = _piece_terms(unicodedata.normalize("NFKC", piece))
        if len(self) > _REMEMBERED_PIECES:
            self.clear()
        if len(piece) < 40:
            self[piece] = terms
        return terms


_terms_of = _TermsByPiece().__getitem__


def keyword_fields(texts: list[str]) -> list[tuple[str, str]]:
    """Return what the keyword index holds of each passage: its terms and its symbols."""
    return [(document_terms(text), " ".join(symbols(text))) for text in texts]


def document_terms(text: str) -> str:
    """Return every term, with spaces between. Stop words stay, so that a query of nothing else finds them."""
    return " ".join(map(_terms_of, text.split()))


def symbols(text: str) -> set[str]:
    """Return a text's punctuation and signs, such as `=>`. They are searched if a query has no words."""
    stretches = set(text.encode().translate(_WITHOUT_PLAIN_WORDS).split())  # The regex is slow, so it sees only these.
    runs = set(_SYMBOLS.findall(b" ".join(stretches).decode()))
    return runs.union(*runs)


@lru_cache(maxsize=64)  # One search asks several times.
def query_terms(text: str) -> Sequence[str]:
    """Return the terms to search for: those of a document, less the stop words of the query's language."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text))
    folded = [fold(token) for token in tokens]
    stop_words = stop_words_among(folded)
    # Capitals mark a word as meant: NOT NULL, WHO, IT.
    meant = [t for t, word in zip(tokens, folded, strict=True) if word not in stop_words or _shouts(t, text)]
    return [term for token in meant or tokens for term in _token_terms(token, for_query=True)]


def codes(text: str) -> list[str]:
    """Return the terms that look like part numbers, versions or identifiers."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text))
    return [_token_terms(token)[0] for token in tokens if _CODE.search(token[:_LONGEST_TERM])]


def matching_spans(text: str, query: str) -> Iterator[tuple[int, int]]:
    """Yield the places in a text where words of the query occur, in order."""
    wanted = set(query_terms(query))
    for token in _TOKEN.finditer(text):
        start, end = token.span()
        if _IS_UNSPACED(token[0]):
            spans = [(at, min(at + size, end)) for at in range(start, end) for size in (1, 2)]
            yield from ((a, b) for a, b in spans if unicodedata.normalize("NFKC", text[a:b]) in wanted)
        elif wanted.intersection(_terms_of(token[0]).split()[:1]):
            yield start, end
        else:
            words = _WORDS.finditer(text, start, end)
            yield from (word.span() for word in words if wanted.intersection(_terms_of(word[0]).split()))


def _shouts(token: str, text: str) -> bool:
    return len(token) > 1 and token.isupper() and not (text.isupper() and len(text.split()) > 3)


def _piece_terms(piece: str) -> str:
    if (word := piece.strip(_AROUND_WORDS)) != piece:
        return _terms_of(word)
    if _PLAIN_WORD(piece):  # The usual case, which needs no splitting.
        return _stem(fold(piece))
    return " ".join(term for token in _TOKEN.findall(piece) for term in _token_terms(token))


def _token_terms(token: str, for_query: bool = False) -> list[str]:
    if _IS_UNSPACED(token):
        token = ascii_digits(token)
        pairs = list(map(operator.add, token, token[1:]))
        return (pairs or [token]) if for_query else [*pairs, *token]
    token = _POSSESSIVE.sub("", token)
    parts = [part for word in _WORDS.findall(token) for part in _CAMEL.split(word)]
    if "\u200c" in token:  # Persian writes such a word joined, half-spaced or spaced.
        parts = [piece for part in parts for piece in part.split("\u200c")]
    terms = [_stem(word) for part in parts if (word := fold(part))]
    is_hyphenated_prose = "-" in token and token.replace("-", "").isalpha()
    if parts != [token] and not is_hyphenated_prose:
        whole = fold(token)
        terms.insert(0, _stem(whole) if whole.isalpha() else whole)
    return [term[:_LONGEST_TERM] for term in terms if term]


def _stem(word: str) -> str:
    """Stem by script, as one word does not tell its language."""
    script = script_of(word[0])
    if script == "arabic":
        return str(_ARABIC_ARTICLE.sub("", word))
    stemmer = _stemmers.by_script.get(script)
    return str(stemmer.stemWord(word)) if stemmer and len(word) <= _LONGEST_TERM else word
