"""Answer a batch of queries from one snapshot. One query is a batch of one."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from semsearch.encoding.unit import unit_rows
from semsearch.index import store
from semsearch.index.database import IN_LIST
from semsearch.index.fusion import CANDIDATES, LEADERS, Fusion, Scale, lifted
from semsearch.index.hits import DIGITS, Candidate, Hit, Limits, Passages, Ranking, choose, rank
from semsearch.index.library import NoDocumentError
from semsearch.index.snapshots import Snapshot
from semsearch.index.vector_file import cosines as cosines_with
from semsearch.processes import rare_collections

RERANKED = 30
_QUERIES_AT_ONCE, _CANDIDATES_AT_ONCE = 2048, 200_000

Rerank = Callable[[Sequence[tuple[str, str]]], np.ndarray]


@rare_collections()
def search(
    snapshot: Snapshot, texts: Sequence[str], vectors: np.ndarray | None, limits: Limits, rerank: Rerank | None = None
) -> list[list[Hit]]:
    """Use the sides that the snapshot has: vectors, keywords or both."""
    wanted = replace(limits, k=max(limits.k, RERANKED)) if rerank else limits
    wanted = replace(wanted, k=_most_hits(snapshot, wanted))
    depth = max(CANDIDATES if snapshot.vectors and snapshot.keywords else 0, 2 * wanted.k)
    results: list[list[Hit]] = [[] for _ in texts]
    for asking in _parts(range(len(texts) if wanted.k else 0), depth):
        passages = Passages(snapshot.db)
        best = dict(_best(snapshot, texts, vectors, asking, depth, wanted, passages))
        if rerank:
            scores = iter(rerank([(texts[q], _with_heading(passages, c)) for q in best for c in best[q]]).tolist())
            for query, own in best.items():
                scored = ((score, *each[1:]) for score, each in zip(islice(scores, len(own)), own, strict=True))
                best[query] = choose(sorted(scored, key=rank), limits)
        for query, own in best.items():
            results[query] = passages.hits(own)
    return results


def similar(snapshot: Snapshot, id: str, start: int | None, limits: Limits) -> list[Hit]:
    """Search by stored vectors. In an index of one document, its other passages are all there is to find."""
    assert snapshot.vectors
    starts = store.passage_starts(snapshot.db, id)
    if not starts:
        raise NoDocumentError(id)
    own = list(starts) if start is None else [max((n for n, at in starts.items() if at <= start), default=min(starts))]
    vector = unit_rows(snapshot.vectors.vectors(own).sum(axis=0, keepdims=True))
    is_alone = snapshot.state.documents == 1
    limits = replace(limits, per_document=0, left_out={*own}) if is_alone else replace(limits, left_out={*starts})
    return search(snapshot, [""], vector, limits)[0]


def _best(
    snapshot: Snapshot,
    texts: Sequence[str],
    vectors: np.ndarray | None,
    asking: Sequence[int],
    depth: int,
    limits: Limits,
    passages: Passages,
) -> Iterator[tuple[int, list[Candidate]]]:
    """Look ever deeper into the rankings, until no passage further down could change a query's answer."""
    own_vectors = None if vectors is None else vectors[asking]
    rankings = list(_rankings(snapshot, [texts[query] for query in asking], own_vectors, depth, limits))
    passages.load(number for ranking in rankings for number in ranking.numbers[: limits.k])
    unsettled = []
    for query, ranking in zip(asking, rankings, strict=True):
        chosen = choose(passages.ranked(ranking, limits.k), limits)
        if ranking.unseen == -math.inf or (len(chosen) == limits.k and chosen[-1][0] > round(ranking.unseen, DIGITS)):
            yield query, chosen
        else:
            unsettled.append(query)
    for part in _parts(unsettled, 4 * depth):
        yield from _best(snapshot, texts, vectors, part, 4 * depth, limits, passages)


def _rankings(
    snapshot: Snapshot, texts: list[str], vectors: np.ndarray | None, depth: int, limits: Limits
) -> Iterator[Ranking]:
    """Take each side's best `depth` passages. The dense side does that for all queries at once."""
    if snapshot.vectors is None or vectors is None:
        assert snapshot.keywords
        for text in texts:
            bm25 = snapshot.keywords.best(text, depth, limits.allowed)
            unseen = min(bm25.values()) if len(bm25) == depth else -math.inf
            yield from Ranking.each_of(np.array([list(bm25)], int), _array(bm25.values())[None], None, [unseen], limits)
        return
    numbers, cosines = snapshot.vectors.nearest(vectors, depth, limits.allowed)
    last = cosines[:, -1].astype(float) if cosines.shape[1] == depth else np.full(len(texts), -math.inf)
    if limits.min_similarity is not None:
        last[last < limits.min_similarity] = -math.inf
    if snapshot.keywords is None:
        yield from Ranking.each_of(numbers, cosines, cosines, last.tolist(), limits)
        return
    for text, vector, own, scores, last_cosine in zip(texts, vectors, numbers, cosines, last, strict=True):
        bm25 = snapshot.keywords.best(text, depth, limits.allowed)
        columns, fusion = _fuse(
            snapshot, text, vector, limits, dict(zip(own.tolist(), scores.tolist(), strict=True)), bm25
        )
        last_bm25 = min(bm25.values()) if len(bm25) == depth else 0
        unseen = float(fusion.scores(last_cosine, np.array(last_bm25))) if last_cosine > -math.inf else -math.inf
        order = np.argsort(-columns[1])[None]
        yield from Ranking.each_of(columns[0][order], columns[1][order], columns[2][order], [unseen], limits)


def _parts(queries: Sequence[int], depth: int) -> Iterator[Sequence[int]]:
    size = max(1, min(_QUERIES_AT_ONCE, _CANDIDATES_AT_ONCE // max(1, depth)))
    return (queries[start : start + size] for start in range(0, len(queries), size))


def _with_heading(passages: Passages, candidate: Candidate) -> str:
    text, heading = passages.text(candidate[2]), candidate[2].heading
    return text if (heading or "") in text else f"{heading}\n\n{text}"


def _most_hits(snapshot: Snapshot, limits: Limits) -> int:
    """To look for ten hits among five long documents that may give one each would read the whole index."""
    allowed = limits.allowed
    documents = allowed.documents if allowed else snapshot.state.documents
    documents -= any(not allowed or allowed.mask[number] for number in limits.left_out)
    return min(limits.k, limits.per_document * documents) if limits.per_document else limits.k


def _fuse(
    snapshot: Snapshot, text: str, vector: np.ndarray, limits: Limits, dense: dict[int, float], bm25: dict[int, float]
) -> tuple[list[np.ndarray], Fusion]:
    """Return the numbers, scores and cosines of both sides' passages, in no order."""
    assert snapshot.keywords and snapshot.vectors
    query = f"SELECT number, language FROM passages WHERE number {IN_LIST} ORDER BY number"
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
    return [numbers, scores, cosines], fusion


def _array(values: Iterable[float]) -> np.ndarray:
    return np.fromiter(values, dtype=float)
