"""Answer one query from one snapshot."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from semsearch.index import store
from semsearch.index.copies import is_copy
from semsearch.index.fields import Allowed
from semsearch.index.fusion import CANDIDATES, LEADERS, Fusion, Scale, lifted
from semsearch.index.snapshots import Snapshot
from semsearch.index.vector_file import cosines as cosines_with
from semsearch.index.vectors import VectorView

Mode = Literal["hybrid", "dense", "keyword"]
_RERANKED = 30
_DIGITS = 6  # Scores are rounded, so that ties are ties whichever routine computed them.


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Limits:
    k: int
    per_document: int
    min_similarity: float | None
    allowed: Allowed | None
    """The passages that pass the filters. None if there are no filters."""


class _Passage(NamedTuple):
    number: int
    id: str
    language: str | None
    path: str
    sketch: bytes | None


class _Candidate(NamedTuple):
    passage: _Passage
    score: float
    similarity: float | None


def search(
    snapshot: Snapshot,
    text: str,
    vector: np.ndarray | None,
    limits: Limits,
    rerank: Callable[[str, Sequence[str]], np.ndarray] | None = None,
) -> list[Hit]:
    """Use the sides that the snapshot has: vectors, keywords or both."""
    if rerank is None:
        return [_hit(snapshot, candidate) for candidate in _best(snapshot, text, vector, limits)]
    candidates = _best(snapshot, text, vector, replace(limits, k=max(limits.k, _RERANKED)))
    hits = [_hit(snapshot, candidate) for candidate in candidates]
    inputs = [hit.text if (hit.heading or "") in hit.text else f"{hit.heading}\n\n{hit.text}" for hit in hits]
    scores = rerank(text, inputs).tolist() if hits else []
    rescored = [candidate._replace(score=score) for candidate, score in zip(candidates, scores, strict=True)]
    return [_hit(snapshot, candidate) for candidate in _choose(rescored, limits)]


def _best(snapshot: Snapshot, text: str, vector: np.ndarray | None, limits: Limits) -> list[_Candidate]:
    """Look ever deeper into both rankings, until no passage further down could change the answer."""
    is_hybrid = snapshot.vectors and snapshot.keywords
    depth = max(CANDIDATES if is_hybrid else 0, 2 * limits.k)
    while True:
        cosines: dict[int, float] = {}
        if snapshot.vectors and vector is not None:
            cosines = snapshot.vectors.nearest(vector, depth, limits.allowed)
        bm25 = snapshot.keywords.best(text, depth, limits.allowed) if snapshot.keywords else {}
        passages = _passages(snapshot, [*cosines, *bm25])
        last_cosine, last_bm25 = (min(side.values(), default=0) for side in (cosines, bm25))
        if is_hybrid and vector is not None:
            candidates, fusion = _fuse(snapshot, text, vector, limits, passages, cosines, bm25)
            unseen = fusion.score(last_cosine, last_bm25 if len(bm25) == depth else 0, None)
        else:
            scores, unseen = (cosines, last_cosine) if snapshot.vectors else (bm25, last_bm25)
            candidates = [_Candidate(p, round(scores[n], _DIGITS), cosines.get(n)) for n, p in passages.items()]
        chosen = _choose(candidates, limits)
        is_exhausted = len(cosines if snapshot.vectors else bm25) < depth
        is_too_far = limits.min_similarity is not None and last_cosine < limits.min_similarity
        if is_exhausted or is_too_far or (len(chosen) == limits.k and chosen[-1].score > round(unseen, _DIGITS)):
            return chosen
        depth *= 4


def _fuse(
    snapshot: Snapshot,
    text: str,
    vector: np.ndarray,
    limits: Limits,
    passages: dict[int, _Passage],
    cosines: dict[int, float],
    bm25: dict[int, float],
) -> tuple[list[_Candidate], Fusion]:
    assert snapshot.keywords and snapshot.vectors
    matched = [number for number in bm25 if number in passages]
    language = next(filter(None, (passages[number].language for number in matched)), None)
    is_mixed = any(passage.language not in (None, language) for passage in passages.values())
    if language and is_mixed and snapshot.keywords.has_all_terms(text, limits.allowed):
        language = None
    fusion = Fusion(
        dense=Scale.of(list(cosines.values())),
        keyword=Scale.of([bm25[number] for number in matched], floor_if_few=0 if len(bm25) < CANDIDATES else None),
        coverage=snapshot.keywords.coverage(text),
        language=language,
    )
    if len(bm25) >= CANDIDATES and fusion.keyword(min(bm25.values())) > 0:  # A tie ran past the end of the list.
        bm25 = bm25 | snapshot.keywords.scores(text, list(cosines))
    named, cosines = snapshot.keywords.named(text), dict(cosines)
    unscored = [number for number in matched if number not in cosines]
    cosines.update(zip(unscored, cosines_with(snapshot.vectors.vectors(unscored), vector).tolist(), strict=True))
    candidates = []
    for number, passage in passages.items():
        score = fusion.score(cosines[number], bm25.get(number, 0), passage.language, named.get(number, 0))
        candidates.append(_Candidate(passage, round(score, _DIGITS), cosines[number]))
    return _lift_leaders(snapshot.vectors, candidates), fusion


def _lift_leaders(view: VectorView, candidates: list[_Candidate]) -> list[_Candidate]:
    if len(candidates) < CANDIDATES:  # Among so few, a passage's nearest need not be like it.
        return candidates
    ranked = sorted(candidates, key=_rank)
    leaders = sorted(ranked[:LEADERS], key=lambda candidate: candidate.passage.number)
    vectors = view.vectors([candidate.passage.number for candidate in leaders])
    scores = lifted(np.array([candidate.score for candidate in leaders]), vectors).round(_DIGITS).tolist()
    return [*(c._replace(score=score) for c, score in zip(leaders, scores, strict=True)), *ranked[LEADERS:]]


def _rank(candidate: _Candidate) -> tuple[float, str, int]:
    return -candidate.score, candidate.passage.id, candidate.passage.number


def _choose(candidates: list[_Candidate], limits: Limits) -> list[_Candidate]:
    """Take the best k. A better hit's copy in another format comes only after everything else."""
    chosen: list[_Candidate] = []
    copies: list[_Candidate] = []
    files: dict[str, bytes] = {}
    counts: Counter[str] = Counter()
    for candidate in sorted(candidates, key=_rank):
        passage = candidate.passage
        if limits.min_similarity is not None and (candidate.similarity or 0) < limits.min_similarity:
            continue
        counts[passage.id] += 1
        if 0 < limits.per_document < counts[passage.id]:
            continue
        if passage.sketch and passage.path not in files:
            if any(is_copy(passage.path, passage.sketch, *file) for file in files.items()):
                copies.append(candidate)
                continue
            files[passage.path] = passage.sketch
        chosen.append(candidate)
        if len(chosen) == limits.k:
            return chosen
    drop = max(0, copies[0].score - chosen[-1].score) + 10**-_DIGITS if copies else 0
    return [*chosen, *(copy._replace(score=round(copy.score - drop, _DIGITS)) for copy in copies)][: limits.k]


def _passages(snapshot: Snapshot, numbers: list[int]) -> dict[int, _Passage]:
    """Numbers that SQLite does not know, which the keyword index may hold, drop out here."""
    rows = snapshot.db.execute(
        "SELECT passages.number, id, language, path, sketch FROM passages "
        f"JOIN documents ON documents.number = document WHERE passages.number {store.IN_LIST}",
        [json.dumps(numbers)],
    )
    return {row[0]: _Passage._make(row) for row in rows}


def _hit(snapshot: Snapshot, candidate: _Candidate) -> Hit:
    passage = candidate.passage
    document, byte_start, byte_end, line, page, heading, start, end, metadata = snapshot.db.execute(
        "SELECT document, byte_start, byte_end, line, page, heading, start, end, metadata FROM passages "
        "JOIN documents ON documents.number = document WHERE passages.number = ?",
        [passage.number],
    ).fetchone()
    text = store.read_text(snapshot.db, document, byte_start, byte_end)
    # Stored in half precision, a vector's cosine with itself can come out just over 1.
    similarity = None if candidate.similarity is None else min(1.0, round(candidate.similarity, _DIGITS))
    place = passage.path, line, page, heading, start, end
    return Hit(passage.id, candidate.score, similarity, text, *place, json.loads(metadata))
