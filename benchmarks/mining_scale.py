"""Paraphrase mining on ready vectors beside sentence-transformers, and how time and memory grow with the rows."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import in_own_process, parser, print_header, print_row
from benchmarks.sentences import COUNT, sentences, vectors_file
from semsearch import dedup, paraphrases
from semsearch.encoding import SEARCH_MODEL
from semsearch.encoding.models import Model
from semsearch.mining.items import read_items
from semsearch.mining.space import Space
from semsearch.mining.thresholds import paraphrase_threshold


def ours(job, texts, path):
    """Run the public function, with the vectors handed in as an index would."""
    items = read_items(texts)
    items.vectors, items.model = np.load(path, mmap_mode="r")[: len(texts)], Model.resolve(SEARCH_MODEL)
    sys.modules[job.__module__].read_items = lambda *_: items
    started = time.perf_counter()
    found = job(texts)
    seconds = time.perf_counter() - started
    return seconds, {(int(pair.left_id) - 1, int(pair.right_id) - 1) for pair in found if job is paraphrases}


def peer(path, threshold):
    import torch
    from sentence_transformers.util import paraphrase_mining_embeddings

    vectors, started = torch.from_numpy(np.load(path)), time.perf_counter()
    found = paraphrase_mining_embeddings(vectors)
    return time.perf_counter() - started, {(min(a, b), max(a, b)) for score, a, b in found if score >= threshold}


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--work", type=Path, help="keep the vectors in this folder, for the next run")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        texts, path = sentences(arguments.data), vectors_file(arguments.data, arguments.work or Path(scratch))
        print_header("rows", "paraphrases, seconds", "peak GB", "pairs", "dedup, seconds", "peak GB")
        for count in (20_000, 60_000, COUNT):
            (seconds, found), peak = in_own_process(ours, paraphrases, texts[:count], path)
            (dedup_seconds, _), dedup_peak = in_own_process(ours, dedup, texts[:count], path)
            print_row(count, f"{seconds:.1f}", f"{peak:.2f}", len(found), f"{dedup_seconds:.1f}", f"{dedup_peak:.2f}")
        threshold = paraphrase_threshold(Space(SEARCH_MODEL, {}).spread)
        (theirs, expected), their_peak = in_own_process(peer, path, threshold)
    print_header("util.paraphrase_mining", "seconds", "peak GB", "pairs", "semsearch is faster by", "and finds")
    share = len(found & expected) / len(expected)
    print_row(COUNT, f"{theirs:.0f}", f"{their_peak:.2f}", len(expected), f"{theirs / seconds:.1f}x", f"{share:.2%}")
