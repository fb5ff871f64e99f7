"""Texts, vectors and judged questions, made from the data folder."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.common import Setup, read_jsonl, read_rows
from semsearch import Document, Encoder, Index


def passages(data: Path, count: int) -> list[str]:
    """Distinct passages of five sentences, about 190 tokens, each drawn from one SciFact abstract."""
    abstracts = [re.split(r"(?<=\.) ", row["text"]) for row in read_jsonl(data / "scifact" / "corpus.jsonl")]
    long, rng, found = [own for own in abstracts if len(own) >= 5], random.Random(0), {}
    while len(found) < count:
        if len(text := " ".join(rng.sample(rng.choice(long), 5))) < 1300:  # The peer would cut a longer one off.
            found[text] = None
    return list(found)


def questions(data: Path, count: int) -> list[str]:
    """Both sides of Quora's pairs, about 18 tokens each."""
    rows = read_rows(data / "quora" / "train.csv")
    return [row[side] for row in rows for side in ("sentence1", "sentence2")][:count]


def write_table(path: Path, texts: list[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"id": str(id), "text": text}) + "\n" for id, text in enumerate(texts))
    return path


def sentences(setup: Setup) -> list[str]:
    """200,000 real sentences: the STS benchmark in eleven languages, filled up from Quora, in a seeded order."""
    paths = [*sorted(setup.data.glob("stsb/*/*.csv")), setup.data / "quora" / "train.csv"]
    texts = [row[side] for path in paths for row in read_rows(path) for side in ("sentence1", "sentence2")]
    return [texts[place] for place in np.random.default_rng(0).permutation(setup.size(200_000))]


def embedded(setup: Setup, name: str, texts: list[str], model: str | None = None) -> np.ndarray:
    """Embed texts, by default with the search model, once for each work folder."""
    if not (path := setup.work / f"{name}.npy").exists():
        distinct, places = np.unique(np.array(texts, dtype=object), return_inverse=True)
        np.save(path, Encoder(model or setup.search_model).encode(distinct.tolist())[places])
    return np.load(path)


def blends(vectors: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make any number of vectors, each one real vector plus half of another. Also return the places of those two."""
    first, second = np.arange(size) % len(vectors), np.random.default_rng(0).integers(len(vectors), size=size)
    return normalize(vectors[first] + 0.5 * vectors[second], copy=False), first, second


def judged_questions(folder: Path) -> list[tuple[str, set[str]]]:
    """Return the test questions of a BEIR folder, each with the ids of its answers."""
    texts, answers = {row["_id"]: row["text"] for row in read_jsonl(folder / "queries.jsonl")}, defaultdict(set)
    for row in read_rows(folder / "qrels" / "test.tsv"):
        if float(row["score"]) > 0:
            answers[row["query-id"]].add(row["corpus-id"])
    return [(texts[id], own) for id, own in answers.items()]


def xquad_questions(data: Path, language: str) -> list[tuple[str, set[str]]]:
    """Every third question served for tuning, and is left out."""
    return [each for number, each in enumerate(judged_questions(data / "xquad" / language)) if number % 3]


def beir_index(setup: Setup, name: str, model: str | Path | None = None, precision: str = "auto") -> Index:
    model = model or setup.search_model
    index = Index.create(
        setup.work / f"{name}-{Path(model).name}-{precision}", model, precision=precision, exist_ok=True
    )
    index.sync(setup.data / name / "corpus.jsonl")
    return index


def xquad_index(setup: Setup, languages: list[str]) -> Index:
    """Each paragraph is in one of the languages only."""
    corpora = [read_jsonl(setup.data / "xquad" / language / "corpus.jsonl") for language in languages]
    rows = [versions[number % len(languages)] for number, versions in enumerate(zip(*corpora, strict=True))]
    index = Index.create(setup.work / f"xquad-{'-'.join(languages)}", setup.search_model, exist_ok=True)
    index.add(Document(row["_id"], row["text"]) for row in rows)
    return index


def ndcg(ranked: list[str], answers: set[str]) -> float:
    """nDCG@10 with binary relevance."""
    gains = 1 / np.log2(np.arange(2, 12))
    return sum(gain for gain, id in zip(gains, ranked, strict=False) if id in answers) / gains[: len(answers)].sum()


def ndcgs(index: Index, questions: list[tuple[str, set[str]]], mode: str = "hybrid", **options) -> np.ndarray:
    results = index.search_many([text for text, _ in questions], mode=mode, **options)
    return np.array([ndcg([hit.id for hit in hits], own) for hits, (_, own) in zip(results, questions, strict=True)])
