"""Answer a batch of queries from one index or several. One query is a batch of one."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from semsearch.choices import RERANK_MODEL, Mode
from semsearch.errors import NoDocumentError, SemsearchError
from semsearch.index.derived.bm25 import KeywordQuery, TermStatistics
from semsearch.index.search.corpus import Queries
from semsearch.index.search.fusion import without_shortness
from semsearch.index.search.hits import Hit, Limits
from semsearch.index.search.members import Hold, Members, refuse_other_models
from semsearch.index.search.ranking import ranked_hits
from semsearch.index.search.reader import Reader, Scope, Survey
from semsearch.index.search.request import Selection, clean_queries, usable_mode
from semsearch.index.store import State, StoredPassage
from semsearch.index.write.rows import outside_vectors
from semsearch.processes import side_by_side


def find_hits(
    members: Members, texts: Iterable[str] | None, vectors: Any, mode: Mode, selection: Selection, rerank: bool | str
) -> list[list[Hit]]:
    asked = clean_queries(texts, vectors, needs_text=bool(rerank) or mode == "keyword")
    has_vector = vectors is not None or any(state.model for state in members.states())
    mode = usable_mode(mode, selection, texts is not None, has_vector)
    reranker = members.models.reranker(RERANK_MODEL if rerank is True else rerank).logits if rerank else None
    scope = Scope(vectors=mode != "keyword", keywords=mode != "dense", filter=selection.filter)

    def answer(hold: Hold) -> list[list[Hit]]:
        if scope.vectors:
            refuse_other_models(members.paths, hold.states)
        rows, model = None if vectors is None else outside_vectors(_as_taking_vectors(hold.states[0]), vectors), None
        if rows is not None and len(rows) != len(asked):
            raise SemsearchError(f"There are {len(asked):,} queries and {len(rows):,} vectors.")
        if rows is None and scope.vectors:
            jobs: list[Callable[[], Any]] = [partial(members.embed, hold.states[0], asked), hold.surveys]
            (rows, model), surveys = side_by_side(jobs)
        else:
            rows, surveys = rows if scope.vectors else None, hold.surveys()
        is_corrected = scope.keywords and selection.min_similarity is None
        ranking = without_shortness(asked, rows, model) if rows is not None and model and is_corrected else rows
        statistics = map(TermStatistics.pooled, zip(*(survey.statistics for survey in surveys), strict=True))
        queries = Queries(asked, rows, ranking, list(map(KeywordQuery.of, asked, statistics)), model)
        limits = _limits(selection, [survey.state for survey in surveys] or hold.states)
        return ranked_hits(hold, members.paths, queries, limits, _most_hits(surveys, limits), reranker)

    return members.read(answer, scope, asked)


def find_similar(
    members: Members, places: Sequence[int], id: str, start: int | None, selection: Selection
) -> list[Hit]:
    """Search by a document's stored vectors. If it is the only document, find its other passages.

    It is taken from the first index that has it, of those at these `places`.
    """

    def answer(hold: Hold) -> list[Hit]:
        refuse_other_models(members.paths, hold.states)
        specimens = members.each(Reader.specimen, id, start, selection.filter)
        place, specimen = next(((at, specimens[at]) for at in places if specimens[at]), (0, None))
        if specimen is None:
            raise NoDocumentError(id)
        only = specimen.start if sum(state.documents for state in hold.states) == 1 else None

        def is_own(passage: StoredPassage) -> bool:
            return passage.id == id and passage.number % len(specimens) == place and only in (None, passage.start)

        limits = replace(_limits(selection, hold.states), is_left_out=is_own)
        most = _most_hits(hold.surveys(), limits) - limits.per_document * specimen.passes_filter
        return ranked_hits(hold, members.paths, Queries([""], specimen.vector, specimen.vector), limits, most)[0]

    return members.read(answer, Scope(vectors=True, keywords=False, filter=selection.filter), ())


def _as_taking_vectors(state: State) -> State:
    """Whoever brings their own embedder can also embed a query themselves."""
    return replace(state, model=None) if state.profile else state


def _limits(selection: Selection, states: Sequence[State]) -> Limits:
    """An index of one document has no cap on the hits from one document."""
    per_document = 0 if sum(state.documents for state in states) == 1 else selection.per_document
    weight = states[0].keyword_weight if selection.keyword_weight is None else selection.keyword_weight
    return Limits(selection.k, per_document, selection.min_similarity, weight, sum(state.passages for state in states))


def _most_hits(surveys: Sequence[Survey], limits: Limits) -> float:
    return limits.per_document * sum(own.documents for own in surveys) if surveys and limits.per_document else math.inf
