"""Keyword search in one generation of an index: the files, and the few passages that are not filed yet."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import tantivy
from tantivy import Occur, Query

from semsearch.files import MappedFiles
from semsearch.index.derived.bm25 import Term, TermStatistics, Weights, rarity
from semsearch.index.derived.keywords import SCHEMA, unfiled_keywords
from semsearch.index.store import Connection, FilterMask, State
from semsearch.text import OTHER_LANGUAGES, KeywordFields

_FIELDS = "terms", "labels", "symbols"
_REMEMBERED_TERMS = 20_000
_K1, _B = 1.2, 0.75  # As in tantivy.


class KeywordView:
    """The keywords of one commit. Scores are by passage number."""

    def __init__(self, db: Connection, state: State, index: tantivy.Index, files: Iterable[Path], held: int) -> None:
        """`held` counts the passages in the files, deleted ones included."""
        self.generation, self.mapped = state.generation, MappedFiles(files)
        self._searcher, self._held = index.searcher(), held
        self._lingering = frozenset(state.lingering)
        self._unfiled = _Unfiled(unfiled_keywords(db, state), state.keyword_totals)
        self._filed = lru_cache(_REMEMBERED_TERMS)(self._searcher.doc_freq)
        self._has_labels = state.keyword_totals[2] > 0 or not state.keyword_totals[0]
        self._languages = tuple(code for code in OTHER_LANGUAGES if self._count(("symbols", code)))

    def statistics(self, text: str) -> TermStatistics:
        return TermStatistics.of(text, self._held + len(self._unfiled.numbers), self._languages, self._count)

    def best(self, weights: Weights, count: int, allowed: FilterMask | None) -> dict[int, float]:
        """Return the BM25 scores of the best passages, best first."""
        found = self._run(self._any_term(weights), count, allowed)
        if unfiled := {n: score for n, score in self._unfiled.scores(weights).items() if _passes(n, allowed)}:
            return dict(sorted(_joined(found, unfiled).items(), key=itemgetter(1), reverse=True)[:count])
        return found

    def scores(self, weights: Weights, numbers: list[int]) -> dict[int, float]:
        """Return the BM25 scores of those among some passages that match at all."""
        unfiled = {number: score for number, score in self._unfiled.scores(weights).items() if number in numbers}
        return _joined(self._run(_among(self._any_term(weights), numbers), len(numbers) + 1), unfiled)

    def holders(self, words: Sequence[Sequence[str]], count: int, allowed: FilterMask | None = None) -> list[int]:
        """Return up to `count` passages that have every word, each in any one of its terms."""
        words = [[term for term in terms if self._count(("terms", term))] for terms in words]
        if not all(words):
            return []
        each = [(Occur.Must, _any(_term(("terms", term)) for term in terms)) for terms in words]
        unfiled = (number for number in self._unfiled.holders(words) if _passes(number, allowed))
        return [*dict.fromkeys([*self._run(Query.boolean_query(each), count, allowed), *unfiled])][:count]

    def _count(self, term: Term) -> int:
        filed = self._filed(*term) if self._has_labels or term[0] != "labels" else 0
        return filed + len(self._unfiled.postings.get(term, ()))

    def _any_term(self, weights: Weights) -> Query:
        """tantivy multiplies each term by its rarity in these files alone, so that is divided out."""
        counts = ((term, self._filed(*term)) for term in weights)
        return _any(_term(term, weights[term] / rarity(count, self._held)) for term, count in counts if count)

    def _run(self, query: Query, count: int, allowed: FilterMask | None = None) -> dict[int, float]:
        if allowed is not None:
            # To name every passage of a broad filter costs more than to look deeper without it.
            depth = 4 * count
            while depth < len(allowed.numbers) // 4:
                found = self._run(query, depth)
                passing = [(n, score) for n, score in found.items() if n < len(allowed.mask) and allowed.mask[n]]
                if len(passing) >= count or len(found) < depth:
                    return dict(passing[:count])
                depth *= 8
            query = _among(query, allowed.numbers.tolist())
        most = min(count + len(self._lingering), self._searcher.num_docs + 1)
        hits = self._searcher.search(query, most, count=False).hits
        numbers: Any = self._searcher.fast_field_values("number", [address for _, address in hits])
        scored = zip(numbers, map(itemgetter(0), hits), strict=True)
        return dict(
            islice((own for own in scored if own[0] not in self._lingering), count) if self._lingering else scored
        )


class _Unfiled:
    """Scores a few passages as tantivy would if they were in its files."""

    def __init__(self, passages: list[tuple[int, KeywordFields]], totals: list[int]) -> None:
        self.numbers = [number for number, _ in passages]
        self.postings: dict[Term, dict[int, float]] = {}
        """For each term, what it adds to each passage's score at a weight of 1."""
        for number, fields in passages:
            for field, text, total in zip(_FIELDS, fields, (*totals[1:], 0), strict=True):
                terms = text.split()
                length = _stored_length(len(terms)) * totals[0] / total if total else 1
                for term, count in Counter(terms).items():
                    saturated = count * (_K1 + 1) / (count + _K1 * (1 - _B + _B * length))
                    self.postings.setdefault((field, term), {})[number] = saturated

    def scores(self, weights: Weights) -> dict[int, float]:
        found: dict[int, float] = {}
        for term, weight in weights.items() if self.numbers else ():
            for number, score in self.postings.get(term, {}).items():
                found[number] = found.get(number, 0) + weight * score
        return found

    def holders(self, words: Sequence[Sequence[str]]) -> list[int]:
        return [
            number
            for number in self.numbers
            if all(any(number in self.postings.get(("terms", term), ()) for term in terms) for terms in words)
        ]


def _joined(filed: dict[int, float], unfiled: dict[int, float]) -> dict[int, float]:
    """Join the two parts' scores. Those that differ only by tantivy's rounding are made equal, so that they tie."""
    return filed | {
        number: next(
            (other for other in filed.values() if math.isclose(score, other, rel_tol=1e-5, abs_tol=2e-6)), score
        )
        for number, score in unfiled.items()
    }


def _stored_length(length: int) -> int:
    """Round a field's length as tantivy does, which keeps four bits of what it has beyond 24."""
    dropped = max(0, max(0, length - 24).bit_length() - 4)
    return 24 + ((length - 24) >> dropped << dropped)


def _passes(number: int, allowed: FilterMask | None) -> bool:
    return allowed is None or bool(allowed.mask[number])


def _term(term: Term, weight: float = 1) -> Query:
    query = Query.term_query(SCHEMA, *term, "basic" if term[0] == "symbols" else "freq")
    return query if weight == 1 else Query.boost_query(query, weight)


def _any(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _among(query: Query, numbers: list[int]) -> Query:
    named = Query.const_score_query(Query.term_set_query(SCHEMA, "number", numbers), 0)
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, named)])
