"""The one interface behind which a model runs: ONNX, torch or a cluster."""

from collections.abc import Iterable, Iterator
from typing import Literal, Protocol

import numpy as np

from semsearch.encoding.tokens import Tokens

Role = Literal["text", "query", "document"]
Outputs = Iterator[tuple[np.ndarray, np.ndarray]]
"""Batch by batch: the `rows` of some tokens, and the model's float32 output for each."""


class Runtime(Protocol):
    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        """Yield an output for every text, in any order: a unit vector, or from a reranker, logits."""


def in_order(outputs: Outputs) -> np.ndarray:
    """Gather a whole job's outputs by their rows."""
    rows, found = map(np.concatenate, zip(*outputs, strict=True))
    return np.asarray(found[np.argsort(rows)])
