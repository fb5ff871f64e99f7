"""Search the vectors that have been written to disk: a FAISS index, and beside it the vectors in half precision."""

import os
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.index.damage import DerivedFileError, MappedFiles, checksum
from semsearch.index.faiss_library import load_faiss, threads_for
from semsearch.index.state import Filed
from semsearch.index.vector_rows import RowTable, is_table_whole, row_hashes
from semsearch.processes import CORES

BLOCK = 16_384
STRETCH = 2
"""Among unit vectors, the distance from a query of any length ranks as the cosine does. The errors of
the 4-bit codes disturb it least at about this length, and far less than they do the inner product."""
FEWEST_RESCORED = 64
SCORED_DIRECTLY = 4000  # A filter that lets through no more rows than this needs no index.
_RESCORED_AT_ONCE = 1024  # These rows stay in the processor's cache.
_TUNED_DEPTH = 100
_READ_ROWS = 5000
_FEWEST_PROBES = 4  # However close its best cell is, a query looks into one in this many of the tuned number.
_BYTES_A_THREAD = 6_000_000  # One core scans this in a millisecond, which is worth starting a thread for.


@dataclass(frozen=True, slots=True)
class Subset:
    """The rows that a search may return."""

    rows: np.ndarray
    bits: np.ndarray
    selector: Any
    is_filter: bool
    """A filter's rows may all lie far from the query. Deleted rows leave those that are near it."""

    @classmethod
    def of(cls, mask: np.ndarray, is_filter: bool) -> "Subset":
        bits = np.packbits(mask, bitorder="little")
        return cls(np.flatnonzero(mask), bits, load_faiss().IDSelectorBitmap(bits), is_filter)


class VectorFile:
    """Only the rows that are read are loaded, besides all 4-bit codes."""

    def __init__(self, folder: Path, filed: Filed, dimension: int) -> None:
        faiss, self.filed = load_faiss(), filed
        self.index = self._owner = read_index(folder, filed, dimension, mapped=True)
        if not filed.table:
            self.index = faiss.downcast_index(self._owner.index)
            self.table = RowTable(faiss.vector_to_array(self._owner.id_map), np.arange(filed.count), None)
        if filed.probes:
            self._centres = self.index.quantizer.reconstruct_n(0, self.index.nlist)
        self.mapped = MappedFiles([folder / filed.index, folder / filed.halves])
        try:
            if filed.table:
                self.table = RowTable.read(folder, filed)
            self._halves = map_halves(folder / filed.halves, filed.count, dimension)
            self._descriptor = os.open(folder / filed.halves, os.O_RDONLY)
        except (OSError, ValueError) as error:
            raise DerivedFileError from error
        weakref.finalize(self, os.close, self._descriptor)
        self._reads_left = _READ_ROWS if hasattr(os, "pread") else 0

    def vectors(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows are too many to checksum when they are opened. Each is checked as it is read."""
        vectors, hashes = widen(halves := self._rows(rows)), self.table.hashes
        if not (are_unit(vectors) if hashes is None else (row_hashes(halves) == hashes[rows]).all()):
            raise DerivedFileError
        return vectors

    def candidates(self, queries: np.ndarray, count: int, subset: Subset | None = None) -> np.ndarray:
        """Return for each query at least `count` rows if there are that many, among them the closest. -1 pads."""
        count = min(count, len(subset.rows) if subset else self.filed.count)
        # Only from this size on does FAISS take a matrix product, which repays widening an exact file.
        is_product = not self.filed.probes and queries.size >= load_faiss().cvar.distance_compute_blas_threshold
        if is_product and not subset:
            return closest(queries, self.vectors(slice(None)), count)
        if subset and (len(subset.rows) <= SCORED_DIRECTLY or is_product):
            return np.asarray(subset.rows[closest(queries, self.vectors(subset.rows), count)])
        if not self.filed.probes:
            options = load_faiss().SearchParameters(sel=subset and subset.selector)
            with threads_for(len(queries)):
                return np.asarray(self.index.search(queries, count, params=options)[1])
        return self._approximate(queries, count, subset)

    def _approximate(self, queries: np.ndarray, count: int, subset: Subset | None) -> np.ndarray:
        deeper = max(1, count / _TUNED_DEPTH)
        wanted = min(max(2 * count, round(self.filed.rescored * deeper)), self.filed.count)
        closeness = np.array([cosines(self._centres, query) for query in queries])
        cells = np.argsort(-closeness)
        probes = np.full(len(queries), cells.shape[1]) if subset and subset.is_filter else self._probes(closeness)
        is_probed = np.arange(cells.shape[1]) < (probes * deeper).round()[:, None]
        distances, rows = self._scan(queries, wanted, np.where(is_probed, cells, -1)[:, is_probed.any(axis=0)], subset)
        if len(short := np.flatnonzero(rows[:, count - 1] < 0)):
            distances[short], rows[short] = self._scan(queries[short], wanted, cells[short], subset)
        # Only the better half of what a search asks for is likely to become hits.
        fewest, tenth = (min(wanted - 1, at) for at in (max(count, FEWEST_RESCORED), min(count, max(10, count // 2))))
        is_kept = distances <= np.maximum(distances[:, fewest], distances[:, tenth] + self.filed.margin)[:, None]
        # Which of the rows that tie for the last place were returned depends on the batch, so none of them counts.
        is_kept &= (distances < distances[:, -1:]) | (distances[:, count - 1 : count] == distances[:, -1:])
        return np.asarray(np.where(is_kept, rows, -1)[:, is_kept.any(axis=0)])

    def _probes(self, closeness: np.ndarray) -> np.ndarray:
        best, most = closeness.max(axis=1), self.filed.probes
        within_reach = (closeness >= best[:, None] - self.filed.reach).sum(axis=1)
        usual = within_reach.clip(most // _FEWEST_PROBES, most)
        return np.asarray(np.where(best < self.filed.remote, closeness.shape[1], usual))

    def _rows(self, rows: np.ndarray | slice) -> np.ndarray:
        """Touching one mapped row can bring megabytes into the process, which only many searches repay."""
        if isinstance(rows, slice) or not 0 < len(rows) <= self._reads_left:
            return np.asarray(self._halves[rows])
        self._reads_left -= len(rows)
        size = self._halves[0].nbytes
        data = b"".join(os.pread(self._descriptor, size, size * row).ljust(size, b"\0") for row in rows.tolist())
        return np.frombuffer(data, "<f2").reshape(len(rows), -1)

    def _scan(
        self, queries: np.ndarray, count: int, cells: np.ndarray, subset: Subset | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes' distances and their rows, closest first. Cores share out the cells of one long scan."""
        faiss, stretched = load_faiss(), (STRETCH * queries).astype(np.float32)
        size = self.index.ntotal * self.index.code_size * cells.shape[1] / self.index.nlist
        parts = max(1, min(CORES // len(queries), 8, cells.shape[1], int(size / _BYTES_A_THREAD)))
        distances, rows = (np.empty((parts, len(queries), count), kind) for kind in (np.float32, np.int64))

        def scan(part: int) -> None:
            own = np.ascontiguousarray(cells[:, part::parts], np.int64)
            options = faiss.SearchParametersIVF(nprobe=own.shape[1], sel=subset and subset.selector)
            arrays = stretched, own, np.zeros(own.shape, np.float32), distances[part], rows[part]
            x, probed, unused, *found = map(faiss.swig_ptr, arrays)
            with threads_for(len(queries)):
                self.index.search_preassigned_c(len(queries), x, count, probed, unused, *found, False, options)

        if parts == 1:
            scan(0)
        else:
            with ThreadPoolExecutor(parts - 1) as threads:
                others = threads.map(scan, range(1, parts))
                scan(0)
                list(others)
        distances, rows = np.hstack(list(np.where(rows < 0, np.inf, distances))), np.hstack(list(rows))
        order = np.argsort(distances, kind="stable")[:, :count]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)


def closest(queries: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Return the places of each query's `count` closest vectors, or of all if there are no more."""
    if len(vectors) <= count:
        return np.broadcast_to(np.arange(len(vectors)), (len(queries), len(vectors)))
    faiss = load_faiss()
    with threads_for(len(queries)):
        return np.asarray(faiss.knn(queries, vectors, count, faiss.METRIC_INNER_PRODUCT)[1])


def rescored(queries: np.ndarray, rows: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return each query's exact cosine with each of its rows, which is the same in any batch. -1 gets -inf."""
    is_row, scores = rows >= 0, np.full(rows.shape, -np.inf, np.float32)
    wanted, ends = rows[is_row], np.cumsum(is_row.sum(axis=1)).tolist()
    found, query = np.empty(len(wanted), np.float32), 0
    for first in range(0, len(wanted), _RESCORED_AT_ONCE):
        block, at = vectors(wanted[first : first + _RESCORED_AT_ONCE]), first
        while at < first + len(block):
            end = min(ends[query], first + len(block))
            found[at:end] = cosines(block[at - first : end - first], queries[query])
            at, query = end, query + (end == ends[query])
    scores[is_row] = found
    return scores


def cosines(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, this gives equal vectors equal scores wherever they stand."""
    return np.asarray(np.einsum("ij,j->i", vectors, query))


def are_unit(vectors: np.ndarray) -> bool:
    return not len(garbled_rows(vectors))


def garbled_rows(vectors: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~(abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01))


def widen(halves: np.ndarray) -> np.ndarray:
    """Convert half to single precision, several times faster than numpy does."""
    return np.asarray(_codec(halves.shape[1]).decode(np.ascontiguousarray(halves).view(np.uint8)))


def map_halves(path: Path, count: int, dimension: int) -> np.ndarray:
    return np.asarray(np.memmap(path, "<f2", "r", shape=(count, dimension)))


def is_whole(folder: Path, filed: Filed, dimension: int) -> bool:
    """The vectors may go on beyond their count, where a writer was stopped while it appended."""
    index, halves = folder / filed.index, folder / filed.halves
    return (
        index.is_file()
        and halves.is_file()
        and checksum(index) == filed.checksum
        and halves.stat().st_size >= 2 * dimension * filed.count
        and (not filed.table or is_table_whole(folder, filed))
    )


def read_index(folder: Path, filed: Filed, dimension: int, mapped: bool) -> Any:
    faiss, path = load_faiss(), folder / filed.index
    try:
        if not is_whole(folder, filed, dimension):
            raise DerivedFileError
        if path.drive and not str(path).isascii():  # FAISS cannot open such a name on Windows.
            with path.open("rb") as file:
                return faiss.read_index(faiss.PyCallbackIOReader(file.read))
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if mapped else 0)
    except (OSError, RuntimeError, MemoryError) as error:
        raise DerivedFileError from error


@cache
def _codec(dimension: int) -> Any:
    faiss = load_faiss()
    return faiss.ScalarQuantizer(dimension, faiss.ScalarQuantizer.QT_fp16)
