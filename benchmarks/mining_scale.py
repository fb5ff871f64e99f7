"""Mining an index's stored vectors: `paraphrases` beside sentence-transformers, and how time and memory grow."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import Setup, in_own_process, median_seconds, print_header, print_row, read_rows, run
from benchmarks.corpora import sentences
from semsearch import Document, Index, align, dedup, paraphrases


def indexes(setup: Setup) -> Iterator[tuple[int, Path]]:
    texts = sentences(setup)
    for count in (len(texts) // 10, 3 * len(texts) // 10, len(texts)):
        with Index.create(setup.work / f"sentences-{count}", setup.search_model, exist_ok=True) as index:
            if len(index) < count:
                index.add(Document(str(number), text) for number, text in enumerate(texts[:count]))
        yield count, index.path


def ours(job: Callable, folder: Path) -> tuple[float, dict]:
    """The time includes reading the index, and making the results with their text."""
    started = time.perf_counter()
    found = job(folder)
    seconds = time.perf_counter() - started
    return seconds, {(int(pair.left_id), int(pair.right_id)): pair.score for pair in found if job is paraphrases}


def peer(folder: Path, threshold: float) -> tuple[float, set]:
    import torch
    from sentence_transformers.util import paraphrase_mining_embeddings

    with Index.open(folder) as index:
        vectors = torch.from_numpy(index.contents().vectors)
    started = time.perf_counter()
    found = paraphrase_mining_embeddings(vectors)
    return time.perf_counter() - started, {(min(a, b), max(a, b)) for score, a, b in found if score >= threshold}


def pairs(setup: Setup) -> None:
    print_header("rows", "pairs", "`paraphrases`, seconds", "peak GB")
    for count, folder in indexes(setup):
        (seconds, found), peak = in_own_process(ours, paraphrases, folder)
        print_row(count, len(found), f"{seconds:.1f}", f"{peak:.2f}")
    (theirs, expected), their_peak = in_own_process(peer, folder, min(found.values()))
    print_header("util.paraphrase_mining", "seconds", "peak GB", "pairs", "semsearch is faster by", "and finds")
    share = len(expected.intersection(found)) / len(expected)
    print_row(count, f"{theirs:.0f}", f"{their_peak:.2f}", len(expected), f"{theirs / seconds:.1f}x", f"{share:.2%}")


def translations(setup: Setup) -> None:
    """English sentences on one side, and German and Chinese ones on the other. Few of them are translations."""
    sides = [
        list(dict.fromkeys(row["text"] for path in sorted(setup.data.glob(pattern)) for row in read_rows(path)))
        for pattern in ("bucc2018-sample/*/en.tsv", "bucc2018-sample/*/[dz]?.tsv")
    ]
    print_header("rows a side", "pairs", "`align`, seconds", "times the first")
    seconds = []
    for count in (setup.size(3000), setup.size(30_000)):
        paths = [setup.work / f"side-{side}-{count}" for side in range(2)]
        for path, texts in zip(paths, sides, strict=True):
            with Index.create(path, setup.search_model, exist_ok=True) as index:
                len(index) or index.add(texts[:count])
        seconds += median_seconds([partial(align, *paths)], 3)
        print_row(count, len(align(*paths)), f"{seconds[-1]:.2f}", f"{seconds[-1] / seconds[0]:.1f}")


def duplicates(setup: Setup) -> None:
    print_header("rows", "`dedup`, seconds", "peak GB")
    for count, folder in indexes(setup):
        (seconds, _), peak = in_own_process(ours, dedup, folder)
        print_row(count, f"{seconds:.1f}", f"{peak:.2f}")


if __name__ == "__main__":
    run(__doc__, pairs, translations, duplicates)
