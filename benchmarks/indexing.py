"""A whole `semsearch index` beside a script that only embeds, a sync with no change, and memory as a corpus grows."""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.common import Setup, in_own_process, median_seconds, print_header, print_row, read_jsonl, run
from semsearch import Encoder, Index

PEER = """
import json, sys, torch
from sentence_transformers import SentenceTransformer
model = SentenceTransformer(sys.argv[1], model_kwargs={"dtype": torch.float32}, local_files_only=True)
model.encode([json.loads(line)["text"] for line in open(sys.argv[2])])
"""


def whole(setup: Setup) -> None:
    """Abstracts that the peer reads to their end, each of which is one passage."""
    work, model, size = setup.work, setup.search_model, setup.size(1200)
    texts, encoder = [row["text"] for row in read_jsonl(setup.data / "scifact" / "corpus.jsonl")], Encoder(model)
    short = [text for text, count in zip(texts, encoder.count_tokens(texts), strict=True) if count <= 300]
    (table := work / "abstracts.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in short[:size]))
    commands = (
        ["-c", PEER, model, table],
        ["-m", "semsearch", "index", table, "--index", work / "whole", "--model", model],
    )
    jobs = [partial(subprocess.run, [sys.executable, *each], check=True, capture_output=True) for each in commands]
    theirs, ours = median_seconds(jobs, rounds=1)
    print_header("whole process", "only embedding, seconds", "`semsearch index`", "ratio")
    print_row(f"{size:,} passages", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}x")


def write_files(folder: Path, count: int) -> None:
    """Few distinct texts, so that the model has little to do and all the rest shows."""
    for number in range(count):
        (parent := folder / f"{number // 100:03}").mkdir(parents=True, exist_ok=True)
        (parent / f"{number}.md").write_text(f"# Note {number % 100}\n\n" + "The board approved the minutes. " * 10)


def first_sync(folder: Path, index: Path, model: str) -> None:
    with Index.create(index, model) as opened:
        opened.sync(folder)


def unchanged(setup: Setup) -> None:
    work, most = setup.work, setup.size(50_000)
    print_header("first sync of", "peak GB")
    for count in (most // 10, most):
        write_files(folder := work / f"files-{count}", count)
        time.sleep(2.1)  # A file that has only just changed is read again at the next sync.
        _, peak = in_own_process(first_sync, folder, work / f"index-{count}", setup.search_model)
        print_row(f"{count:,} files", f"{peak:.2f}")

    def walk() -> None:
        for parent, _, names in os.walk(folder):
            for name in names:
                os.stat(os.path.join(parent, name))  # noqa: PTH116, PTH118 (pathlib would flatter the ratio)

    with Index.open(work / f"index-{most}") as index:
        floor, ours = median_seconds([walk, index.sync], rounds=5)
    print_header("no change", "walk and stat, seconds", "sync", "ratio")
    print_row(f"{most:,} files", floor, ours, f"{ours / floor:.2f}x")


if __name__ == "__main__":
    run(__doc__, whole, unchanged)
