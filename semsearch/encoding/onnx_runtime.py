"""Run an exported graph on all CPU cores."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

from semsearch.encoding.runtime import Outputs, Role
from semsearch.encoding.tokens import Tokens
from semsearch.processes import CORES

_BATCH_TOKENS, _AT_WIDTH = 512, 384  # Larger batches fall out of the processor's cache, and run slower.


class OnnxRuntime:
    """One single-threaded batch a core, which beats spreading each batch over the cores."""

    def __init__(self, graph: Path, width: int = _AT_WIDTH) -> None:
        """`width` is the model's hidden size."""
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
        """A batch holds texts of one length, so nothing is padded."""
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
