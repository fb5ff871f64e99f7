"""Weigh a query's terms for BM25. The statistics may be those of one index, or the sum of several."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from semsearch.text import definition_term, query_words, symbols

_WORD_FIELDS = {"terms": 1, "labels": 0.5}  # With their weights.
_DEFINITION_WEIGHT = 4
_FULL_MATCH_WORDS = 4

Term = tuple[str, str]
"""A field, and a term in it."""
Weights = dict[Term, float]
"""Each term's weight, its inverse document frequency included."""


class TermStatistics(NamedTuple):
    """What an index knows of one query's terms. Deleted passages count for as long as its files hold them."""

    passages: int
    languages: tuple[str, ...]
    counts: dict[Term, int]
    """How many passages have each term. Those that none has are left out."""

    @classmethod
    def of(cls, text: str, passages: int, languages: tuple[str, ...], count: Callable[[Term], int]) -> "TermStatistics":
        if words := query_words(text, languages):
            terms = {*product(_WORD_FIELDS, (term for word in words for term in word.terms))}
            terms.update([("terms", name)] if (name := definition_term(text)) else ())
        else:
            terms = {("symbols", symbol) for symbol in symbols(text)}
        return cls(passages, languages, {term: found for term in terms if (found := count(term))})

    @classmethod
    def pooled(cls, parts: Sequence["TermStatistics"]) -> "TermStatistics":
        if len(parts) == 1:
            return parts[0]
        languages = tuple(sorted({code for part in parts for code in part.languages}))
        return cls(
            sum(part.passages for part in parts), languages, sum((Counter(part.counts) for part in parts), Counter())
        )


class KeywordQuery(NamedTuple):
    text: str
    weights: Weights
    words: list[list[str]]
    """Each word's spellings and stems."""
    coverage: float
    """The share of the words that occur in the index at all."""
    full_score: float
    """The BM25 score of an average passage that has each word once. Of a long query, a few rare words are enough."""

    @classmethod
    def of(cls, text: str, statistics: TermStatistics) -> "KeywordQuery":
        (total, languages, counts), weights = statistics, defaultdict[Term, float](float)
        if not (words := query_words(text, languages)):
            return cls(text, {term: rarity(count, total) for term, count in sorted(counts.items())}, [], 1, 0)
        for (field, weight), word in product(_WORD_FIELDS.items(), words):
            for term, share in _shares([(field, term) for term in word.terms], statistics).items():
                weights[term] += weight * word.weight * share
        if (name := ("terms", definition_term(text) or "")) in counts:
            weights[name] = _DEFINITION_WEIGHT * rarity(counts[name], total)
        most = [max(counts.get(term, 0) for term in product(_WORD_FIELDS, word.terms)) for word in words]
        full = sum(word.weight * rarity(count, total) for word, count in zip(words, most, strict=True))
        return cls(
            text,
            dict(sorted(weights.items())),
            [word.terms for word in words],
            sum(map(bool, most)) / len(most),
            min(full, _FULL_MATCH_WORDS * rarity(1, total)),
        )


def rarity(count: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return math.log((max(total, count) + 1) / (count + 0.5))


def _shares(terms: Sequence[Term], statistics: TermStatistics) -> Weights:
    """Weigh the terms of one word, so that it counts the same in any language and spelling.

    Each is given the inverse document frequency of the commonest. Otherwise an English word would count for far
    more in the one German passage that quotes it. The spellings in one language share their weight.
    """
    languages = {term: term[1].rpartition(":")[0] for term in terms if term in statistics.counts}
    spellings = Counter(languages.values())
    weight = rarity(max(map(statistics.counts.__getitem__, languages), default=0), statistics.passages)
    return {term: weight / spellings[language] for term, language in languages.items()}
