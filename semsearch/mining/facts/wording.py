"""Cut a text into the words by which its facts are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex

from semsearch.text import SAME_LETTERS, STOP_WORDS, ascii_digits, compatible, stop_words_among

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
_POSSESSIVE = regex.compile(r" ?' ?s\b")
_ENGLISH_PARTICLES = frozenset("he she his her him us am s t d ll re ve m please".split())
_PARTICLES = frozenset("的 了 是 在 吗 呢 吧 着 个 一 请 我 把 被 地 得".split())


@dataclass(frozen=True, slots=True)
class Wording:
    written: list[str]
    words: list[str]
    """As written, in lower case."""
    marks: Sequence[str] = ()


@lru_cache(maxsize=16_384)
def wording(text: str) -> Wording:
    plain = compatible(text).translate(SAME_LETTERS)
    written = _WORD.findall(ascii_digits(_POSSESSIVE.sub("", plain)))
    return Wording(written, [word.casefold() for word in written], _MARK.findall(text))


def small_words(one: Wording, other: Wording) -> frozenset[str]:
    """Return those of a pair's words that mean nothing by themselves, like `the` or a Japanese particle."""
    words = {*one.words, *other.words}
    particles = {word for word in words if word in _PARTICLES or "ぁ" <= word[0] <= "ゟ" or word.endswith("'")}
    stop_words = stop_words_among(words)
    is_english = stop_words.issubset(STOP_WORDS["en"].split())
    return frozenset(stop_words | particles | (words & _ENGLISH_PARTICLES if is_english else set()))
