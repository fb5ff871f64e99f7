"""200,000 real sentences, and their vectors, for the benchmarks of scale."""

from pathlib import Path

import numpy as np

from semsearch import Encoder
from semsearch.sources.tables import read_tables

COUNT = 200_000


def sentences(data: Path) -> list[str]:
    """Both sides of the STS benchmark in eleven languages, filled up from Quora, in a seeded order."""
    paths = [*sorted(data.glob("stsb/*/*.csv")), data / "quora" / "train.csv"]
    texts = [row[side] for path in paths for row in read_tables(path)[0].rows for side in ("sentence1", "sentence2")]
    return [texts[place] for place in np.random.default_rng(0).permutation(COUNT)]


def vectors_file(data: Path, work: Path) -> Path:
    """Embed them with the search model, once for each work folder."""
    if not (path := work / "sentences.npy").exists():
        distinct, places = np.unique(np.array(sentences(data), dtype=object), return_inverse=True)
        work.mkdir(parents=True, exist_ok=True)
        np.save(path, Encoder().encode(distinct.tolist())[places])
    return path
