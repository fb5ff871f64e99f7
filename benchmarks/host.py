"""The host's share of indexing and searching, which is what limits a GPU. It needs none."""

import shutil
import tempfile
import time
from pathlib import Path

import faiss
import numpy as np

from benchmarks.common import median_seconds, parser, print_header, print_row, read_jsonl
from benchmarks.corpora import passages, write_table
from semsearch import Document, Encoder, Index
from semsearch.encoding import SEARCH_MODEL
from semsearch.encoding.models import Model
from semsearch.encoding.unit import unit_rows

MODERN_BERT = "ibm-granite/granite-embedding-97m-multilingual-r2"


def negligible_model(folder: Path) -> Path:
    """The default model's tokenizer and pooling, around one layer that is 16 wide."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    layer = Transformer(
        str(Model.resolve(SEARCH_MODEL).files()), config_kwargs=shape, model_kwargs={"ignore_mismatched_sizes": True}
    )
    SentenceTransformer(modules=[layer.float(), Pooling(16, "cls")]).save(str(folder), create_model_card=False)
    return folder


def sync(data: Path, work: Path, scale: float) -> None:
    texts, model = passages(data, round(30_000 * scale)), negligible_model(work / "model")
    table, tokenizer = write_table(work / "passages.jsonl", texts), Encoder(model).tokenizer.backend

    def tokenise() -> None:
        for start in range(0, len(texts), 2000):  # Faster than all at once.
            tokenizer.encode_batch_fast(texts[start : start + 2000])

    def index() -> None:
        shutil.rmtree(work / "index", ignore_errors=True)
        with Index.create(work / "index", model, device="cpu") as opened:
            opened.sync(table)

    floor, ours = median_seconds([tokenise, index], rounds=3)
    print_row(f"a sync of {len(texts):,} passages", "tokenising them once", floor, ours, f"{ours / floor:.2f}x")


def search(data: Path, work: Path, scale: float) -> None:
    texts, rng = passages(data, round(15_000 * scale)), np.random.default_rng(0)
    vectors, queries = (unit_rows(rng.normal(size=(count, 384))) for count in (len(texts), round(2000 * scale)))
    flat = faiss.IndexFlatIP(384)
    flat.add(vectors)
    with Index.create(work / "vectors", dimension=384, device="cpu") as index:
        index.add((Document(str(id), text) for id, text in enumerate(texts)), vectors)
        floor, ours = median_seconds([lambda: flat.search(queries, 10), lambda: index.search_many(vectors=queries)], 5)
    job = f"`search_many` of {len(queries):,} vectors in {len(texts):,}"
    print_row(job, "FAISS flat, ids only", floor, ours, f"{ours / floor:.2f}x")


def modern_bert(data: Path, work: Path, scale: float) -> None:
    abstracts = [row["text"] for row in read_jsonl(data / "scifact" / "corpus.jsonl")][: round(1000 * scale)]
    table, seconds = write_table(work / "abstracts.jsonl", abstracts), []
    for number, model in enumerate((SEARCH_MODEL, MODERN_BERT)):
        with Index.create(work / f"model-{number}", model, device="cpu") as index:
            started = time.process_time()
            index.sync(table)
            seconds.append(time.process_time() - started)
    job = f"CPU time for {len(abstracts):,} abstracts under ModernBERT"
    print_row(job, "the default model", *seconds, f"{seconds[1] / seconds[0]:.2f}x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sync, search, modern_bert)}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts)
    options.add_argument("--scale", type=float, default=1, help="multiplies the size of every job")
    arguments = options.parse_args()
    print_header("Job", "Against", "its seconds", "semsearch's", "ratio")
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments.data, Path(scratch), arguments.scale)
