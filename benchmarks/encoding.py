"""Encoding speed on the CPU, beside sentence-transformers in float32."""

from functools import partial

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from benchmarks.common import median_seconds, parser, print_header, print_row, read_jsonl
from semsearch import Encoder
from semsearch.encoding import SEARCH_MODEL

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--model", default=SEARCH_MODEL)
    options.add_argument("--passages", type=int, default=256)
    arguments = options.parse_args()
    ours = Encoder(arguments.model, device="cpu")
    peer = SentenceTransformer(arguments.model, device="cpu", model_kwargs={"dtype": torch.float32})

    def encode(texts: list[str]) -> None:
        ours.tokenizer.forget()  # Words that it knew already would flatter it.
        ours.encode(texts)

    abstracts = [row["text"] for row in read_jsonl(arguments.data / "scifact" / "corpus.jsonl")]
    # The peer would cut a longer one off, and so do less work.
    passages = [t for t, n in zip(abstracts, ours.count_tokens(abstracts), strict=True) if n <= ours.room("text")]
    sentences = [row["text"] for row in read_jsonl(arguments.data / "xquad" / "en" / "queries.jsonl")]
    print_header("texts a second", "mean tokens", "sentence-transformers", "semsearch", "ratio", "mean cosine")
    for name, texts in (("passages", passages[: arguments.passages]), ("sentences", sentences)):
        cosine = np.mean(np.sum(ours.encode(texts[:32]) * peer.encode(texts[:32], normalize_embeddings=True), axis=1))
        theirs, own = median_seconds([partial(peer.encode, texts), partial(encode, texts)], rounds=3)
        rates = (f"{len(texts) / seconds:.1f}" for seconds in (theirs, own))
        print_row(name, round(np.mean(ours.count_tokens(texts))), *rates, f"{theirs / own:.2f}x", float(cosine))
