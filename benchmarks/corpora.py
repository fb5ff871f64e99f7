"""Passages and sentences in any number, for the benchmarks of throughput."""

import json
import random
import re
from pathlib import Path

from benchmarks.common import read_jsonl
from semsearch.sources.tables import read_tables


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
    rows = read_tables(data / "quora" / "train.csv")[0].rows
    return [row[side] for row in rows for side in ("sentence1", "sentence2")][:count]


def write_table(path: Path, texts: list[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"id": str(id), "text": text}) + "\n" for id, text in enumerate(texts))
    return path
