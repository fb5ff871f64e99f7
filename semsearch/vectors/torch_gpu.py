"""Vectors on a GPU, compared by matrix products in float32. FAISS's GPU indexes have no range search and no masks."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from semsearch.errors import first_line

log = logging.getLogger(__name__)


class GpuVectors:
    """Vectors on a GPU. A method returns None if it fails, and the caller then uses the CPU."""

    def __init__(self, vectors: np.ndarray, device: str) -> None:
        self._vectors, self._device, self._has_failed = vectors, device, False

    def fit(self, queries: int, members: int) -> bool:
        """Whether there is room for the vectors, and to compare blocks of these sizes."""
        return self.knn(self._vectors[:queries], np.arange(min(members, len(self._vectors))), 1) is not None

    def knn(self, queries: np.ndarray, members: np.ndarray, k: int) -> Any:
        """Return the cosines of each query's best `k` among some rows, and their places in `members`."""
        return self._attempt(lambda: self._cosines(queries, members).topk(k))

    def within(self, queries: np.ndarray, members: np.ndarray, threshold: float) -> Any:
        """Return the places in `queries` and in `members` of each pair that reaches a cosine, and that cosine."""

        def pairs() -> tuple[Any, ...]:
            cosines = self._cosines(queries, members)
            places = (cosines >= threshold).nonzero(as_tuple=True)
            return *places, cosines[places]

        return self._attempt(pairs)

    def _cosines(self, queries: np.ndarray, members: np.ndarray) -> Any:
        own = self._resident[torch.tensor(members, device=self._device)]
        return torch.tensor(queries, device=self._device) @ own.T

    @cached_property
    def _resident(self) -> Any:
        return torch.from_numpy(self._vectors).to(self._device)

    def _attempt(self, work: Callable[[], Any]) -> tuple[np.ndarray, ...] | None:
        try:
            return None if self._has_failed else tuple(each.cpu().numpy() for each in work())
        except RuntimeError as error:
            log.warning("Comparing failed on the GPU (%s), and goes on on the CPU.", first_line(error)[:200])
            self._has_failed = True
            return None
