"""Cut a text into the words by which its facts are compared."""

import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache

import regex

from semsearch.index.stopwords import STOP_WORDS
from semsearch.index.terms import ascii_digits

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(
    r"(?:(?<![\w).])[-.])?\d+(?:[.,:]\d+)*|!=|(?<=[\d)] ?)[*/](?= ?[\d(])|(?<=\d )-(?= \d)|(?<= )[*/](?= )|"
    r"[\p{Katakana}ー]+|ない|なかっ|なく|ません|"
    rf"{_UNSPACED}|\b(?:[cdjlmnst]|qu)'(?=\p{{L}}{{2}})|[[\p{{L}}\p{{M}}]--{_UNSPACED}--\p{{Katakana}}]+(?:'t\b)?|[\p{{S}}%#--`^´]",
    regex.V1 | regex.IGNORECASE,
)
_SAME_LETTERS = str.maketrans("يىكё’−", "ییکе'-", "\u00ad\u0640\u200c\u200d")
_POSSESSIVE = regex.compile(r" ?' ?s\b")
_SMALL_WORDS = "i you he she we they it his her him them us am s t d ll re ve m l' d' j' c' qu' s' please"
_PARTICLES = "的 了 是 在 吗 呢 吧 着 个 一 请 我 把 被 地 得"


@dataclass(frozen=True, slots=True)
class Wording:
    written: list[str]
    words: list[str]
    """As written, in lower case."""


@lru_cache(maxsize=4096)
def wording(text: str) -> Wording:
    plain = unicodedata.normalize("NFKC", text).translate(_SAME_LETTERS)
    plain = ascii_digits(_POSSESSIVE.sub("", plain))
    written = _WORD.findall(plain)
    return Wording(written, [word.casefold() for word in written])


def is_content(word: str, language: str) -> bool:
    """Whether a word means something by itself, unlike `the` or a Japanese particle."""
    return word not in _small_words(language) and not "ぁ" <= word[0] <= "ゟ"


@cache
def _small_words(language: str) -> frozenset[str]:
    return frozenset(
        f"{STOP_WORDS.get(language, '')} {_SMALL_WORDS if language in ('en', 'fr', 'it') else ''} {_PARTICLES}".split()
    )
