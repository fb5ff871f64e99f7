"""FAISS on CUDA GPUs. Whatever a GPU cannot do, for want of memory or otherwise, is left to the CPU."""

import logging
import threading
from functools import cache
from typing import Any

import numpy as np

from semsearch.encoding.devices import Device, has_cuda_driver
from semsearch.errors import first_line
from semsearch.index.vectors import load_faiss

log = logging.getLogger(__name__)

MOST_NEIGHBOURS = 2048


class Gpu:
    def __init__(self, count: int) -> None:
        self._faiss = load_faiss()
        self._resources = [self._faiss.StandardGpuResources() for _ in range(count)]
        self._lock = threading.Lock()  # FAISS's GPU resources serve one call at a time.
        self._has_failed = False

    def knn(self, queries: np.ndarray, vectors: np.ndarray, k: int) -> Any:
        """Return exact cosines and rows as `faiss.knn` does, or None if the CPU must."""
        if self._has_failed or k > MOST_NEIGHBOURS:
            return None
        try:
            with self._lock:
                return self._faiss.knn_gpu(
                    self._resources[0], queries, vectors, k, metric=self._faiss.METRIC_INNER_PRODUCT
                )
        except RuntimeError as error:
            self._give_up(error)
            return None

    def _give_up(self, error: Exception) -> None:
        log.warning("FAISS cannot go on on the GPU (%s), so it uses the CPU.", first_line(error)[-200:])
        self._has_failed = True


@cache
def find_gpu(device: Device) -> Gpu | None:
    """Making GPU resources succeeds without a GPU, so they are counted first."""
    if device in ("auto", "cuda") and has_cuda_driver() and (count := load_faiss().get_num_gpus()):
        return Gpu(count)
    return None
