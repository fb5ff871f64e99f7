"""Run an exported graph on all CPU cores."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.choices import Role
from semsearch.encoding.base import Outputs
from semsearch.encoding.tokens import Tokens
from semsearch.processes import CORES

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_BATCH_TOKENS, _AT_WIDTH = 512, 384  # Larger batches fall out of the processor's cache, and run slower.


@cache
def load_onnxruntime() -> Any:
    """Import onnxruntime with its telemetry off. It reads the switch only once, so the environment is put back."""
    was_unset = _NO_TELEMETRY not in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        return import_module("onnxruntime")
    finally:
        if was_unset:
            os.environ.pop(_NO_TELEMETRY, None)


class OnnxRuntime:
    """Runs one single-threaded batch on each core, which is faster than sharing each batch between the cores."""

    def __init__(self, graph: Path, width: int = _AT_WIDTH) -> None:
        """`width` is the model's hidden size."""
        onnxruntime = load_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(graph),
            options,
            providers=["CPUExecutionProvider"],
            # The fused kernel is six times slower than the addition and normalisation it replaces.
            disabled_optimizers=["SkipLayerNormFusion"],
        )
        self._takes_segments = len(self._session.get_inputs()) > 1
        self._batch_tokens = _BATCH_TOKENS * max(1, _AT_WIDTH // width)
        self._is_int8 = graph.stem == "int8"

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        """Run texts in batches of equal length, so that nothing is padded."""
        # int8 rounding depends on the batch, and a query's answer must not.
        budget = 1 if role == "query" and self._is_int8 else self._batch_tokens

        def size(lengths: np.ndarray) -> int:
            return int((lengths[: budget // max(1, lengths[0])] == lengths[0]).sum())

        def output(batch: Tokens) -> tuple[np.ndarray, np.ndarray]:
            return batch.rows, self.outputs(batch)[0]

        for block in blocks:
            if len(block) == 1:
                yield output(block)
            else:
                with ThreadPoolExecutor(CORES) as pool:
                    yield from pool.map(output, block.batches(size))

    def outputs(self, batch: Tokens) -> list[np.ndarray]:
        feed = {"input_ids": batch.ids} | ({"token_type_ids": batch.segments} if self._takes_segments else {})
        grids = {name: np.asarray(flat, np.int64).reshape(len(batch), -1) for name, flat in feed.items()}
        return list(self._session.run(None, grids))
