"""Run an exported graph on all CPU cores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from semsearch.encoding.devices import CORES

BATCH_TOKENS = 512  # Larger batches fall out of the processor's cache, and run slower.


class OnnxRuntime:
    """One single-threaded batch a core, which beats spreading each batch over the cores."""

    def __init__(self, graph: Path) -> None:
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

    def run(
        self,
        encodings: Sequence[Any],
        batch_tokens: int = BATCH_TOKENS,
        advance: Callable[[int], object] = lambda _: None,
    ) -> np.ndarray:
        """Return the graph's output for each tokenised text, in order."""
        batches = equal_length_batches([len(encoding) for encoding in encodings], batch_tokens)
        if len(batches) == 1:
            advance(len(encodings))
            return self.outputs(encodings)[0]
        results = []
        with ThreadPoolExecutor(CORES) as pool:
            for result in pool.map(lambda rows: self.outputs([encodings[row] for row in rows])[0], batches):
                results.append(result)
                advance(len(result))
        return np.vstack(results)[np.argsort(np.concatenate(batches))]

    def outputs(self, batch: Sequence[Any]) -> list[np.ndarray]:
        feed = {"input_ids": np.array([encoding.ids for encoding in batch], dtype=np.int64)}
        if self._takes_segments:
            feed["token_type_ids"] = np.array([encoding.type_ids for encoding in batch], dtype=np.int64)
        return list(self._session.run(None, feed))


def equal_length_batches(lengths: Sequence[int], batch_tokens: int) -> list[list[int]]:
    """Group rows so that no batch needs padding. The longest come first, so the cores finish together."""
    rows_by_length = defaultdict(list)
    for row, length in enumerate(lengths):
        rows_by_length[length].append(row)
    batches = []
    for length, rows in sorted(rows_by_length.items(), reverse=True):
        size = max(1, batch_tokens // max(1, length))
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches
