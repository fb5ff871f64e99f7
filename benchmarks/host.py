"""The host's share of indexing and searching, which is what limits a GPU. It needs none."""

import shutil
import time
from pathlib import Path

import faiss
import numpy as np
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer

from benchmarks.common import Setup, median_seconds, print_header, print_row, read_jsonl, run
from benchmarks.corpora import passages, write_table
from semsearch import Document, Index

MODERN_BERT = "ibm-granite/granite-embedding-97m-multilingual-r2"


def negligible_model(base: str, folder: Path) -> Path:
    """The default model's tokenizer and pooling, around one layer that is 16 wide."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    layer = Transformer(base, config_kwargs=shape, model_kwargs={"ignore_mismatched_sizes": True})
    SentenceTransformer(modules=[layer.float(), Pooling(16, "cls")]).save(str(folder), create_model_card=False)
    return folder


def sync(setup: Setup) -> None:
    texts, model = passages(setup.data, setup.size(30_000)), negligible_model(setup.search_model, setup.work / "model")
    table, tokenizer = (
        write_table(setup.work / "passages.jsonl", texts),
        Tokenizer.from_file(str(model / "tokenizer.json")),
    )
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def tokenise() -> None:
        for start in range(0, len(texts), 2000):  # Faster than all at once.
            tokenizer.encode_batch_fast(texts[start : start + 2000])

    def index() -> None:
        shutil.rmtree(setup.work / "index", ignore_errors=True)
        with Index.create(setup.work / "index", model, device="cpu") as opened:
            opened.sync(table)

    floor, ours = median_seconds([tokenise, index], rounds=3)
    print_row(f"a sync of {len(texts):,} passages", "tokenising them once", floor, ours, f"{ours / floor:.2f}x")


def search(setup: Setup) -> None:
    texts, rng = passages(setup.data, setup.size(15_000)), np.random.default_rng(0)
    vectors, queries = (
        normalize(rng.standard_normal((count, 384), np.float32)) for count in (len(texts), setup.size(2000))
    )
    flat = faiss.IndexFlatIP(384)
    flat.add(vectors)
    with Index.create(setup.work / "vectors", dimension=384, device="cpu") as index:
        index.add((Document(str(id), text) for id, text in enumerate(texts)), vectors)
        floor, ours = median_seconds([lambda: flat.search(queries, 10), lambda: index.search_many(vectors=queries)], 5)
    job = f"`search_many` of {len(queries):,} vectors in {len(texts):,}"
    print_row(job, "FAISS flat, ids only", floor, ours, f"{ours / floor:.2f}x")


def modern_bert(setup: Setup) -> None:
    abstracts = [row["text"] for row in read_jsonl(setup.data / "scifact" / "corpus.jsonl")][: setup.size(1000)]
    table, seconds = write_table(setup.work / "abstracts.jsonl", abstracts), []
    for number, model in enumerate((setup.search_model, setup.model or MODERN_BERT)):
        with Index.create(setup.work / f"model-{number}", model, device="cpu") as index:
            started = time.process_time()
            index.sync(table)
            seconds.append(time.process_time() - started)
    job = f"CPU time for {len(abstracts):,} abstracts under ModernBERT"
    print_row(job, "the default model", *seconds, f"{seconds[1] / seconds[0]:.2f}x")


if __name__ == "__main__":
    print_header("Job", "Against", "its seconds", "semsearch's", "ratio")
    run(__doc__, sync, search, modern_bert)
