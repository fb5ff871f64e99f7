"""Name each cluster by the words that set it apart."""

import math
from collections import Counter

import numpy as np
import regex

from semsearch.index.stopwords import STOP_WORDS
from semsearch.texts import shortened

_TYPICAL = 200
_WORDS = 3
_LONGEST = 50
_WORD = regex.compile(r"\b[[\p{L}\p{M}\u200c]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]{3,30}\b", regex.V1)
_STOP_WORDS = frozenset(word for words in STOP_WORDS.values() for word in words.split())


def label_clusters(texts: list[str], vectors: np.ndarray, numbers: np.ndarray) -> list[str]:
    """A cluster whose texts share no words, as in a script without spaces, is named by its most central text."""
    typical = []
    for number in range(numbers.max(initial=-1) + 1):
        rows = np.flatnonzero(numbers == number)
        central = rows[np.argsort(-(vectors[rows] @ vectors[rows].mean(axis=0)), kind="stable")]
        typical.append([texts[row] for row in central[:: math.ceil(len(rows) / _TYPICAL)]])
    counts = [Counter(word for text in own for word in _words(text)) for own in typical]
    shares: Counter[str] = Counter()
    for own, count in zip(typical, counts, strict=True):
        shares.update({word: times / len(own) for word, times in count.items()})
    labels = []
    for own, count in zip(typical, counts, strict=True):
        shared = [word for word, times in count.items() if times >= max(2, len(own) / 20)]
        best: dict[str, str] = {}
        for word in sorted(shared, key=lambda word: -(count[word] ** 2) / shares[word]):
            best.setdefault(word[:5].removesuffix("s"), word)
        opening = own[0].lstrip("=+-@# \t\n")  # A spreadsheet must not take a label for a formula.
        labels.append(", ".join(list(best.values())[:_WORDS]) or shortened(opening, _LONGEST))
    return labels


def _words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(_WORD.findall(text[:5000].lower())) if word not in _STOP_WORDS]
