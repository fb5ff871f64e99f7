"""What each fitted rule gains, on data that it was not fitted to. A rule is switched off by patching its code."""

import random
import re
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.common import Setup, print_header, print_row, read_jsonl, read_rows, run, timed
from benchmarks.corpora import beir_index, blends, embedded, judged_questions, ndcgs, xquad_index, xquad_questions
from semsearch import Document, Index
from semsearch.index.search import ranking as rankings
from semsearch.index.search.fusion import fuse
from semsearch.vectors import file, ivf
from semsearch.vectors.ivf import IvfSearcher

WITHOUT_RANKING_RULE = {
    "the lift": partial(patch, "semsearch.index.search.fusion._LIFT", 0),
    "the foreign-passage rule": partial(
        patch.object, rankings, "fuse", lambda pool, weight: fuse(replace(pool, is_foreign=False), weight)
    ),
}
WITHOUT_IVF_RULE = {
    "with all": {},
    "without `centroid_gap`": {"centroid_gap": 2},
    "without `outlier_cosine`": {"outlier_cosine": -1},
    "without `margin`": {"margin": 100},
}


def ranking(setup: Setup) -> None:
    """The rules were fitted to SciFact's train split, and to a third of XQuAD in English, German and Chinese."""
    print_header(
        "Hybrid search in", "nDCG@10", *(f"gain from {name}, with its 95% interval" for name in WITHOUT_RANKING_RULE)
    )
    sets = {
        name: (beir_index(setup, name), judged_questions(setup.data / name))
        for name in ("scifact", "cranfield", "cisi")
    }
    for languages in (["es", "ru", "ar"], ["de", "es"]):
        questions = [each for language in languages for each in xquad_questions(setup.data, language)]
        sets[f"XQuAD, {' + '.join(languages)}"] = xquad_index(setup, languages), questions
    for name, (index, questions) in sets.items():
        scores, cells = ndcgs(index, questions), []
        for without in WITHOUT_RANKING_RULE.values():
            with without():
                gains = scores - ndcgs(index, questions)
            cells.append(f"{gains.mean():+.3f} ± {1.96 * gains.std() / len(gains) ** 0.5:.3f}")
        print_row(name, scores.mean(), *cells)


def approximate(setup: Setup) -> None:
    """The rules were fitted to STS and Quora sentences under the default model."""
    paths = sorted(setup.data.glob("bucc2018-sample/*/??.tsv"))
    texts = list(dict.fromkeys(row["text"] for path in paths for row in read_rows(path)))
    random.Random(0).shuffle(texts)
    count, abstracts = setup.size(400), read_jsonl(setup.data / "scifact" / "corpus.jsonl")
    held_out, wikipedia = np.split(embedded(setup, "bucc", texts), [count])
    questions = [text for text, _ in xquad_questions(setup.data, "en")][:count]
    science = list(dict.fromkeys(part for row in abstracts for part in re.split(r"(?<=\.) ", row["text"])))
    words = list(dict.fromkeys(word for text in questions for word in text.lower().split() if len(word) > 5))[:count]
    minilm = setup.model or "sentence-transformers/all-MiniLM-L6-v2"
    asked = {"held-out sentences": held_out, "single words": embedded(setup, "words", words)}
    print_header("Vectors", "Queries", *(f"{name}: recall at 10, median ms" for name in WITHOUT_IVF_RULE))
    compare(setup, "BUCC", wikipedia, asked)
    compare(setup, "blends of BUCC", blends(wikipedia, setup.size(1_000_000))[0], asked)
    asked = {"off-topic questions": embedded(setup, "questions", questions, minilm)}
    compare(setup, "SciFact under MiniLM", embedded(setup, "science", science, minilm), asked)


def compare(setup: Setup, name: str, vectors: np.ndarray, asked: dict[str, np.ndarray]) -> None:
    with Index.create(setup.work / name, dimension=vectors.shape[1], exist_ok=True) as index:
        if not len(index):
            with patch("semsearch.vectors.writer.EXACT_ROWS", setup.size(20_000, least=20)):
                index.add((Document(str(number), "") for number in range(len(vectors))), vectors)
    for kind, queries in asked.items():
        tenths, cells = [np.partition(vectors @ query, -10)[-10] - 1e-4 for query in queries], []
        for change in WITHOUT_IVF_RULE.values():
            changed = patch.object(
                file, "IvfSearcher", lambda own, tuning, codes, c=change: IvfSearcher(own, replace(tuning, **c), codes)
            )
            with (
                changed,
                patch.object(ivf, "_CROWDED_CANDIDATES", 0 if "margin" in change else ivf._CROWDED_CANDIDATES),
                Index.open(index.path) as opened,
            ):
                opened.search_many(vectors=queries)
                results = [timed(opened.search, vector=query) for query in queries]
            found = (
                vectors[[int(hit.id) for hit in hits]] @ query
                for (hits, _), query in zip(results, queries, strict=True)
            )
            recall = np.mean([np.sum(own >= tenth) / 10 for own, tenth in zip(found, tenths, strict=True)])
            cells.append(f"{recall:.3f}, {np.median([ms for _, ms in results]):.2f}")
        print_row(f"{len(vectors):,}: {name}", kind, *cells)


if __name__ == "__main__":
    run(__doc__, ranking, approximate)
