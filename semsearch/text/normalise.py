"""Reduce the several spellings of a letter or a digit to one."""

import re
import unicodedata
from functools import lru_cache

import regex

SAME_LETTERS = str.maketrans("يىكё’−⁄", "ییکе'-/", "\u00ad\u0640\u200c\u200d")
"""For `str.translate`: variants that never change a word, and invisible characters, which it deletes."""
_SIMILAR_LETTERS = SAME_LETTERS | str.maketrans(
    dict(zip("ةۀıøłđðħŧŋ", "ههiolddhtn", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
# Accents on Latin and Greek letters, and the vowel marks that Arabic and Hebrew mostly leave out.
_OPTIONAL_MARKS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+|[\u0591-\u05c7\u064b-\u065f\u0670]")
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
"""A character class of the scripts that put no spaces between words."""
_WRAP = regex.compile(rf"(?<={UNSPACED}|[、，])[ \t]*+\n[ \t]*+(?={UNSPACED})")
_EXPONENT = re.compile("[⁻⁰¹²³⁴-⁹]+")
_DIGIT = regex.compile(r"(?![0-9])\p{Nd}")


def fold(word: str) -> str:
    """Return a word without what people vary when they type it: case, accents, letter forms and digit forms."""
    return word.lower() if word.isascii() else _folded(word)


@lru_cache(maxsize=256)  # A word's stems are mostly the same in all languages.
def _folded(word: str) -> str:
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word.casefold()))
    return ascii_digits(unicodedata.normalize("NFC", bare).translate(_SIMILAR_LETTERS))


def compatible(text: str) -> str:
    """Apply NFKC, but keep an exponent apart from its base: 10⁶ becomes 10^6, and not 106."""
    return text if text.isascii() else unicodedata.normalize("NFKC", _EXPONENT.sub(r"^\g<0>", text))


def unwrapped(text: str) -> str:
    """Remove the line breaks inside text without spaces, where a break may fall in the middle of a word."""
    return text if text.isascii() else str(_WRAP.sub("", text))


def ascii_digits(text: str) -> str:
    return str(_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text))


@lru_cache(maxsize=20_000)
def script_of(letter: str) -> str:
    """Return the first word of a letter's Unicode name in lower case, such as `latin`, `arabic` or `cjk`."""
    return unicodedata.name(letter, "").partition(" ")[0].lower()
