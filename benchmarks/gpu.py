"""Encoding, training, indexing and searching on a GPU, each beside sentence-transformers at its best.

With `--device cpu` and a small `--scale`, the same code runs as a test.
"""

import sqlite3
import subprocess
import sys
import time
from functools import cached_property, partial
from itertools import pairwise
from statistics import median

import faiss
import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch.optim.optimizer import register_optimizer_step_post_hook

import semsearch
from benchmarks.common import Setup, median_seconds, print_header, print_row, run
from benchmarks.corpora import passages, questions, write_table

BATCH_SIZES = (128, 256, 512, 1024)
EMBEDDING_SCRIPT = """
import json, sys, torch
from sentence_transformers import SentenceTransformer
torch.backends.cuda.enable_cudnn_sdp(False)
name, table, device, batch_size = sys.argv[1:]
model = SentenceTransformer(name, device=device, model_kwargs={"dtype": "float16" if device == "cuda" else "float32"})
model.encode([json.loads(line)["text"] for line in open(table)], batch_size=int(batch_size))
"""


class Benchmark:
    def __init__(self, setup: Setup) -> None:
        self.data, self.work, self.model, self.size = setup.data, setup.work, setup.search_model, setup.size
        self.device, self.on_gpu = setup.extra.device, setup.extra.device == "cuda"

    def encoding(self) -> None:
        ours = semsearch.Encoder(self.model, device=self.device)

        def encode(texts: list[str]) -> np.ndarray:
            ours.tokenizer.forget()  # Words that it knew already would flatter it.
            return ours.encode(texts)

        for name, texts in (("passages", self.passages), ("sentences", questions(self.data, self.size(28_000)))):
            theirs = self.best_peer(texts)
            assert np.sum(encode(texts[:500]) * theirs(texts[:500]), axis=1).mean() > 0.99
            seconds = median_seconds([partial(theirs, texts), partial(encode, texts)], rounds=3)
            self.report(f"{name} encoded a second", len(texts), *seconds)

    def training(self) -> None:
        """In-batch negatives, in bf16 and without dropout. A passage's first sentence is to find the rest."""
        rows = [
            dict(zip(("question", "answer"), text.split(". ", 1), strict=True))
            for text in self.passages
            if ". " in text
        ]
        sizes = {64: 150, 512: 40} if self.on_gpu else {4: 4}
        options = {"model": self.model, "device": self.device, "epochs": 1, "eval": rows[-8:]}
        train = partial(semsearch.train, **options)
        ours = [  # First, before the peer's workers are forked from this process.
            self.step_seconds(partial(train, rows[: size * steps], batch_size=size, out=self.work / str(size)))
            for size, steps in sizes.items()
        ]
        for (size, steps), own in zip(sizes.items(), ours, strict=True):
            for workers in (0, 6) if self.on_gpu else (0,):
                theirs = self.step_seconds(partial(self.stock_trainer, rows[: size * steps], size, workers))
                job = f"pairs trained a second, at batch {size}; the peer has {workers} data loader workers"
                self.report(job, size, theirs, own)

    def indexing(self) -> None:
        """Whole processes, imports included."""
        table = write_table(self.work / "many.jsonl", passages(self.data, count := self.size(300_000)))
        batch_size = self.best_peer(self.passages).keywords["batch_size"]
        options = ["--index", self.work / "many", "--model", self.model, "--device", "auto" if self.on_gpu else "cpu"]
        commands = (
            ["-c", EMBEDDING_SCRIPT, self.model, table, self.device, batch_size],
            ["-m", "semsearch", "index", table, *options],
        )
        jobs = [
            partial(subprocess.run, [sys.executable, *map(str, each)], check=True, stdout=sys.stderr)
            for each in commands
        ]
        self.report(
            f"passages a second, in a whole `index` of {count:,}; the peer only embeds", count, *median_seconds(jobs, 1)
        )

    def searching(self) -> None:
        texts = questions(self.data, self.size(1000))
        encode, flat = self.best_peer(texts), faiss.IndexFlatIP(self.peer.get_embedding_dimension())
        if self.on_gpu:
            flat = faiss.index_cpu_to_gpu(resources := faiss.StandardGpuResources(), 0, flat)  # noqa: F841 (kept alive)
        flat.add(self.peer.encode(self.passages, batch_size=256, normalize_embeddings=True))
        db = sqlite3.connect(self.work / "peer.sqlite")
        db.execute("CREATE TABLE passages (id INTEGER PRIMARY KEY, text TEXT)")
        with db:
            db.executemany("INSERT INTO passages VALUES (?, ?)", enumerate(self.passages))

        def ids_only() -> np.ndarray:
            return flat.search(encode(texts), 10)[1]

        def with_text() -> list:
            query = "SELECT id, text FROM passages WHERE id IN (SELECT value FROM json_each(?))"
            return [db.execute(query, [str(own)]).fetchall() for own in ids_only().tolist()]

        with semsearch.Index.create(self.work / "few", self.model, device=self.device) as index:
            index.sync(write_table(self.work / "few.jsonl", self.passages))
            bare, full, ours = median_seconds([ids_only, with_text, partial(index.search_many, texts, mode="dense")], 7)
        job = f"dense queries a second, {len(texts):,} in a batch, among {len(self.passages):,}"
        self.report(f"{job}; the peer gives ids only", len(texts), bare, ours)
        self.report("the same; the peer reads its hits' text from SQLite too", len(texts), full, ours)

    @cached_property
    def passages(self) -> list[str]:
        return passages(self.data, self.size(30_000))

    @cached_property
    def peer(self) -> SentenceTransformer:
        dtype = torch.float16 if self.on_gpu else torch.float32
        return SentenceTransformer(self.model, device=self.device, model_kwargs={"dtype": dtype})

    def best_peer(self, texts: list[str]) -> partial:
        ways = [partial(self.peer.encode, batch_size=size, normalize_embeddings=True) for size in BATCH_SIZES]
        ways[0](texts[:256])
        return ways[np.argmin(median_seconds([partial(way, texts[:4096]) for way in ways], rounds=1))]

    def stock_trainer(self, rows: list[dict], batch_size: int, workers: int) -> None:
        """`workers` tokenise ahead, in processes of their own."""
        from datasets import Dataset
        from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments
        from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
        from transformers import PrinterCallback

        no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        options = {"dtype": torch.float32, "use_kernels": False}  # Kernels would be downloaded.
        model = SentenceTransformer(self.model, model_kwargs=options, config_kwargs=no_dropout)
        arguments = SentenceTransformerTrainingArguments(
            str(self.work / "stock"),
            num_train_epochs=1,
            per_device_train_batch_size=batch_size,
            use_cpu=not self.on_gpu,
            bf16=self.on_gpu,
            dataloader_num_workers=workers,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = SentenceTransformerTrainer(
            model, arguments, Dataset.from_list(rows), loss=MultipleNegativesRankingLoss(model)
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()

    def step_seconds(self, train: partial) -> float:
        """The median time between optimiser steps, by the GPU's own clock, which the host may run ahead of."""
        marks = []

        def mark(*_: object) -> None:
            marks.append(torch.cuda.Event(enable_timing=True) if self.on_gpu else time.perf_counter())
            if self.on_gpu:
                marks[-1].record()

        with register_optimizer_step_post_hook(mark):
            train()
        if self.on_gpu:
            torch.cuda.synchronize()
        return median(a.elapsed_time(b) / 1000 if self.on_gpu else b - a for a, b in pairwise(marks))

    def report(self, job: str, count: int, theirs: float, ours: float) -> None:
        print_row(job, f"{count / theirs:,.0f}", f"{count / ours:,.0f}", f"{theirs / ours:.2f}x")


def compare(setup: Setup) -> None:
    if setup.extra.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU.")
    torch.backends.cuda.enable_cudnn_sdp(False)  # It slows the peer down on batches of ever new shapes.
    benchmark = Benchmark(setup)
    print_header(torch.cuda.get_device_name() if benchmark.on_gpu else "CPU", "peer", "semsearch", "ratio")
    for name in setup.extra.jobs:
        getattr(benchmark, name)()


if __name__ == "__main__":
    jobs = ["encoding", "training", "searching", "indexing"]
    device = {"choices": ["cuda", "cpu"], "default": "cuda"}
    run(__doc__, compare, device=device, jobs={"choices": jobs, "nargs": "+", "default": jobs})
