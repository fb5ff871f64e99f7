"""Judge an adapted model as it would be used: in a real hybrid search, and above all on the user's own marks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np

from semsearch.document import Document
from semsearch.encoding import BACKGROUND_TEXTS, Background, BaseEncoder
from semsearch.evaluation import Measurement, mean_score, measure_rankings
from semsearch.index import Index, without_shortness
from semsearch.training.adaptation.material import MARKS, Material
from semsearch.training.report.gate import Verdict, compare

_LOWEST_WEIGHT = 0.6
_DEPTH = 30
_MARKS_LEEWAY = 0.01


@contextmanager
def trials_under(encoder: BaseEncoder, material: Material) -> Iterator[Callable[[float], list[Measurement]]]:
    """Index the trials' corpus with a model. Yield a function that measures each trial under a keyword weight."""
    corpus, asked = material.corpus, [trial.answers for trial in material.trials]
    background = Background.of(encoder.encode(BACKGROUND_TEXTS, "document"))  # Training has changed it.
    queries = [without_shortness(list(own), encoder.encode(list(own), "query"), background) for own in asked]
    documents = len({own.id for own in corpus})

    def measure(answers: dict[str, dict[str, float]], vectors: np.ndarray, weight: float) -> Measurement:
        results = index.search_many(answers, _DEPTH, vectors=vectors, keyword_weight=weight)
        rankings = [list(dict.fromkeys(corpus[int(hit.id)].id for hit in hits)) for hits in results]
        return measure_rankings(rankings, list(answers.values()), documents)

    with TemporaryDirectory() as folder, Index.create(folder, dimension=encoder.dimension, device="cpu") as index:
        vectors = encoder.encode([own.text for own in corpus], "document")
        index.add((Document(str(place), own.text) for place, own in enumerate(corpus)), vectors)
        yield lambda weight: [measure(*trial, weight) for trial in zip(asked, queries, strict=True)]


def lowered_weight(weight: float, before: Sequence[Measurement], after: Sequence[Measurement]) -> float:
    """Lower the keyword weight in step with the errors that dense search has stopped making on questions.

    The first trial is left out: its crops are not what people ask, and say nothing about their keywords.
    """
    if len(before) < 2 or mean_score(before[1:]) == 1:
        return weight
    errors_left = (1 - mean_score(after[1:])) / (1 - mean_score(before[1:]))
    return min(weight, round(max(_LOWEST_WEIGHT, weight * errors_left), 2))


def verdict_on(material: Material, before: Sequence[Measurement], after: Sequence[Measurement]) -> Verdict:
    """No gain on made-up queries makes up for a loss on real ones."""
    verdict = compare([trial.name for trial in material.trials], before, after, seed=0)
    if any(each.data == MARKS and each.after < each.before - _MARKS_LEEWAY for each in verdict.each):
        return replace(verdict, objection="it does worse on the queries that you have marked")
    return verdict
