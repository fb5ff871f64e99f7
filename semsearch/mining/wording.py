"""Cut a text into the words by which its facts are compared."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex

from semsearch.index.stopwords import STOP_WORDS
from semsearch.index.terms import ascii_digits

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(
    r"(?:(?<![\w).])[-.]|\^-?)?\d+(?:[.,:]\d+)*|!=|(?<=[\d)] ?)[*/](?= ?[\d(])|(?<=\d )-(?= \d)|(?<= )[*/](?= )|"
    r"[\p{Katakana}ー]+|"
    rf"{_UNSPACED}|\b(?:[cdjlmnst]|qu)'(?=\p{{L}}{{2}})|[[\p{{L}}\p{{M}}]--{_UNSPACED}--\p{{Katakana}}]+(?:'t\b)?|[\p{{S}}%#--`^´]",
    regex.V1 | regex.IGNORECASE,
)
# Signs that stick to a word and change it: 6", AB-, –20, ($500), -D, ./build, !a; and the comma in "No, it is".
_MARK = regex.compile(
    r"(?<=\d)[\"'′″‰](?!\p{L})|(?<=\p{Lu})-(?![\w-])|(?<!\d ?|\w)–(?=\d)|\((?=\p{Sc}[\d.,]+\))|"
    r"(?<!\S)(?:-\p{L}\b|[.~]*/(?=\w)|!(?=\w))|&&|\|\||(?<=^(?i:no|not|nein|non|não|нет)),"
)
_EXPONENT = regex.compile("[⁻⁰¹²³⁴-⁹]+")
_SAME_LETTERS = str.maketrans("يىكё’−⁄", "ییکе'-/", "\u00ad\u0640\u200c\u200d")
_POSSESSIVE = regex.compile(r" ?' ?s\b")
_SMALL_WORDS = {language: frozenset(words.split()) for language, words in STOP_WORDS.items()}
_SMALL_WORDS["en"] |= frozenset("he she his her him us am s t d ll re ve m please".split())
_PARTICLES = frozenset("的 了 是 在 吗 呢 吧 着 个 一 请 我 把 被 地 得".split())


@dataclass(frozen=True, slots=True)
class Wording:
    written: list[str]
    words: list[str]
    """As written, in lower case."""
    marks: Sequence[str] = ()


@lru_cache(maxsize=16_384)
def wording(text: str) -> Wording:
    plain = unicodedata.normalize("NFKC", _EXPONENT.sub(r"^\g<0>", text)).translate(_SAME_LETTERS)
    written = _WORD.findall(ascii_digits(_POSSESSIVE.sub("", plain)))
    return Wording(written, [word.casefold() for word in written], _MARK.findall(text))


def small_words(one: Wording, other: Wording) -> frozenset[str]:
    """Return those of a pair's words that mean nothing by themselves, like `the` or a Japanese particle."""
    words = {*one.words, *other.words}
    particles = {word for word in words if word in _PARTICLES or "ぁ" <= word[0] <= "ゟ" or word.endswith("'")}
    return max((small & words for small in _SMALL_WORDS.values()), key=len) | particles
