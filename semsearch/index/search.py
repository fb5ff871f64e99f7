"""Answer one query from one snapshot."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from semsearch.encoding.unit import unit_rows
from semsearch.index import store
from semsearch.index.fusion import CANDIDATES, LEADERS, Fusion, Scale, lifted
from semsearch.index.hits import DIGITS, Candidate, Hit, Limits, Scored, choose, ranked, read_hit
from semsearch.index.library import NoDocumentError
from semsearch.index.snapshots import Snapshot
from semsearch.index.vector_file import cosines as cosines_with

RERANKED = 30


def search(
    snapshot: Snapshot,
    text: str,
    vector: np.ndarray | None,
    limits: Limits,
    rerank: Callable[[str, Sequence[str]], np.ndarray] | None = None,
) -> list[Hit]:
    """Use the sides that the snapshot has: vectors, keywords or both."""
    candidates = _best(snapshot, text, vector, replace(limits, k=max(limits.k, RERANKED)) if rerank else limits)
    hits = [read_hit(snapshot.db, candidate) for candidate in candidates]
    if not (rerank and hits):
        return hits
    inputs = [hit.text if (hit.heading or "") in hit.text else f"{hit.heading}\n\n{hit.text}" for hit in hits]
    rescored = (c._replace(score=score) for c, score in zip(candidates, rerank(text, inputs).tolist(), strict=True))
    return [read_hit(snapshot.db, each) for each in choose(sorted(rescored, key=lambda c: c.rank), limits)]


def similar(snapshot: Snapshot, id: str, start: int | None, limits: Limits) -> list[Hit]:
    """Search by stored vectors. In an index of one document, its other passages are all there is to find."""
    assert snapshot.vectors
    starts = store.passage_starts(snapshot.db, id)
    if not starts:
        raise NoDocumentError(id)
    own = list(starts) if start is None else [max((n for n, at in starts.items() if at <= start), default=min(starts))]
    [vector] = unit_rows(snapshot.vectors.vectors(own).sum(axis=0, keepdims=True))
    is_alone = snapshot.state.documents == 1
    limits = replace(limits, per_document=0, left_out={*own}) if is_alone else replace(limits, left_out={*starts})
    return search(snapshot, "", vector, limits)


def _best(snapshot: Snapshot, text: str, vector: np.ndarray | None, limits: Limits) -> list[Candidate]:
    """Look ever deeper into both rankings, until no passage further down could change the answer."""
    if not (limits := replace(limits, k=_most_hits(snapshot, limits))).k:
        return []
    is_hybrid = snapshot.vectors and snapshot.keywords
    depth = max(CANDIDATES if is_hybrid else 0, 2 * limits.k)
    while True:
        cosines: dict[int, float] = {}
        if snapshot.vectors and vector is not None:
            cosines = snapshot.vectors.nearest(vector, depth, limits.allowed)
        bm25 = snapshot.keywords.best(text, depth, limits.allowed) if snapshot.keywords else {}
        last_cosine, last_bm25 = (min(side.values(), default=0) for side in (cosines, bm25))
        if is_hybrid and vector is not None:
            scored, fusion = _fuse(snapshot, text, vector, limits, cosines, bm25)
            unseen = float(fusion.scores(np.array(last_cosine), np.array(last_bm25 if len(bm25) == depth else 0)))
        else:
            side, unseen = (cosines, last_cosine) if snapshot.vectors else (bm25, last_bm25)
            scores = _array(side.values())
            scored = Scored(np.array(list(side), dtype=np.int64), scores, scores if snapshot.vectors else None)
        chosen = choose(ranked(snapshot.db, scored, limits), limits)
        is_exhausted = len(cosines if snapshot.vectors else bm25) < depth
        is_too_far = limits.min_similarity is not None and last_cosine < limits.min_similarity
        if is_exhausted or is_too_far or (len(chosen) == limits.k and chosen[-1].score > round(unseen, DIGITS)):
            return chosen
        depth *= 4


def _most_hits(snapshot: Snapshot, limits: Limits) -> int:
    """To look for ten hits among five long documents that may give one each would read the whole index."""
    allowed = limits.allowed
    documents = allowed.documents if allowed else snapshot.state.documents
    documents -= any(not allowed or allowed.mask[number] for number in limits.left_out)
    return min(limits.k, limits.per_document * documents) if limits.per_document else limits.k


def _fuse(
    snapshot: Snapshot, text: str, vector: np.ndarray, limits: Limits, dense: dict[int, float], bm25: dict[int, float]
) -> tuple[Scored, Fusion]:
    assert snapshot.keywords and snapshot.vectors
    query = f"SELECT number, language FROM passages WHERE number {store.IN_LIST} ORDER BY number"
    languages = dict(snapshot.db.execute(query, [json.dumps([*dense, *bm25])]))
    matched = [number for number in bm25 if number in languages]
    fusion = Fusion(
        dense=Scale.of(list(dense.values())),
        keyword=Scale.of([bm25[number] for number in matched], floor_if_few=0 if len(bm25) < CANDIDATES else None),
        coverage=snapshot.keywords.coverage(text),
    )
    language = next(filter(None, map(languages.get, matched)), None)
    is_foreign = np.array([bool(language and own and own != language) for own in languages.values()], dtype=bool)
    if is_foreign.any() and snapshot.keywords.has_all_terms(text, limits.allowed):
        is_foreign[:] = False  # A match of the whole query is trusted as it is.
    if len(bm25) >= CANDIDATES and min(bm25.values()) > fusion.keyword.floor:  # A tie ran past the end of the list.
        bm25 = bm25 | snapshot.keywords.scores(text, list(dense))
    unscored = [number for number in matched if number not in dense]
    dense = dense | dict(zip(unscored, cosines_with(snapshot.vectors.vectors(unscored), vector).tolist(), strict=True))
    sides = dense, bm25, snapshot.keywords.named(text)
    cosines, keyword, named = (_array(side.get(number, 0) for number in languages) for side in sides)
    numbers = np.array(list(languages), dtype=np.int64)
    scores = fusion.scores(cosines, keyword, is_foreign, named).round(DIGITS)
    if len(scores) >= CANDIDATES:  # Among fewer, a passage's nearest need not be like it.
        leaders = np.sort(np.argsort(-scores, kind="stable")[:LEADERS])
        scores[leaders] = lifted(scores[leaders], snapshot.vectors.vectors(numbers[leaders].tolist()))
    return Scored(numbers, scores, cosines), fusion


def _array(values: Iterable[float]) -> np.ndarray:
    return np.fromiter(values, dtype=float)
