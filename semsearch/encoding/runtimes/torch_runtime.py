"""Run a model in torch: on GPUs, or on the CPU where it could not be exported."""

import copy
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import torch

from semsearch.choices import Role
from semsearch.encoding.base import Outputs
from semsearch.encoding.networks.network import (
    Check,
    Forward,
    Network,
    batch_size,
    is_out_of_memory,
    reference,
    without_cudnn,
)
from semsearch.encoding.tokens import Tokenizer, Tokens
from semsearch.vectors import are_finite

log = logging.getLogger(__name__)

_CPU_BATCH_TOKENS = 2048
_GPU_BATCH_STATES = 2**17 * 384  # Tokens times the model's width.
_QUEUED = 3  # Batches for each device, which it runs while the next block is tokenised.


class TorchRuntime:
    """Queues batches on all devices in turn from one thread, and waits only for those queued several turns ago."""

    def __init__(self, network: Network, tokenizer: Tokenizer, devices: Sequence[str], half: bool) -> None:
        """`network` is in float32 on the CPU, and stays so. Each device gets a copy."""
        check = Check(network, tokenizer)
        self._replicas = [_Replica(network, check, device, half) for device in devices]

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        replicas = [replica for replica in self._replicas if replica.device.type != "cpu"] or self._replicas
        turns, queued = cycle(replicas), deque[tuple[np.ndarray, Callable[[], np.ndarray]]]()
        for block in blocks:
            for batch in block.batches(lambda lengths: min(replica.batch_size(lengths) for replica in replicas)):
                queued.append((batch.rows, next(turns).start(batch, role)))
                if len(queued) > _QUEUED * len(replicas):
                    rows, wait = queued.popleft()
                    yield rows, wait()
        yield from ((rows, wait()) for rows, wait in queued)


class _Replica:
    """The model on one device. Short of memory, it halves its batches, and at last moves to the CPU."""

    _forward: Forward
    _budget: int

    def __init__(self, original: Network, check: Check, device: str, half: bool) -> None:
        self._original, self._check = original, check
        self._lock = threading.RLock()  # A transformers tokenizer cannot be shared between threads.
        self._load(torch.device(device), half)

    def batch_size(self, lengths: np.ndarray) -> int:
        return batch_size(self._forward, self._budget, lengths)

    def start(self, batch: Tokens, role: Role) -> Callable[[], np.ndarray]:
        """Queue a batch, and return the function that waits for its outputs."""
        with self._lock:
            try:
                with torch.no_grad(), without_cudnn(self.device):
                    outputs = self._network.finished(self._forward(self._network, batch, role))
                if self.device.type != "cuda":
                    return partial(self._finish, batch, role, outputs.cpu(), None, self._half)
                on_host = outputs.to("cpu", non_blocking=True)
                done = torch.cuda.current_stream(self.device).record_event()
                return partial(self._finish, batch, role, on_host, done, self._half)
            except RuntimeError as error:
                if not is_out_of_memory(error) or (len(batch) == 1 and self.device.type == "cpu"):
                    raise
            if len(batch) == 1:
                self._leave_gpu()
                return self.start(batch, role)
            if (budget := len(batch.ids) // 2) < self._budget:
                log.warning("%s is short of memory; going on with batches of %d tokens.", self.device, budget)
                self._budget = budget
            halves = [self.start(batch.take(half), role) for half in np.array_split(np.arange(len(batch)), 2)]
            return lambda: np.vstack([wait() for wait in halves])

    def _finish(self, batch: Tokens, role: Role, outputs: Any, done: Any, was_half: bool) -> np.ndarray:
        if done is not None:
            done.synchronize()
        found: np.ndarray = outputs.numpy()
        if not was_half or are_finite(found):
            return found
        with self._lock:
            if self._half:
                log.warning("This model overflows in half precision; going on in float32.")
                self._load(self.device, half=False)
        return self.start(batch, role)()

    def _load(self, device: torch.device, half: bool) -> None:
        self.device, self._half, self._network = device, half, self._original
        self._budget = _CPU_BATCH_TOKENS if device.type == "cpu" else _GPU_BATCH_STATES // self._original.width
        try:
            if half or device.type != "cpu":
                self._network = _copy(self._original, device, torch.float16 if half else torch.float32)
            forward = self._check.fastest(self._network, "fp16" if half else "fp32")
        except RuntimeError as error:
            if not is_out_of_memory(error) or device.type == "cpu":
                raise
            self._leave_gpu()
            return
        self._forward = forward or reference
        if half and not forward:
            log.warning("This model loses too much in half precision, so it runs in float32.")
            self._load(device, half=False)

    def _leave_gpu(self) -> None:
        log.warning("%s is out of memory; going on on the CPU.", self.device)
        self._load(torch.device("cpu"), half=False)


def _copy(network: Network, device: torch.device, dtype: torch.dtype) -> Network:
    """Copy a network to a device. Only the weights are cast, as rotary frequencies need float32."""
    made = {id(weight): torch.nn.Parameter(weight.to(device, dtype), False) for weight in network.parameters()}
    copied: Network = copy.deepcopy(network, made | {id(network.tokenizer): network.tokenizer}).to(device)
    return copied
