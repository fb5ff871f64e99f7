"""Reduce the several spellings of a letter or a digit to one."""

import unicodedata
from functools import lru_cache

import regex

SAME_LETTERS = str.maketrans("يىكё’−⁄", "ییکе'-/", "\u00ad\u0640\u200c\u200d")
"""For `str.translate`: variants that never change a word, and invisible characters, which it deletes."""
_SIMILAR_LETTERS = SAME_LETTERS | str.maketrans("ةۀ", "هه")
# Accents on Latin and Greek letters, and the vowel marks that Arabic and Hebrew mostly leave out.
_OPTIONAL_MARKS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+|[\u0591-\u05c7\u064b-\u065f\u0670]")
_DIGIT = regex.compile(r"(?![0-9])\p{Nd}")


def fold(word: str) -> str:
    """Return a word without what people vary when they type it: case, accents, letter forms and digit forms."""
    if word.isascii():
        return word.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word.casefold()))
    return ascii_digits(unicodedata.normalize("NFC", bare).translate(_SIMILAR_LETTERS))


def ascii_digits(text: str) -> str:
    return str(_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text))


@lru_cache(maxsize=20_000)
def script_of(letter: str) -> str:
    """Return the first word of a letter's Unicode name in lower case, such as `latin`, `arabic` or `cjk`."""
    return unicodedata.name(letter, "").partition(" ")[0].lower()
