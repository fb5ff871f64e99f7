"""Guess a passage's language, well enough to tell whether keywords could have matched it."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from semsearch.index.stopwords import STOP_WORDS

_SAMPLE = 1000
_WORD_SETS = {language: frozenset(words.split()) for language, words in STOP_WORDS.items()}
_ALL_WORDS = frozenset().union(*_WORD_SETS.values())
_BEYOND_LATIN = re.compile("[^\x00-\u024f\u2000-\u206f]").search


def guess_language(text: str) -> str | None:
    """Return a language's code, or else the name of a script. None means that the text does not tell."""
    sample = text[:_SAMPLE].lower()
    script = _main_script(sample) if _BEYOND_LATIN(sample) else "latin"
    if script not in ("latin", "arabic"):
        return script
    if len(words := _ALL_WORDS.intersection(sample.split())) < 2:
        return None if script == "latin" else script
    counts = sorted(zip(map(len, map(words.intersection, _WORD_SETS.values())), _WORD_SETS, strict=True))
    (second, _), (most, language) = counts[-2:]
    if most >= 2 and most > second:
        return language
    return None if script == "latin" else script


def _main_script(sample: str) -> str:
    """Text in any script may quote Latin names and code, so a fifth of the letters is enough."""
    scripts = Counter(map(_script, filter(str.isalpha, sample)))
    letters = scripts.total()
    del scripts["latin"]
    if 5 * scripts.total() <= letters:
        return "latin"
    return "ja" if scripts["hiragana"] or scripts["katakana"] else scripts.most_common(1)[0][0]


@lru_cache(maxsize=20_000)
def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0].lower()
