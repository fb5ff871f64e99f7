"""What reranking gains, how well `weak` tells an answer from none, and how other models compare."""

import random
import string
import time
from pathlib import Path

import numpy as np

from benchmarks.common import Setup, print_header, print_row, read_jsonl, run
from benchmarks.corpora import beir_index, judged_questions, ndcgs, xquad_index, xquad_questions
from benchmarks.retrieval import LANGUAGES
from semsearch import SEARCH_MODEL, Encoder, Index

COLLECTIONS = ["scifact", "cranfield", "cisi"]
MODELS = [
    SEARCH_MODEL,
    *(
        f"ibm-granite/granite-embedding-{own}"
        for own in ("97m-multilingual-r2", "278m-multilingual", "small-english-r2")
    ),
    "sentence-transformers/all-MiniLM-L6-v2",
]


def rerank(setup: Setup) -> None:
    print_header("nDCG@10", "hybrid", "reranked", "seconds a query")
    for name in COLLECTIONS:
        with beir_index(setup, name) as index:
            questions = judged_questions(setup.data / name)[: setup.size(1000, least=2)]
            plain, started = ndcgs(index, questions).mean(), time.perf_counter()
            again = ndcgs(index, questions, rerank=setup.extra.reranker or True).mean()
            print_row(name, plain, again, f"{(time.perf_counter() - started) / len(questions):.1f}")


def weak_share(index: Index, queries: list[str]) -> str:
    return f"{np.mean([all(hit.weak for hit in hits) for hits in index.search_many(queries)]):.1%}"


def weak(setup: Setup) -> None:
    rng, xquad = random.Random(1), {own: [text for text, _ in xquad_questions(setup.data, own)] for own in LANGUAGES}
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(2000)]
    gibberish = [" ".join(rng.sample(words, rng.randint(1, 5))) for _ in range(setup.size(300))]
    foreign = [text for own in LANGUAGES[1:] for text in xquad[own][::4]]
    print_header(
        "All hits are weak in", "its own questions", "XQuAD's, in English", "in seven other languages", "gibberish"
    )
    for name in COLLECTIONS:
        with beir_index(setup, name) as index:
            own = [text for text, _ in judged_questions(setup.data / name)]
            print_row(name, *(weak_share(index, queries) for queries in (own, xquad["en"], foreign, gibberish)))
    print_header("All hits are weak, for questions in", *LANGUAGES)
    with xquad_index(setup, ["en"]) as index:
        print_row("XQuAD's English paragraphs", *(weak_share(index, queries) for queries in xquad.values()))


def models(setup: Setup) -> None:
    """XQuAD's English paragraphs are asked in German, Chinese, Arabic and Hindi."""
    print_header("Hybrid nDCG@10", "Cranfield", "CISI", "XQuAD across languages", "passages a second")
    texts = [row["text"] for row in read_jsonl(setup.data / "xquad" / "en" / "corpus.jsonl")]
    foreign = [each for own in ("de", "zh", "ar", "hi") for each in xquad_questions(setup.data, own)[::2]]
    for model in [setup.model] if setup.model else MODELS:
        scores = []
        for name in COLLECTIONS[1:]:
            with beir_index(setup, name, model) as index:
                scores.append(ndcgs(index, judged_questions(setup.data / name)).mean())
        with beir_index(setup, "xquad/en", model) as index:
            scores.append(ndcgs(index, foreign).mean())
        (encoder := Encoder(model)).encode(texts[:8], "document")
        started = time.perf_counter()
        encoder.encode(texts, "document")
        print_row(Path(model).name, *scores, f"{len(texts) / (time.perf_counter() - started):.0f}")


if __name__ == "__main__":
    run(__doc__, models, rerank, weak, reranker={"help": "in place of the default cross-encoder"})
