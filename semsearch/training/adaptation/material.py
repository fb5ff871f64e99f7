"""Gather what `adapt` learns from, and set aside what it is judged on."""

import logging
import random
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from semsearch.errors import SemsearchError
from semsearch.index import Index, feedback_file
from semsearch.sources import NoQuestionsError, Question, answers_by_question, read_questions
from semsearch.text import document_terms, query_words
from semsearch.training.adaptation.views import FEWEST_WORDS, Lesson, held_out_crop

log = logging.getLogger(__name__)

MARKS = "your marks"
_MOST_PASSAGES = 200_000  # More than any budget trains on.
_FEWEST_PASSAGES = 20
_MOST_HELD_OUT, _MOST_MARKS = 150, 300
_RIVALS, _JUDGED_PASSAGES = 3, 700


class Trial(NamedTuple):
    """Queries to judge a model by."""

    name: str
    answers: dict[str, dict[str, float]]
    """The ids of each query's right documents, with their grades."""


@dataclass(frozen=True, slots=True)
class Material:
    lessons: list[Lesson]
    trials: list[Trial]
    corpus: list[Lesson]
    """What the trials search: their answers, the closest rivals of those, and some passages at random."""


def gather(index: Index, asked: list[Question], rng: random.Random) -> Material:
    marked = _marks(index, rng)
    documents = _documents(index, {question.id for question in (*asked, *marked)})
    lessons = [own for passages in documents.values() for own in passages.values() if len(own.words) >= FEWEST_WORDS]
    if len(lessons) < _FEWEST_PASSAGES:
        raise SemsearchError(
            f"The index has {len(lessons)} passages of a sentence or more, and it takes {_FEWEST_PASSAGES} to learn "
            "from and to prove a gain. Index more, or use `semsearch train` with pairs of your own."
        )
    rng.shuffle(lessons)
    count = _held_out_count(len(lessons))
    crops = [(own, *held_out_crop(own, rng)) for own in lessons[:count]]
    held = {id(own): replace(own, text=rest) for own, _, rest in crops}
    trials = [Trial("held-out passages", answers_by_question([Question(crop, own.id) for own, crop, _ in crops]))]
    homes = {own: _passage_of(own, documents[own.id]) for own in (*asked, *marked)}
    texts = list(dict.fromkeys(own.text for own in rng.sample(asked, len(asked))))
    taught = {own.text for own in asked if id(homes[own]) not in held}
    texts.sort(key=taught.__contains__)  # Those about held-out passages could not be trained on anyway.
    aside = set(texts[: _held_out_count(len(texts))])
    if aside:
        trials.append(Trial("held-out questions", answers_by_question([own for own in asked if own.text in aside])))
    if marked:
        trials.append(Trial(MARKS, answers_by_question(marked)))
    aside.update(question.text for question in marked)
    for question in (own for own in asked if own.text not in aside):
        homes[question].questions.append(question.text)
    wanted = [own for own in (*asked, *marked) if own.text in aside]
    corpus = [*lessons[:count], *(homes[own] for own in wanted)]
    for hits in index.search_many(
        [query for trial in trials[::-1] for query in trial.answers], _RIVALS, mode="keyword"
    ):
        corpus += (documents[hit.id][hit.start] for hit in hits if hit.start in documents.get(hit.id, ()))
    distinct = {id(own): held.get(id(own), own) for own in (*corpus, *lessons[:_JUDGED_PASSAGES])}
    size = max(_JUDGED_PASSAGES, count + len(wanted) + _RIVALS * len(marked))
    return Material(lessons[count:], trials, list(distinct.values())[:size])


def _held_out_count(total: int) -> int:
    return min(_MOST_HELD_OUT, total // 5, max(100, total // 10))


def _marks(index: Index, rng: random.Random) -> list[Question]:
    try:
        marks = read_questions(path, index.get) if (path := feedback_file(index.path)).exists() else []
    except NoQuestionsError:
        return []
    return rng.sample(marks, min(len(marks), _MOST_MARKS))


def _documents(index: Index, needed: set[str]) -> dict[str, dict[int, Lesson]]:
    """Return the passages by document and offset. Of a very large index, return a sample and the needed documents."""
    limit, found = 2**32 * _MOST_PASSAGES / max(1, index.info().passages), defaultdict[str, dict[int, Lesson]](dict)
    for passage in index.passages():
        if passage.id in needed or zlib.crc32(passage.id.encode()) < limit:
            found[passage.id][passage.start] = Lesson.of(passage)
    return found


def _passage_of(question: Question, passages: dict[int, Lesson]) -> Lesson:
    """Return the passage that a question quotes or has the offset of, or else that which has most of its words."""
    if quoted := [own for own in passages.values() if question.passage and own.text.endswith(question.passage[-200:])]:
        return quoted[0]
    if question.start is not None or len(passages) == 1:
        return passages[max((at for at in passages if at <= (question.start or 0)), default=min(passages))]
    terms = {term for word in query_words(question.text) for term in word.terms}
    return max(passages.values(), key=lambda own: len(terms.intersection(document_terms(own.text).split())))
