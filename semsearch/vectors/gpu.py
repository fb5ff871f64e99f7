"""FAISS on CUDA GPUs. Whatever a GPU cannot do, for want of memory or otherwise, is left to the CPU."""

import logging
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from semsearch import devices
from semsearch.choices import Device
from semsearch.errors import first_line
from semsearch.vectors.arrays import load_faiss

log = logging.getLogger(__name__)

MOST_NEIGHBOURS = 2048
_OLDEST = (7, 0)  # faiss-gpu has no kernels for older cards, and aborts the process on one.
_LEAST_FREE, _SCRATCH_BYTES = 1.5e9, 2**29 + 2**27  # It also aborts if there is no room to start cuBLAS in.


class Gpu:
    """The GPUs that FAISS can use."""

    def __init__(self, numbers: list[int]) -> None:
        self.devices = numbers
        self._faiss = load_faiss()
        self._resources: dict[int, Any] = {}
        self._lock = threading.RLock()  # FAISS's GPU resources serve one call at a time.
        self._has_warned = False

    def attempt(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Return the result of some work on the GPU, or None if it fails. The first failure is logged."""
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
        """Return a device's FAISS resources. Those that fail to start are not kept, as using them would crash."""
        if device not in self._resources:
            if (free := devices.free_bytes(device)) < _LEAST_FREE:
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
    """Return the usable GPUs. They are counted first, since making GPU resources succeeds even without one."""
    if not (devices.cards() and load_faiss().get_num_gpus()):
        return None
    for card in devices.cards():
        if card.capability < _OLDEST:
            log.warning("FAISS does not use the %s: it needs compute capability %d.%d or later.", card.name, *_OLDEST)
    usable = [card.number for card in devices.cards() if card.capability >= _OLDEST]
    return Gpu(usable) if usable else None
