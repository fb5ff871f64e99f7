"""Score passages against a query with a cross-encoder."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from semsearch.encoding.models import Model
from semsearch.encoding.onnx_runtime import OnnxRuntime
from semsearch.encoding.prepared import prepare
from semsearch.errors import SemsearchError


class Reranker:
    """A cross-encoder on the CPU runtime."""

    def __init__(self, model: str | os.PathLike[str], trust_remote_code: bool = False) -> None:
        prepared = prepare(Model.resolve(model), "reranker", trust_remote_code)
        self._runtime = OnnxRuntime(prepared.graph(prepared.precisions[-1]))
        self._tokenizer = prepared.tokenizer()
        self._room = prepared.max_tokens - self._tokenizer.num_special_tokens_to_add(is_pair=True)

    def score(self, query: str, passages: Sequence[str]) -> np.ndarray:
        """Return a relevance from 0 to 1 for each passage. One that is too long scores as its best part."""
        question, *answers = self._tokenizer.encode_batch([query, *passages], add_special_tokens=False)
        if len(question) > self._room // 2:
            raise SemsearchError(
                f"A query to rerank may have {self._room // 2} tokens, and this one has {len(question)}. "
                "Shorten it, or leave out --rerank."
            )
        pairs: list[Any] = []
        starts = []
        for answer in answers:
            starts.append(len(pairs))
            answer.truncate(self._room - len(question), stride=self._room // 8)
            pairs += [self._tokenizer.post_process(question, part) for part in (answer, *answer.overflowing)]
        logits = np.maximum.reduceat(self._runtime.run(pairs, batch_tokens=1)[:, -1], starts)
        return np.asarray(1 / (1 + np.exp(-logits.astype(np.float64))))
