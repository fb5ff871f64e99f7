"""FAISS on CUDA GPUs. Whatever a GPU cannot do, for want of memory or otherwise, is left to the CPU."""

import logging
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from semsearch.encoding.devices import Device, has_cuda_driver
from semsearch.errors import first_line
from semsearch.index.faiss_library import load_faiss

log = logging.getLogger(__name__)

MOST_NEIGHBOURS = 2048


class Gpu:
    """All the machine's GPUs. A method that returns None has failed, and said so."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._faiss = load_faiss()
        self._resources: dict[int, Any] = {}
        self._lock = threading.RLock()  # FAISS's GPU resources serve one call at a time.
        self._has_warned = False

    def attempt(self, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with self._lock:
                return work(*arguments)
        except (RuntimeError, MemoryError) as error:
            if not self._has_warned:
                log.warning(
                    "FAISS failed on the GPU (%s), and goes on in less memory or on the CPU.", first_line(error)[-200:]
                )
            self._has_warned = True
            return None

    def knn(self, queries: np.ndarray, vectors: np.ndarray, k: int) -> Any:
        """Return exact cosines and rows, as `faiss.knn` does."""
        if k > MOST_NEIGHBOURS:
            return None
        search = partial(self._faiss.knn_gpu, metric=self._faiss.METRIC_INNER_PRODUCT, device=0)
        return self.attempt(lambda: search(self._resource(0), queries, vectors, k))

    def centroids(self, vectors: np.ndarray, count: int, options: dict[str, Any]) -> np.ndarray | None:
        def train() -> np.ndarray:
            means = self._faiss.Kmeans(vectors.shape[1], count, gpu=self.count, **options)
            means.train(vectors)
            return np.asarray(means.centroids)

        found: np.ndarray | None = self.attempt(train)
        return found

    def clone(self, index: Any, device: int) -> Any:
        options = self._faiss.GpuClonerOptions()
        options.useFloat16 = True
        return self._faiss.index_cpu_to_gpu(self._resource(device), device, index, options)

    def _resource(self, device: int) -> Any:
        if device not in self._resources:
            self._resources[device] = self._faiss.StandardGpuResources()
        return self._resources[device]


@cache
def find_gpu(device: Device) -> Gpu | None:
    """Making GPU resources succeeds without a GPU, so they are counted first."""
    if device in ("auto", "cuda") and has_cuda_driver() and (count := load_faiss().get_num_gpus()):
        return Gpu(count)
    return None
