"""A copy of a vector file's rows on the GPUs, made once enough queries have come to repay it."""

import threading
import weakref
from itertools import cycle
from typing import Any

import numpy as np

from semsearch.choices import Device
from semsearch.vectors.arrays import BLOCK_ROWS, RowSubset, load_faiss
from semsearch.vectors.file import VectorReader
from semsearch.vectors.gpu import MOST_NEIGHBOURS, Gpu, find_gpu

_FEWEST_QUERIES = 200  # The CPU answers this many queries in the time that a GPU takes to start.
_ROWS_A_QUERY = 2000  # It answers one more in the time that copying this many rows takes.
_SMALL_JOB = 20_000  # Rows times queries. The CPU is done with these before a GPU would have answered.
_SHARD_ROWS = 2**17  # Each shard is filled by one `add`: a second would make FAISS allocate and copy all of it again.
_SPARE = 8  # Half precision on the GPU rounds the query too, so a few more rows are rescored.


class GpuCopy:
    """All of a file's rows, or a filter's rows, on the GPUs. FAISS's GPU indexes cannot apply a filter themselves."""

    def __init__(self, file: VectorReader, device: Device, rows: np.ndarray | None = None) -> None:
        self._file, self._device, self._rows = file, device, rows
        self._size, self._asked = file.files.rows if rows is None else len(rows), 0
        self._lock = threading.Lock()
        self._gpu: Gpu | None = None
        self._shards: list[Any] = []

    def candidates(self, queries: np.ndarray, count: int, alive: RowSubset | None = None) -> np.ndarray | None:
        """Return for each query rows among which its closest `count` are, or None to leave them all to the CPU."""
        self._asked += len(queries)
        is_due = self._size * len(queries) > _SMALL_JOB and self._asked >= _FEWEST_QUERIES + self._size // _ROWS_A_QUERY
        if is_due and self._lock.acquire(blocking=False):  # Other threads go on meanwhile.
            self._copy()
        wanted = count + _SPARE if alive is None else 2 * count + _SPARE
        if not (self._gpu and self._shards) or wanted > MOST_NEIGHBOURS:
            return None
        if (rows := self._gpu.attempt(self._search, queries, wanted)) is None:
            self._gpu.attempt(self._shards.clear)
            return None
        is_found = rows >= 0
        if self._rows is not None:
            rows = self._rows[rows]
        if alive is not None:
            is_found &= (alive.bits[rows >> 3] >> (rows & 7)) & 1 == 1
        if is_found.sum(axis=1).min() < min(count, self._size if alive is None else len(alive.rows)):
            return None  # Nearly all of some query's best are deleted.
        return np.where(is_found, rows, -1)

    def _search(self, queries: np.ndarray, count: int) -> np.ndarray | None:
        if not self._shards:  # Another thread has just given them up.
            return None
        best, start = load_faiss().ResultHeap(len(queries), count, keep_max=True), 0
        for shard in self._shards:
            scores, rows = shard.search(queries, count)
            best.add_result(scores, np.where(rows < 0, -1, start + rows))
            start += shard.ntotal
        best.finalize()
        return np.asarray(best.I)

    def _copy(self) -> None:
        """Copy the rows: as an exact fp16 index if they fit, and else as IVF lists with a byte a dimension."""
        if not (self._size and (gpu := find_gpu(self._device))):
            return
        weakref.finalize(self, gpu.attempt, self._shards.clear).atexit = False  # Freeing needs the lock too.
        for layout in (self._flat, self._lists) if self._file.files.tuning else (self._flat,):
            if gpu.attempt(self._fill, gpu, layout()):
                self._gpu = gpu
                return

    def _fill(self, gpu: Gpu, empty: Any) -> bool:
        shards, size = [], min(_SHARD_ROWS, -(-self._size // len(gpu.devices)))
        for start, device in zip(range(0, self._size, size), cycle(gpu.devices)):
            part = slice(start, start + size)
            shards.append(gpu.clone(empty, device))
            shards[-1].add(self._file.vectors(part if self._rows is None else self._rows[part]))
        self._shards += shards
        return True

    def _flat(self) -> Any:
        return load_faiss().IndexFlatIP(self._file.dimension)

    def _lists(self) -> Any:
        faiss, own = load_faiss(), self._file.index
        index = faiss.index_factory(own.d, f"IVF{own.nlist},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.quantizer.add(own.quantizer.reconstruct_n(0, own.nlist))
        index.train(self._file.vectors(slice(None, None, max(1, own.ntotal // BLOCK_ROWS))))
        tuning = self._file.files.tuning if self._rows is None else None  # A filter's rows may lie in any list.
        index.nprobe = min(tuning.nprobe if tuning else own.nlist, MOST_NEIGHBOURS)
        return index
