"""Retrieval quality with default settings: BEIR sets, questions across languages, and a check against MTEB."""

import numpy as np

from benchmarks.common import Setup, print_header, print_row, read_jsonl, run
from benchmarks.corpora import beir_index, judged_questions, ndcg, ndcgs, xquad_index, xquad_questions

LANGUAGES = ["en", "de", "es", "zh", "ru", "hi", "ar", "th"]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def beir(setup: Setup) -> None:
    print_header("nDCG@10", "keyword", "dense", "hybrid", "dense, float32", "hybrid, float32")
    for name in ("scifact", "cranfield", "cisi"):
        questions, scores = judged_questions(setup.data / name), []
        for precision, modes in (("auto", ["keyword", "dense", "hybrid"]), ("fp32", ["dense", "hybrid"])):
            with beir_index(setup, name, precision=precision) as index:
                scores += [ndcgs(index, questions, mode).mean() for mode in modes]
        print_row(name, *scores)


def xquad(setup: Setup) -> None:
    questions = {language: xquad_questions(setup.data, language) for language in LANGUAGES}
    print_header("XQuAD nDCG@10, questions in", *LANGUAGES)
    for languages in (["en"], ["en", "de", "zh"]):
        with xquad_index(setup, languages) as index:
            for mode in ("dense", "hybrid"):
                scores = (ndcgs(index, own, mode).mean() for own in questions.values())
                print_row(f"{' + '.join(languages)} paragraphs, {mode}", *scores)
    scores = []
    for language, own in questions.items():
        with xquad_index(setup, [language]) as index:
            scores.append(ndcgs(index, own, "keyword").mean())
    print_row("paragraphs in the questions' language, keyword", *scores)


def mteb(setup: Setup) -> None:
    """MTEB cuts each abstract off at the model's 256 tokens. Doing the same checks the metric itself."""
    from sentence_transformers import SentenceTransformer

    questions, name = judged_questions(setup.data / "scifact"), setup.model or MINILM
    print_header("SciFact, all-MiniLM-L6-v2, dense", "nDCG@10")
    with beir_index(setup, "scifact", name) as index:
        print_row("semsearch: every passage, int8", ndcgs(index, questions, "dense").mean())
    corpus, model = read_jsonl(setup.data / "scifact" / "corpus.jsonl"), SentenceTransformer(name)
    documents = model.encode([f"{row['title']} {row['text']}" for row in corpus], batch_size=8)
    best = np.argsort(-model.encode([text for text, _ in questions]) @ documents.T)[:, :10]
    scores = [ndcg([corpus[row]["_id"] for row in rows], own) for (_, own), rows in zip(questions, best, strict=True)]
    print_row("sentence-transformers: first 256 tokens, float32", float(np.mean(scores)))


if __name__ == "__main__":
    run(__doc__, xquad, beir, mteb)
