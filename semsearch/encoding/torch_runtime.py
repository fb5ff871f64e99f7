"""Run a model in torch: on a GPU, or on the CPU where it could not be exported."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from sentence_transformers.util import batch_to_device

log = logging.getLogger(__name__)


class TorchRuntime:
    """Batches by token budget, with the next batch tokenised while this one is computed."""

    def __init__(self, model: Any, device: str, half: bool) -> None:
        self._model = model.to(device, torch.float16 if half else torch.float32)
        self._device, self._half = device, half
        self._batch_tokens = 2048 if device == "cpu" else 32768
        self._lock = threading.Lock()  # A transformers tokenizer cannot be shared between threads.

    def run(
        self,
        texts: Sequence[str],
        lengths: Sequence[int],
        prompt: str,
        role: str,
        advance: Callable[[int], object],
    ) -> np.ndarray:
        """Return a unit vector for each text, in order."""
        batches = padded_batches(lengths, self._batch_tokens)
        task = {} if role == "text" else {"task": role}

        def tokenise(rows: list[int]) -> Any:
            return self._model.preprocess([texts[row] for row in rows], prompt=prompt or None, **task)

        results = []
        with self._lock, ThreadPoolExecutor(1) as tokeniser:
            for features in tokeniser.map(tokenise, batches):
                results.append(self._embed(features, task))
                advance(len(results[-1]))
        return np.vstack(results)[np.argsort(np.concatenate(batches))]

    def _embed(self, features: dict[str, Any], task: dict[str, str]) -> np.ndarray:
        with torch.inference_mode():
            vectors = self._model(batch_to_device(dict(features), self._device), **task)["sentence_embedding"]
            found: np.ndarray = torch.nn.functional.normalize(vectors.float(), dim=-1).cpu().numpy()
        if self._half and not np.isfinite(found).all():
            log.warning("This model overflows in half precision; going on in float32.")
            self._model, self._half = self._model.float(), False
            return self._embed(features, task)
        return found


def padded_batches(lengths: Sequence[int], batch_tokens: int) -> list[list[int]]:
    """Group rows of like length, so that each batch, once padded, stays within the budget."""
    rows = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    batches, start = [], 0
    while start < len(rows):
        size = max(1, batch_tokens // max(1, lengths[rows[start]]))
        batches.append(rows[start : start + size])
        start += size
    return batches
