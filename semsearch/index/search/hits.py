"""Turn scored passages into hits, reading only as many as are needed, and pick the excerpt that a person sees."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from semsearch.index.search.corpus import Corpus
from semsearch.index.store import StoredPassage
from semsearch.sources import is_code
from semsearch.text import Originals, matching_spans

SCORE_DIGITS = 6
"""Scores are rounded, so that ties are ties whichever routine computed them."""

_EXCERPT_LENGTH = 360
_SEARCHED = 20_000
_UNDERLINE = re.compile(r"\A([=~^*#-])\1{2,}\n")

Pieces = list[tuple[str, bool]]
"""A text in pieces, each with whether it is one of the query's words."""


@dataclass(slots=True)  # Frozen, it would take several times as long to make.
class Hit:
    """A passage that answers a query."""

    id: str
    score: float
    """Orders the hits of one query, and means nothing across queries."""
    similarity: float | None
    """The cosine between query and passage. None in keyword mode."""
    text: str
    path: str | None
    line: int | None
    page: int | None
    heading: str | None
    start: int
    """`start` and `end` are character offsets into the document's stored text."""
    end: int
    metadata: dict[str, Any]
    weak: bool = False
    """Whether nothing suggests that it is about the query. It is then only the closest that there is."""
    index: str = field(default="", compare=False)
    """The path of the index that it is from."""


@dataclass(frozen=True, slots=True)
class Limits:
    """A `Selection` as it applies to the indexes just now."""

    k: int
    per_document: int
    min_similarity: float | None
    keyword_weight: float
    passages: int
    """How many the indexes hold."""
    is_left_out: Callable[[StoredPassage], bool] | None = None


class Ranking(NamedTuple):
    """Passages by falling score."""

    numbers: list[int]
    scores: list[float]
    similarities: Sequence[float | None]
    unseen: float
    """The highest score that a passage further down could have."""

    @classmethod
    def each_of(
        cls,
        numbers: np.ndarray,
        scores: np.ndarray,
        cosines: np.ndarray | None,
        unseen: Iterable[float],
        limits: Limits,
    ) -> Iterator["Ranking"]:
        """The arrays have a row for each query, best first."""
        rounded = scores.astype(float).round(SCORE_DIGITS)
        # Stored in half precision, a vector's cosine with itself can come out just over 1.
        shown = (
            np.full(scores.shape, None) if cosines is None else cosines.astype(float).round(SCORE_DIGITS).clip(max=1)
        )
        columns = [each.tolist() for each in (numbers, rounded, shown)]
        if cosines is not None and limits.min_similarity is not None:
            is_kept = cosines >= limits.min_similarity
            columns = [list(map(list, map(compress, column, is_kept))) for column in columns]
        return map(cls, *columns, unseen)


ScoredPassage = tuple[float, float | None, StoredPassage]
"""A passage with its score and similarity."""


def by_rank(candidate: ScoredPassage) -> tuple[float, str, int]:
    """Sort key: by falling score, and then by id."""
    return -candidate[0], candidate[2].id, candidate[2].number


class PassageCache:
    """The passages that one batch of queries looks at, each read from the store once."""

    def __init__(self, corpus: Corpus, paths: Sequence[str]) -> None:
        self._corpus, self._paths = corpus, paths
        self._read: dict[int, StoredPassage | None] = {}

    def load(self, numbers: Iterable[int]) -> None:
        if missing := sorted(set(numbers).difference(self._read)):
            self._read |= dict.fromkeys(missing)
            self._read.update((passage.number, passage) for passage in self._corpus.passages(missing))

    def ranked(self, ranking: Ranking, k: int) -> Iterator[ScoredPassage]:
        """Yield a ranking's passages in order, without the extra ones that the keyword index may hold."""
        numbers, scores, similarities, _ = ranking
        start = 0
        while start < len(numbers):
            end = min(2 * start + k, len(numbers))
            while end < len(numbers) and scores[end] == scores[end - 1]:  # Ties are read together, to be sorted.
                end += 1
            self.load(numbers[start:end])
            found = zip(
                scores[start:end], similarities[start:end], map(self._read.get, numbers[start:end]), strict=True
            )
            part: list[Any] = [candidate for candidate in found if candidate[2]]
            yield from part if len(set(scores[start:end])) == end - start else sorted(part, key=by_rank)
            start = end

    def hits(self, candidates: Iterable[ScoredPassage], weak: Collection[int]) -> list[Hit]:
        return [
            Hit(
                p.id, score, similarity, self.text(p), p.path, p.line, p.page, p.heading, p.start, p.end,
                {} if p.metadata == "{}" else json.loads(p.metadata), p.number in weak,
                self._paths[p.number % len(self._paths)],
            )
            for score, similarity, p in candidates
        ]  # fmt: skip

    def text(self, passage: StoredPassage) -> str:
        return passage.text or self._corpus.text(passage)


def choose_hits(candidates: Iterable[ScoredPassage], limits: Limits) -> list[ScoredPassage]:
    """Take the best `k`, within the cap for each document. A better hit's copy in another format goes last."""
    chosen: list[ScoredPassage] = []
    copies: list[ScoredPassage] = []
    originals, k, most = Originals(), limits.k, limits.per_document
    counts: dict[int, int] = {}
    for candidate in candidates:
        passage = candidate[2]
        if limits.is_left_out and limits.is_left_out(passage):
            continue
        counts[passage.document] = count = counts.get(passage.document, 0) + 1
        if 0 < most < count:
            continue
        if passage.sketch and originals.is_copy(passage.path or "", passage.sketch):
            copies.append(candidate)
            continue
        chosen.append(candidate)
        if len(chosen) == k:
            return chosen
    drop = max(0, copies[0][0] - chosen[-1][0]) + 10**-SCORE_DIGITS if copies else 0
    return [*chosen, *((round(score - drop, SCORE_DIGITS), similarity, own) for score, similarity, own in copies)][:k]


def excerpt(hit: Hit, query: str) -> Pieces:
    """Return the stretch of a passage that has most of the query's words. Only code keeps its lines."""
    keeps_lines = is_code(hit.path or "")
    text = hit.text[:_SEARCHED].expandtabs(4) if keeps_lines else " ".join(_below_heading(hit)[:_SEARCHED].split())
    spans = list(matching_spans(text, query))

    def words_shown(start: int) -> int:
        return len({text[a:b].lower() for a, b in spans if start <= a and b <= start + _EXCERPT_LENGTH})

    starts = [0, *(min(a - _EXCERPT_LENGTH // 4, len(text) - _EXCERPT_LENGTH) for a, _ in spans[:200])]
    start = max((start for start in starts if start >= 0), key=words_shown)
    if start:
        start = text.rfind("\n", max(0, start - 100), start) + 1 or text.find(" ", start, start + 20) + 1 or start
    end = min(start + _EXCERPT_LENGTH, len(text))
    if end < len(text):
        end = max(text.rfind("\n", end - 80, end), 0) or max(text.rfind(" ", end - 20, end), 0) or end
    marked = {at for a, b in spans for at in range(max(a, start), min(b, end))}
    cuts = [start, *(at for at in range(start + 1, end) if (at in marked) != (at - 1 in marked)), end]
    pieces = [(text[a:b], a in marked) for a, b in pairwise(cuts)]
    return [("…\n" if keeps_lines else "… ", False)] * bool(start) + pieces + [(" …", False)] * (end < len(text))


def _below_heading(hit: Hit) -> str:
    """Return a passage without its heading lines, which are shown separately."""
    lines = hit.text.split("\n")
    for number, line in enumerate(lines[:8] if hit.heading else (), 1):
        if line.strip("# ") == hit.heading:
            return _UNDERLINE.sub("", "\n".join(lines[number:])).strip() or hit.text
    return hit.text
