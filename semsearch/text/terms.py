"""Turn text into keyword terms, in the same way for documents and queries."""

import operator
import re
import string
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

import regex

from semsearch.text.definitions import find_definitions
from semsearch.text.languages import is_plainly_english, stop_words_among
from semsearch.text.normalise import UNSPACED, ascii_digits, compatible, fold, unwrapped
from semsearch.text.stems import OTHER_LANGUAGES, stems

TERMS_VERSION = 3

_PAIRED = rf"[{UNSPACED}\p{{Hangul}}]"  # Indexed as pairs of characters.
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}\u00ad\u200c\u200d]--{_PAIRED}]+"
_TOKEN = regex.compile(rf"{_PAIRED}+|{_WORD}(?:(?:[-‐_.'’/:@&^]|::|__){_WORD})*(?:\+\+|#(?!\w))?", regex.V1)
_IS_PAIRED = regex.compile(_PAIRED, regex.V1).match
_WORDS = regex.compile(_WORD, regex.V1)
_IS_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\u00ad\u200d]{0,99}").fullmatch
_IS_PLAIN_WORD = re.compile("[A-ZÀ-ÖА-Я]?[a-zß-öø-ÿа-яёąćęłńśźż]{1,40}").fullmatch
_AROUND_WORDS = '.,;:!?"()'
_FUSED_SIGN = re.compile(
    "[™℠℡№¼-¾⅐-⅞①-⒛]"
)  # NFKC turns these into letters or digits, which would join their neighbours.
_CONTRACTION = re.compile(r"\b(?:(ai|ca|wo|sha)|(\w{1,6}?))n['’]t\b|(?<=\w)['’](?:s|re|ve|ll|d|m)\b", re.IGNORECASE)
_CUT_VERBS = {"ai": "is", "ca": "can", "wo": "will", "sha": "shall"}
_ELISION = regex.compile(r"\b(?:[cdjlmnst]|\p{L}*qu|(?:da|de|ne|su|a|que)ll|un)['’](?=\p{L}{2})", regex.IGNORECASE)
_WORD_BREAK = regex.compile(
    r"(?<=\p{Ll}{2}|\p{L}\d+)(?=\p{Lu}\p{Ll})|(?<=\p{Ll}{2})(?=\p{Lu}{2})|(?<=\p{Lu}{2})(?=\p{Lu}\p{Ll}{2})"
    r"|(?<=^\p{L}{4,})(?=\d+$)|(?<=^\d+)(?=\p{L}{2,}$)|\u200c"
    r"|(?<=[\p{Arabic}\p{Hebrew}ـ])(?=[\p{Latin}0-9])|(?<=\p{Latin})(?=[\p{Arabic}\p{Hebrew}])"
)
_JOINER = regex.compile(r"(?<!\d)[-‐_'’^&\u200c]+|[-‐_'’^](?!\d)|(?<=\b\p{L})\.(?=\p{L}\b)")
_CODE = regex.compile(r"\d.*\p{L}|\p{L}.*\d|\d{4}.*\d|\d\.\d+\.\d|_")
_SYMBOLS = regex.compile(r"[\p{P}\p{S}]{1,3}")
_WITHOUT_PLAIN_WORDS = bytes.maketrans((string.ascii_letters + string.digits).encode(), b" " * 62)
_LOOKUP = re.compile(r"\s*(?:(?:class|def|fn|func|function|struct) )?`?(?:\w+(?:\.|::))*(\w+)(?:\(\))?`?\s*").fullmatch
_JOINED_WEIGHT = 0.5  # For `enduser` in the query `end-user`, whose two parts count as well.
_LONGEST_TERM = 100
_REMEMBERED_PIECES = 300_000


class KeywordFields(NamedTuple):
    """What the keyword index holds of one passage. Each is a string of terms, with spaces between."""

    terms: str
    labels: str
    """Those of the names that the passage shares with its whole file, such as the file's own."""
    symbols: str
    """Its punctuation, which is searched if a query has no words, and the code of its language."""


class QueryWord(NamedTuple):
    terms: list[str]
    """Any of these stands for it in a passage."""
    weight: float


class _TermsByPiece(dict[str, str]):
    """A cache of the terms of each piece of text between two spaces, in one language."""

    def __init__(self, language: str | None) -> None:
        self._language = language

    def __missing__(self, piece: str) -> str:
        if (word := piece.strip(_AROUND_WORDS)) != piece:
            terms = self[word]
        else:
            words = [piece] if _IS_PLAIN_WORD(piece) else chain.from_iterable(map(_words, _tokens(piece)))
            terms = " ".join(term for word in words for term in _word_terms(word, self._language))
        if len(self) > _REMEMBERED_PIECES:
            self.clear()
        if len(piece) < 40:
            self[piece] = terms
        return terms


_terms_in = {language: _TermsByPiece(language).__getitem__ for language in (None, *OTHER_LANGUAGES)}


def keyword_fields(text: str, language: str | None, keywords: str = "", labels: str = "") -> KeywordFields:
    """Index a passage. `keywords` are further words by which it is found, and count like its own."""
    terms = document_terms(f"{text} {keywords}" if keywords else text, language)
    if "(" in text or "{" in text or ":\n" in text:
        terms = " ".join([terms, *(f"def:{own.name}" for own in find_definitions(text) if not own.is_extension)])
    marks = [*symbols(text), *([language] if language in OTHER_LANGUAGES else ())]
    return KeywordFields(terms, document_terms(labels, language), " ".join(marks))


def document_terms(text: str, language: str | None = None) -> str:
    """Return every term, with spaces between. Stop words stay, so that a query of nothing else finds them."""
    return " ".join(map(_terms_in.get(language, _terms_in[None]), unwrapped(text).split()))


def symbols(text: str) -> set[str]:
    """Return a text's punctuation and signs, such as `=>`. They are searched if a query has no words."""
    stretches = set(text.encode().translate(_WITHOUT_PLAIN_WORDS).split())  # The regex is slow, so it sees only these.
    runs = set(_SYMBOLS.findall(b" ".join(stretches).decode()))
    return runs.union(*runs)


@lru_cache(maxsize=64)  # One search asks several times.
def query_words(text: str, languages: tuple[str, ...] = ()) -> list[QueryWord]:
    """Return the words of a query, without its stop words.

    A query is too short to tell its language, so each word is also stemmed in each of `languages`.
    """
    stop_words, found = stop_words_among(tokens := _tokens(text)), []
    for token in [token for token in tokens if token not in stop_words or _shouts(token, text)] or tokens:
        for place, word in enumerate(_words(token, for_query=True)):
            is_joined_prose = not place and "-" in token and word.isalpha()
            if terms := _word_terms(word, None, *languages):
                found.append(QueryWord(sorted(terms), _JOINED_WEIGHT if is_joined_prose else 1))
    return found


def codes(text: str) -> list[str]:
    """Return the terms that look like part numbers or versions, and that of a definition that the query names."""
    tokens = (token for token in _tokens(text) if _CODE.search(token[:_LONGEST_TERM]))
    found = [term for token in tokens for term in _word_terms(_words(token)[0], None)[:1]]
    name = definition_term(text)
    return [*found, *([name] if name and not (text.strip().isalpha() and text.islower()) else ())]


def definition_term(text: str) -> str | None:
    """If a query is just an identifier, return the term of the passages that define it."""
    return f"def:{found[1]}" if len(text) < 200 and (found := _LOOKUP(text)) else None


def matching_spans(text: str, query: str) -> Iterator[tuple[int, int]]:
    """Yield the places in a text where words of the query occur, in order."""
    languages = () if is_plainly_english(text) else tuple(OTHER_LANGUAGES)
    wanted = {term for word in query_words(query, languages) for term in word.terms}

    @cache
    def matches(piece: str, most: int | None) -> bool:
        words = [word for token in _tokens(piece)[:most] for word in _words(token)[:most]]
        return any(term in wanted for word in words for own in (None, *languages) for term in _word_terms(word, own))

    for token in _TOKEN.finditer(text):
        start, end = token.span()
        if _IS_PAIRED(token[0]):
            spans = [(at, min(at + size, end)) for at in range(start, end) for size in (1, 2)]
            yield from ((a, b) for a, b in spans if compatible(text[a:b]) in wanted)
        elif matches(token[0], 1):
            yield start, end
        else:
            yield from (word.span() for word in _WORDS.finditer(text, start, end) if matches(word[0], None))


def _shouts(token: str, text: str) -> bool:
    """Whether capitals mark a stop word as meant, as in NOT NULL, WHO and IT."""
    return len(token) > 1 and token.isupper() and not (text.isupper() and len(text.split()) > 3)


def _tokens(text: str) -> list[str]:
    """Cut a text at spaces and punctuation. Contractions are spelt out, and elided articles dropped."""

    def spelt_out(found: re.Match[str]) -> str:
        verb = found[2] or _CUT_VERBS.get((found[1] or "").lower())
        return f"{verb.lower()} not" if verb else ""

    def unelided(found: re.Match[str]) -> str:
        return found[0] if found.string[found.end()].isupper() else ""  # The article may be a part of a name: L'Oréal.

    text = compatible(_FUSED_SIGN.sub(r" \g<0> ", text))
    if "'" in text or "’" in text:
        text = _ELISION.sub(unelided, _CONTRACTION.sub(spelt_out, text))
    return list(_TOKEN.findall(text))


def _words(token: str, for_query: bool = False) -> list[str]:
    """Return a token's words. One that has several also comes whole and first: `Wi-Fi` gives `WiFi`, `Wi` and `Fi`."""
    if _IS_PAIRED(token):
        token = ascii_digits(token)
        pairs = list(map(operator.add, token, token[1:]))
        return (pairs or [token]) if for_query else [*pairs, *token]
    parts = [
        part
        for word in _WORDS.findall(token)
        for part in (_WORD_BREAK.split(word) if len(word) < 500 else [word])
        if part
    ]
    return parts if parts == [token] else [_JOINER.sub("", token[:500]) or token, *parts]


def _word_terms(word: str, *languages: str | None) -> list[str]:
    if _IS_PAIRED(word):
        return [word]
    return stems(word, languages) if _IS_WORD(word) else list(filter(None, [fold(word)[:_LONGEST_TERM]]))
