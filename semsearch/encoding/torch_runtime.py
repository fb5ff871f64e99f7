"""Run a model in torch: on a GPU, or on the CPU where it could not be exported."""

import copy
import logging
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from sentence_transformers.util import batch_to_device

log = logging.getLogger(__name__)


class TorchRuntime:
    """Batches by token budget. Each device has a thread and a copy of the model, and tokenising runs ahead of them."""

    def __init__(self, model: Any, devices: Sequence[str], half: bool) -> None:
        self._model = model
        self._replicas = [
            _Replica(copy.deepcopy(model) if place else model, device, half)
            for place, device in reversed(list(enumerate(devices)))
        ]
        self._batch_tokens = 2048 if devices[0] == "cpu" else 32768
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
        idle: SimpleQueue[_Replica] = SimpleQueue()
        replicas = [replica for replica in self._replicas if replica.device != "cpu"] or self._replicas
        for replica in replicas:
            idle.put(replica)

        def embed(features: Any) -> np.ndarray:
            replica = idle.get()
            try:
                return replica.embed(dict(features), task)
            finally:
                idle.put(replica)

        tokenised = (
            self._model.preprocess([texts[row] for row in rows], prompt=prompt or None, **task) for rows in batches
        )
        results = []
        with self._lock, ThreadPoolExecutor(len(replicas)) as threads:
            for result in threads.map(embed, tokenised):
                results.append(result)
                advance(len(result))
        return np.vstack(results)[np.argsort(np.concatenate(batches))]


class _Replica:
    """The model on one device. Short of memory, it halves its batches, and at last moves to the CPU."""

    def __init__(self, model: Any, device: str, half: bool) -> None:
        self._model, self.device, self._half = model, device, half
        self._most_tokens = math.inf
        try:
            model.to(device, torch.float16 if half else torch.float32)
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
            self._leave_gpu()

    def embed(self, features: dict[str, Any], task: dict[str, str]) -> np.ndarray:
        rows, tokens = len(features["input_ids"]), features["input_ids"].numel()
        if rows > 1 and tokens > self._most_tokens:
            halves = slice(rows // 2), slice(rows // 2, None)
            parts = (
                {k: v[half] if torch.is_tensor(v) and v.ndim == 2 else v for k, v in features.items()}
                for half in halves
            )
            return np.vstack([self.embed(part, task) for part in parts])
        try:
            with torch.inference_mode():
                vectors = self._model(batch_to_device(dict(features), self.device), **task)["sentence_embedding"]
                found: np.ndarray = torch.nn.functional.normalize(vectors.float(), dim=-1).cpu().numpy()
            if not self._half or np.isfinite(found).all():
                return found
            log.warning("This model overflows in half precision; going on in float32.")
            self._model, self._half = self._model.float(), False
        except RuntimeError as error:
            if not _is_out_of_memory(error) or (rows == 1 and self.device == "cpu"):
                raise
            if rows == 1:
                self._leave_gpu()
            else:
                self._most_tokens = tokens // 2
                log.warning("%s is short of memory; going on with batches of %d tokens.", self.device, tokens // 2)
        return self.embed(features, task)

    def _leave_gpu(self) -> None:
        log.warning("%s is out of memory; going on on the CPU.", self.device)
        self._model, self.device, self._half = self._model.to("cpu", torch.float32), "cpu", False


def _is_out_of_memory(error: RuntimeError) -> bool:
    """A card too full to start on does not raise torch's own exception for this."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error) or "ALLOC_FAILED" in str(error)


def all_devices(kind: str) -> list[str]:
    return [f"cuda:{number}" for number in range(torch.cuda.device_count())] if kind == "cuda" else [kind]


def padded_batches(lengths: Sequence[int], batch_tokens: int) -> list[list[int]]:
    """Group rows of like length, so that each batch, once padded, stays within the budget."""
    rows = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    batches, start = [], 0
    while start < len(rows):
        size = max(1, batch_tokens // max(1, lengths[rows[start]]))
        batches.append(rows[start : start + size])
        start += size
    return batches
