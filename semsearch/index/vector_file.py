"""Search the vectors that have been written to disk: a FAISS index, and beside it the vectors in half precision."""

import os
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.encoding.devices import CORES
from semsearch.index.damage import DerivedFileError, MappedFiles, checksum
from semsearch.index.faiss_library import load_faiss, one_thread
from semsearch.index.state import Filed

BLOCK = 16_384
STRETCH = 2
"""Among unit vectors, the distance from a query of any length ranks as the cosine does. The errors of
the 4-bit codes disturb it least at about this length, and far less than they do the inner product."""
FEWEST_RESCORED = 64
_SCORED_DIRECTLY = 4000  # A filter that lets through no more rows than this needs no index.
_TUNED_DEPTH = 100
_READ_ROWS = 5000
_FEWEST_PROBES = 4  # However close its best cell is, a query looks into one in this many of the tuned number.
_BYTES_A_THREAD = 6_000_000  # One core scans this in a millisecond, which is worth starting a thread for.

Found = tuple[np.ndarray, np.ndarray]
"""Rows of the file and their cosines, in no order."""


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
    """Rows are in the order of their passage numbers. Only those that are read are loaded, besides all 4-bit codes."""

    def __init__(self, folder: Path, filed: Filed, dimension: int) -> None:
        faiss, self.filed = load_faiss(), filed
        self._owner = read_index(folder, filed, dimension, mapped=True)
        self.index = faiss.downcast_index(self._owner.index)
        self.numbers: np.ndarray = faiss.vector_to_array(self._owner.id_map)
        if filed.probes:
            self._centres = self.index.quantizer.reconstruct_n(0, self.index.nlist)
            self._zeros = np.zeros(self.index.nlist, np.float32)
        self.mapped = MappedFiles([folder / filed.index, folder / filed.halves])
        try:
            self._halves = map_halves(folder / filed.halves, filed.count, dimension)
            self._descriptor = os.open(folder / filed.halves, os.O_RDONLY)
        except (OSError, ValueError) as error:
            raise DerivedFileError from error
        weakref.finalize(self, os.close, self._descriptor)
        self._reads_left = _READ_ROWS if hasattr(os, "pread") else 0

    def vectors(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows are too many to checksum when they are opened. Damage shows in their length."""
        vectors = widen(self._rows(rows))
        if not are_unit(vectors):
            raise DerivedFileError
        return vectors

    def blocks(self, start: int, end: int) -> Iterator[np.ndarray]:
        return (self.vectors(slice(at, min(at + BLOCK, end))) for at in range(start, end, BLOCK))

    def nearest(self, query: np.ndarray, count: int, subset: Subset | None = None) -> Found:
        """Return at least `count` rows if there are that many, among them the closest. The cosines are exact."""
        if subset and len(subset.rows) <= _SCORED_DIRECTLY:
            return self.scored(subset.rows, query)
        count = min(count, len(subset.rows) if subset else len(self.numbers))
        if not self.filed.probes:
            return self.scored(self._exact(query, count, subset), query)
        deeper = max(1, count / _TUNED_DEPTH)
        wanted = min(max(2 * count, round(self.filed.rescored * deeper)), len(self.numbers))
        closeness = cosines(self._centres, query)
        cells = np.argsort(-closeness)
        probes = len(cells) if subset and subset.is_filter else self._probes(closeness)
        distances, rows = self._scan(query, wanted, cells[: round(probes * deeper)], subset)
        if len(rows) < count:
            distances, rows = self._scan(query, wanted, cells, subset)
        if len(rows) > count:  # Only the better half of what a search asks for is likely to become hits.
            fewest = min(len(rows) - 1, max(count, FEWEST_RESCORED))
            bar = max(distances[fewest], distances[min(count, max(10, count // 2))] + self.filed.margin)
            rows = rows[distances <= bar][:wanted]
        return self.scored(rows, query)

    def scored(self, rows: np.ndarray, query: np.ndarray) -> Found:
        parts = [cosines(self.vectors(rows[at : at + BLOCK]), query) for at in range(0, len(rows) or 1, BLOCK)]
        return rows, np.concatenate(parts)

    def _probes(self, closeness: np.ndarray) -> int:
        best, most = closeness.max(), self.filed.probes
        if best < self.filed.remote:
            return len(closeness)
        return min(most, max(most // _FEWEST_PROBES, int((closeness >= best - self.filed.reach).sum())))

    def _rows(self, rows: np.ndarray | slice) -> np.ndarray:
        """Touching one mapped row can bring megabytes into the process, which only many searches repay."""
        if isinstance(rows, slice) or not 0 < len(rows) <= self._reads_left:
            return np.asarray(self._halves[rows])
        self._reads_left -= len(rows)
        size = self._halves[0].nbytes
        data = b"".join(os.pread(self._descriptor, size, size * row).ljust(size, b"\0") for row in rows.tolist())
        return np.frombuffer(data, "<f2").reshape(len(rows), -1)

    def _exact(self, query: np.ndarray, count: int, subset: Subset | None) -> np.ndarray:
        options = load_faiss().SearchParameters(sel=subset and subset.selector)
        with one_thread():
            _, [rows] = self.index.search(query[None], count, params=options)
        return np.asarray(rows[rows >= 0])

    def _scan(
        self, query: np.ndarray, count: int, cells: np.ndarray, subset: Subset | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes' distances and their rows, closest first. In a long scan, cores share out the cells."""
        faiss, stretched = load_faiss(), (STRETCH * query).astype(np.float32)
        size = self.index.ntotal * self.index.code_size * len(cells) / self.index.nlist
        parts = max(1, min(CORES, 8, len(cells), int(size / _BYTES_A_THREAD)))
        distances, rows = np.empty((parts, count), np.float32), np.empty((parts, count), np.int64)

        def scan(part: int) -> None:
            own = cells[part::parts].astype(np.int64)
            options = faiss.SearchParametersIVF(nprobe=len(own), sel=subset and subset.selector)
            x, probed, unused, *found = map(faiss.swig_ptr, (stretched, own, self._zeros, distances[part], rows[part]))
            with one_thread():
                self.index.search_preassigned_c(1, x, count, probed, unused, *found, False, options)

        if parts == 1:
            scan(0)
        else:
            with ThreadPoolExecutor(parts - 1) as threads:
                others = threads.map(scan, range(1, parts))
                scan(0)
                list(others)
        distances, rows = distances[rows >= 0], rows[rows >= 0]
        order = np.argsort(distances, kind="stable")
        return distances[order], rows[order]


def cosines(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, this gives equal vectors equal scores wherever they stand."""
    return np.asarray(np.einsum("ij,j->i", vectors, query))


def are_unit(vectors: np.ndarray) -> bool:
    return bool((abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01).all())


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
