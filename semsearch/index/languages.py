"""Guess a passage's language, well enough to tell whether keywords could have matched it."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from semsearch.index.stopwords import STOP_WORDS

_SAMPLE = 1000
_LANGUAGES, _WORD_SETS = list(STOP_WORDS), [frozenset(words.split()) for words in STOP_WORDS.values()]
_ALL_WORDS = frozenset().union(*_WORD_SETS)
_VOTES = {word: int.from_bytes((word in own for own in _WORD_SETS), "little") for word in _ALL_WORDS}
"""A byte for each language, so that one sum counts a text's stop words in all of them. None has 256."""
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_BEYOND_LATIN = re.compile("[^\x00-\u024f\u2000-\u206f]").search


def guess_language(text: str) -> str | None:
    """Return a language's code, or else the name of a script. None means that the text does not tell."""
    sample = text[:_SAMPLE].lower()
    script = "latin" if _is_plainly_latin(sample) else _main_script(sample)
    if script not in ("latin", "arabic"):
        return script
    counts = sum(map(_VOTES.__getitem__, _ALL_WORDS.intersection(sample.split()))).to_bytes(len(_LANGUAGES), "little")
    if (most := max(counts)) >= 2 and counts.count(most) == 1:
        return _LANGUAGES[counts.index(most)]
    return None if script == "latin" else script


def _is_plainly_latin(sample: str) -> bool:
    """Spare most texts the count of every letter's script."""
    plain = sample.encode("ascii", "ignore")
    return 4 * (len(sample) - len(plain)) <= len(plain.translate(None, _NOT_LETTERS)) or not _BEYOND_LATIN(sample)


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
