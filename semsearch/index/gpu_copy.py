"""A copy of the vector file on the GPUs, made once searching has gone on long enough to repay it."""

import threading
from itertools import pairwise
from typing import Any

import numpy as np

from semsearch.encoding.devices import Device
from semsearch.index.faiss_library import load_faiss
from semsearch.index.gpu import MOST_NEIGHBOURS, Gpu, find_gpu
from semsearch.index.vector_file import BLOCK, Subset, VectorFile

_SECONDS_A_ROW = 2e-6  # A rough cost of copying, beside the second that a GPU takes to start.
_SPARE = 32  # Half precision on the GPU rounds the query too, so a few more rows are rescored.


class GpuCopy:
    def __init__(self, file: VectorFile, device: Device) -> None:
        self.cpu_seconds = 0.0
        self._file, self._device = file, device
        self._lock = threading.Lock()
        self._gpu: Gpu | None = None
        self._shards: list[tuple[int, Any]] | None = None
        """Each GPU's first row and its index. Empty if the CPU has to do."""

    def candidates(self, query: np.ndarray, count: int, alive: Subset | None) -> np.ndarray | None:
        """Return rows among which the closest `count` are, or None to leave this query to the CPU."""
        is_due = self.cpu_seconds > 1 + _SECONDS_A_ROW * len(self._file.numbers)
        if self._shards is None and is_due and self._lock.acquire(blocking=False):  # Other threads go on meanwhile.
            self._gpu = find_gpu(self._device)
            self._shards = self._copy(self._gpu) if self._gpu else []
        wanted = 2 * count + _SPARE
        if not (self._gpu and self._shards) or wanted > MOST_NEIGHBOURS:
            return None
        parts = []
        for start, index in self._shards:
            if (found := self._gpu.attempt(index.search, query[None], wanted)) is None:
                self._shards = []
                return None
            rows = start + found[1][0][found[1][0] >= 0]
            parts.append(rows if alive is None else rows[(alive.bits[rows >> 3] >> (rows & 7)) & 1 == 1])
        # A shard whose best are nearly all deleted may hold more that are not.
        return np.concatenate(parts) if all(len(rows) >= count for rows in parts) else None

    def _copy(self, gpu: Gpu) -> list[tuple[int, Any]]:
        """Share the rows out: exact in half precision if they fit, else in the file's cells at a byte a dimension."""
        bounds = np.linspace(0, len(self._file.numbers), gpu.count + 1).astype(int).tolist()
        for layout in (self._flat, self._cells):
            if shards := gpu.attempt(self._fill, gpu, layout(), bounds):
                return list(shards)
        return []

    def _fill(self, gpu: Gpu, empty: Any, bounds: list[int]) -> list[tuple[int, Any]]:
        shards = []
        for device, (start, end) in enumerate(pairwise(bounds)):
            index = gpu.clone(empty, device)
            for block in self._file.blocks(start, end):
                index.add(block)
            shards.append((start, index))
        return shards

    def _flat(self) -> Any:
        return load_faiss().IndexFlatIP(self._file.index.d)

    def _cells(self) -> Any:
        faiss, own = load_faiss(), self._file.index
        index = faiss.index_factory(own.d, f"IVF{own.nlist},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.quantizer.add(own.quantizer.reconstruct_n(0, own.nlist))
        index.train(self._file.vectors(slice(None, None, max(1, own.ntotal // BLOCK))))
        index.nprobe = min(self._file.filed.probes, MOST_NEIGHBOURS)
        return index
