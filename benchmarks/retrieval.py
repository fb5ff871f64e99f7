"""Retrieval quality with default settings: BEIR sets, questions across languages, and a check against MTEB."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import parser, print_header, print_row, read_jsonl
from semsearch import Document, Index
from semsearch.evaluation.beir import read_beir
from semsearch.evaluation.ranking import ranking_metrics
from semsearch.evaluation.retrieval import retrieval_metrics

QUESTION_LANGUAGES = ["en", "de", "es", "zh", "ru", "hi", "ar", "th"]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def ndcg(index, data, mode):
    return retrieval_metrics(index, data, mode)["ndcg@10"]


def beir(data: Path, work: Path) -> None:
    print_header("nDCG@10", "keyword", "dense", "hybrid", "dense, float32", "hybrid, float32")
    for name in ("scifact", "cranfield", "cisi"):
        retrieval, scores = read_beir(data / name, "test"), []
        for precision, modes in (("auto", ["keyword", "dense", "hybrid"]), ("fp32", ["dense", "hybrid"])):
            with Index.create(work / f"{name}-{precision}", precision=precision, exist_ok=True) as index:
                index.sync(retrieval.corpus)
                scores += [ndcg(index, retrieval, mode) for mode in modes]
        print_row(name, *scores)


def xquad(data: Path, work: Path) -> None:
    """Every third question served for tuning the fusion, and is left out."""
    questions = []
    for language in QUESTION_LANGUAGES:
        every = read_beir(data / "xquad" / language, "test")
        kept = {id: text for number, (id, text) in enumerate(every.queries.items()) if number % 3}
        questions.append(replace(every, queries=kept))
    print_header("XQuAD nDCG@10, questions in", *QUESTION_LANGUAGES)
    for languages in (["en"], ["en", "de", "zh"]):
        corpora = [read_jsonl(data / "xquad" / language / "corpus.jsonl") for language in languages]
        rows = [versions[number % len(languages)] for number, versions in enumerate(zip(*corpora, strict=True))]
        with Index.create(work / f"xquad-{'-'.join(languages)}", exist_ok=True) as index:
            index.add(Document(row["_id"], row["text"]) for row in rows)
            for mode in ("dense", "hybrid"):
                print_row(f"{' + '.join(languages)} paragraphs, {mode}", *(ndcg(index, q, mode) for q in questions))


def mteb(data: Path, work: Path) -> None:
    """MTEB cuts each abstract off at the model's 256 tokens. Doing the same checks the metric itself."""
    from sentence_transformers import SentenceTransformer

    retrieval = read_beir(data / "scifact", "test")
    print_header("SciFact, all-MiniLM-L6-v2, dense", "nDCG@10")
    with Index.create(work / "scifact-minilm", MINILM, exist_ok=True) as index:
        index.sync(retrieval.corpus)
        print_row("semsearch: every passage, int8", ndcg(index, retrieval, "dense"))
    corpus, model = read_jsonl(retrieval.corpus), SentenceTransformer(MINILM)
    documents = model.encode([f"{row['title']} {row['text']}" for row in corpus], batch_size=8)
    best = np.argsort(-model.encode(list(retrieval.queries.values())) @ documents.T)[:, :10]
    scores = [
        ranking_metrics([corpus[row]["_id"] for row in rows], retrieval.grades[id])["ndcg@10"]
        for id, rows in zip(retrieval.queries, best, strict=True)
    ]
    print_row("sentence-transformers: first 256 tokens, float32", float(np.mean(scores)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (xquad, beir, mteb)}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts)
    options.add_argument("--work", type=Path, help="keep the indexes in this folder, for the next run")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments.data, arguments.work or Path(scratch))
