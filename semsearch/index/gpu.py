"""FAISS on CUDA GPUs. Whatever a GPU cannot do, for want of memory or otherwise, is left to the CPU."""

import logging
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from semsearch.encoding import cuda
from semsearch.encoding.devices import Device
from semsearch.errors import first_line
from semsearch.index.faiss_library import load_faiss

log = logging.getLogger(__name__)

MOST_NEIGHBOURS = 2048
_OLDEST = (7, 0)  # faiss-gpu has no kernels for older cards, and aborts the process on one.
_LEAST_FREE, _SCRATCH_BYTES = 1.5e9, 2**29 + 2**27  # It also aborts if there is no room to start cuBLAS in.


class Gpu:
    """The GPUs that FAISS can use. A method that returns None has failed, and said so."""

    def __init__(self, devices: list[int]) -> None:
        self.devices = devices
        self._faiss = load_faiss()
        self._resources: dict[int, Any] = {}
        self._lock = threading.RLock()  # FAISS's GPU resources serve one call at a time.
        self._has_warned = False

    def attempt(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            try:
                return work(*arguments)
            except (RuntimeError, MemoryError) as error:
                if not self._has_warned:
                    cause = first_line(error)[-200:]
                    log.warning("FAISS failed on the GPU (%s), and goes on in less memory or on the CPU.", cause)
                self._has_warned = True
                return None

    def train(self, clustering: Any, vectors: np.ndarray) -> bool:
        """Run a `faiss.Clustering` by inner product, and return whether that worked."""

        def run() -> bool:
            clustering.train(vectors, self.clone(self._faiss.IndexFlatIP(clustering.d), self.devices[0]))
            return True

        return bool(self.attempt(run))

    def clone(self, index: Any, device: int) -> Any:
        options = self._faiss.GpuClonerOptions()
        options.useFloat16, options.indicesOptions = True, self._faiss.INDICES_32_BIT
        return self._faiss.index_cpu_to_gpu(self._resource(device), device, index, options)

    def _resource(self, device: int) -> Any:
        """Resources whose start failed count as started, and crash their next user. So those are never kept."""
        if device not in self._resources:
            if (free := cuda.free_bytes(device)) < _LEAST_FREE:
                raise MemoryError(f"the card has only {free / 1e9:.1f} GB free")
            resources = self._faiss.StandardGpuResources()
            resources.setTempMemory(_SCRATCH_BYTES)
            resources.setPinnedMemory(0)
            resources.getDefaultStream(device)  # This starts them.
            self._resources[device] = resources
        return self._resources[device]


def find_gpu(device: Device) -> Gpu | None:
    return _gpu() if device in ("auto", "cuda") else None


@cache
def _gpu() -> Gpu | None:
    """Making GPU resources succeeds without a GPU, so they are counted first."""
    if not (cuda.cards() and load_faiss().get_num_gpus()):
        return None
    for card in cuda.cards():
        if card.capability < _OLDEST:
            log.warning("FAISS does not use the %s: it needs compute capability %d.%d or later.", card.name, *_OLDEST)
    devices = [card.number for card in cuda.cards() if card.capability >= _OLDEST]
    return Gpu(devices) if devices else None
