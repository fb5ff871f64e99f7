"""Encoding speed on the CPU, beside sentence-transformers in float32."""

from functools import partial

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from benchmarks.common import Setup, median_seconds, print_header, print_row, read_jsonl, run
from semsearch import Encoder


def encoding(setup: Setup) -> None:
    ours = Encoder(setup.search_model, device="cpu")
    peer = SentenceTransformer(setup.search_model, device="cpu", model_kwargs={"dtype": torch.float32})

    def encode(texts: list[str]) -> None:
        ours.tokenizer.forget()  # Words that it knew already would flatter it.
        ours.encode(texts)

    abstracts = [row["text"] for row in read_jsonl(setup.data / "scifact" / "corpus.jsonl")]
    # The peer would cut a longer one off, and so do less work.
    passages = [t for t, n in zip(abstracts, ours.count_tokens(abstracts), strict=True) if n <= ours.room("text")]
    sentences = [row["text"] for row in read_jsonl(setup.data / "xquad" / "en" / "queries.jsonl")]
    print_header("texts a second", "mean tokens", "sentence-transformers", "semsearch", "ratio", "mean cosine")
    for name, texts in (("passages", passages[: setup.size(256)]), ("sentences", sentences)):
        cosine = np.mean(np.sum(ours.encode(texts[:32]) * peer.encode(texts[:32], normalize_embeddings=True), axis=1))
        theirs, own = median_seconds([partial(peer.encode, texts), partial(encode, texts)], rounds=3)
        rates = (f"{len(texts) / seconds:.1f}" for seconds in (theirs, own))
        print_row(name, round(np.mean(ours.count_tokens(texts))), *rates, f"{theirs / own:.2f}x", float(cosine))


if __name__ == "__main__":
    run(__doc__, encoding)
