"""Judge an adapted model as it would be used: in a real hybrid search, and above all on the user's own marks."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory

from semsearch.document import Document
from semsearch.encoding import BaseEncoder
from semsearch.evaluation import Measurement, measure_rankings
from semsearch.index import Index
from semsearch.training.adaptation.material import MARKS, Material
from semsearch.training.report.gate import Verdict, compare

log = logging.getLogger(__name__)
_DEPTH = 30
_MARKS_LEEWAY = 0.01


def run_trials(encoder: BaseEncoder, material: Material, weights: Sequence[float]) -> dict[float, list[Measurement]]:
    """Return the measurement of each trial, under each keyword weight."""
    corpus, found = material.corpus, defaultdict(list)
    with TemporaryDirectory() as folder, Index.create(folder, dimension=encoder.dimension, device="cpu") as index:
        vectors = encoder.encode([own.text for own in corpus], "document")
        index.add((Document(str(place), own.text) for place, own in enumerate(corpus)), vectors)
        for _, answers in material.trials:
            vectors = encoder.encode(list(answers), "query")
            for weight in weights:
                results = index.search_many(answers, _DEPTH, vectors=vectors, keyword_weight=weight)
                rankings = [list(dict.fromkeys(corpus[int(hit.id)].id for hit in hits)) for hits in results]
                found[weight].append(
                    measure_rankings(rankings, list(answers.values()), len({own.id for own in corpus}))
                )
    log.debug("%s", {w: [round(m.metrics["ndcg@10"], 3) for m in own] for w, own in found.items()})
    return found


def verdict_on(material: Material, before: Sequence[Measurement], after: Sequence[Measurement]) -> Verdict:
    """No gain on made-up queries makes up for a loss on real ones."""
    verdict = compare([trial.name for trial in material.trials], before, after, seed=0)
    if any(each.data == MARKS and each.after < each.before - _MARKS_LEEWAY for each in verdict.each):
        return replace(verdict, objection="it does worse on the queries that you have marked")
    return verdict
