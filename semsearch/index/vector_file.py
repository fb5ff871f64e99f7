"""Search the vectors that have been written to disk: a FAISS index, and beside it the vectors in half precision."""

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
_SCORED_DIRECTLY = 4000  # A filter that lets through no more rows than this needs no index.
_TUNED_DEPTH = 100
_BYTES_A_THREAD = 6_000_000  # One core scans this in a millisecond, which is worth starting a thread for.

Found = tuple[np.ndarray, np.ndarray]
"""Rows of the file and their cosines, in no order."""


@dataclass(frozen=True, slots=True)
class Subset:
    """The rows that a search may return."""

    rows: np.ndarray
    bits: np.ndarray
    is_filter: bool
    """A filter's rows may all lie far from the query. Deleted rows leave those that are near it."""

    @classmethod
    def of(cls, mask: np.ndarray, is_filter: bool) -> "Subset":
        return cls(np.flatnonzero(mask), np.packbits(mask, bitorder="little"), is_filter)


class VectorFile:
    """Rows are in the order of their passage numbers. Both files are mapped, and only what is read is loaded."""

    def __init__(self, folder: Path, filed: Filed, dimension: int) -> None:
        faiss, self.filed = load_faiss(), filed
        self._owner = read_index(folder, filed, dimension, mapped=True)
        self.index = faiss.downcast_index(self._owner.index)
        self.numbers: np.ndarray = faiss.vector_to_array(self._owner.id_map)
        self.mapped = MappedFiles([folder / filed.index, folder / filed.halves])
        try:
            self._halves = map_halves(folder / filed.halves, filed.count, dimension)
        except (OSError, ValueError) as error:
            raise DerivedFileError from error

    def vectors(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows are too many to checksum when they are opened. Damage shows in their length."""
        vectors = widen(self._halves[rows])
        if not (abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 0.01).all():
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
            return self.scored(self._search(query, count, load_faiss().SearchParameters(), subset)[1], query)
        deeper = max(1, count / _TUNED_DEPTH)
        wanted = max(2 * count, round(self.filed.rescored * deeper))
        probes = self.index.nlist if subset and subset.is_filter else round(self.filed.probes * deeper)
        distances, rows = self._scan(query, wanted, probes, subset)
        if len(rows) < count:
            distances, rows = self._scan(query, wanted, self.index.nlist, subset)
        if len(rows) > count:  # Only the better half of what a search asks for is likely to become hits.
            bar = max(distances[count], distances[min(count, max(10, count // 2))] + self.filed.margin)
            rows = rows[distances <= bar][:wanted]
        return self.scored(rows, query)

    def scored(self, rows: np.ndarray, query: np.ndarray) -> Found:
        return rows, cosines(self.vectors(rows), query)

    def _scan(self, query: np.ndarray, count: int, probes: int, subset: Subset | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes' distances and their rows, closest first. In a long scan, cores share out the cells."""
        faiss, cells = load_faiss(), self.index.nlist
        size = self.index.ntotal * self.index.code_size * min(1, probes / cells)
        parts = max(1, min(CORES, 8, int(size / _BYTES_A_THREAD)))

        def scan(part: int) -> tuple[np.ndarray, np.ndarray]:
            options = faiss.SearchParametersIVF(nprobe=-(-min(probes, cells) // parts))
            if parts > 1:
                own = faiss.IDSelectorRange(cells * part // parts, cells * (part + 1) // parts)
                options.quantizer_params = among = faiss.SearchParameters(sel=own)  # noqa: F841 (keeps it alive)
            return self._search(STRETCH * query, count, options, subset)

        if parts == 1:
            return scan(0)
        with ThreadPoolExecutor(parts - 1) as threads:
            others = threads.map(scan, range(1, parts))
            distances, rows = map(np.concatenate, zip(scan(0), *others, strict=True))
        order = np.argsort(distances)
        return distances[order], rows[order]

    def _search(
        self, query: np.ndarray, count: int, options: Any, subset: Subset | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if subset:
            options.sel = selector = load_faiss().IDSelectorBitmap(subset.bits)  # noqa: F841 (keeps it alive)
        with one_thread():
            [scores], [rows] = self.index.search(query[None], min(count, self.index.ntotal), params=options)
        return scores[rows >= 0], rows[rows >= 0]


def cosines(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, this gives equal vectors equal scores wherever they stand."""
    return np.asarray(np.einsum("ij,j->i", vectors, query))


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
