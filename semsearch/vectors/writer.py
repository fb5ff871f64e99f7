"""Write the vector files: from scratch, or by appending to those that exist."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.choices import Device
from semsearch.files import checksum, flush_to_disk, fresh_name
from semsearch.vectors.arrays import BLOCK_ROWS, load_faiss, map_fp16, rescored, widen
from semsearch.vectors.file import ROW_RECORD, RowTable, VectorFiles, VectorReader, row_hashes
from semsearch.vectors.gpu import find_gpu
from semsearch.vectors.ivf import TIE, K, blended_queries, train_ivf, true_neighbours, tune_ivf

EXACT_ROWS = 20_000
"""Up to this many distinct vectors, search is exact, and takes about two milliseconds."""
_RETUNE_GROWTH = 1.5
_APPENDED_SHARE = 0.1  # Each reader makes an index of these codes, at about a microsecond each.

Blocks = Iterable[tuple[np.ndarray, np.ndarray]]
"""Passage numbers in ascending order, with their vectors in fp16."""


def create_vector_files(folder: Path, blocks: Blocks, dimension: int, device: Device) -> VectorFiles:
    """Write new files under fresh names. Their FAISS index is exact or approximate, as their size calls for."""
    faiss, name = load_faiss(), fresh_name("vectors")
    files = VectorFiles(f"{name}.f16", f"{name}.rows")
    (folder / files.fp16).touch()
    (folder / files.table).touch()
    files = _append_rows(folder, files, blocks, dimension)
    if files.rows <= EXACT_ROWS:
        index = faiss.index_factory(dimension, "SQfp16", faiss.METRIC_INNER_PRODUCT)
    else:
        index = train_ivf(map_fp16(folder / files.fp16, files.rows, dimension), find_gpu(device))
    return _write_index(folder, replace(files, trained_rows=files.rows), index)


def extend_vector_files(folder: Path, files: VectorFiles, blocks: Blocks, dimension: int) -> VectorFiles:
    """Add passages to the files of an approximate index, without training it again.

    Their codes are appended to a file of their own. The FAISS index is written again only when those are many.
    """
    index, grown = files.read_index(folder, dimension, mapped=True), _append_rows(folder, files, blocks, dimension)
    if grown.rows > min((1 + _APPENDED_SHARE) * index.ntotal, _RETUNE_GROWTH * files.tuned_rows):
        return _write_index(folder, grown, files.read_index(folder, dimension, mapped=False))
    name, size, total = files.codes or f"{fresh_name('vectors')}.codes", files.codes_size, files.codes_checksum
    (folder / name).touch()
    with (folder / name).open("r+b") as file:
        file.seek(size)
        for block in _blocks(folder, grown, files.rows, dimension):
            size, total = size + file.write(codes := index.sa_encode(block).tobytes()), zlib.crc32(codes, total)
    flush_to_disk(folder / name)
    return replace(grown, codes=name, codes_size=size, codes_checksum=total)


def _blocks(folder: Path, files: VectorFiles, first: int, dimension: int) -> Iterator[np.ndarray]:
    """Yield the rows from `first` on. Mapping a part at a time keeps the file out of memory."""
    for start in range(first, files.rows, step := 4 * BLOCK_ROWS):
        yield widen(map_fp16(folder / files.fp16, min(start + step, files.rows), dimension)[start:])


def _append_rows(folder: Path, files: VectorFiles, blocks: Blocks, dimension: int) -> VectorFiles:
    """Append to the fp16 file and the table. Readers use only as much as their state counts, so this is safe."""
    old = RowTable(np.fromfile(folder / files.table, ROW_RECORD, files.passages))
    numbers, hashes = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
    with (folder / files.fp16).open("r+b") as file:
        file.seek(2 * dimension * files.rows)
        for own, fp16 in blocks:
            numbers.append(own)
            hashes.append(row_hashes(fp16))
            file.write(fp16.data)
        file.flush()
        records = np.empty(sum(map(len, numbers)), ROW_RECORD)
        records["number"], records["hash"] = np.concatenate(numbers), np.concatenate(hashes)
        records["row"] = _share_rows(folder / files.fp16, dimension, old.hashes, records["hash"])
        rows = int(records["row"].max(initial=files.rows - 1)) + 1
        with suppress(PermissionError):  # Windows refuses while a reader has the file mapped.
            file.truncate(2 * dimension * rows)
        os.fsync(file.fileno())
    with (folder / files.table).open("r+b") as file:
        file.seek(ROW_RECORD.itemsize * files.passages)
        file.write(records.tobytes())
        file.flush()
        os.fsync(file.fileno())
    total = zlib.crc32(records.tobytes(), files.table_checksum)
    return replace(files, rows=rows, passages=files.passages + len(records), table_checksum=total)


def _share_rows(path: Path, dimension: int, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Of the rows just appended, drop those that repeat an earlier one, and return where each is now."""
    hashes, own = np.concatenate([old, new]), len(old) + np.arange(len(new))
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    leaders = firsts[groups[len(old) :]]
    if (leaders == own).all():
        return own
    fp16 = np.memmap(path, "<u2", "r+", shape=(len(hashes), dimension))
    for start in range(0, len(repeats := np.flatnonzero(leaders != own)), BLOCK_ROWS):
        part = repeats[start : start + BLOCK_ROWS]
        unlike = part[(fp16[own[part]] != fp16[leaders[part]]).any(axis=1)]
        leaders[unlike] = own[unlike]
    kept = own[leaders == own]
    for start in range(0, len(kept), BLOCK_ROWS):
        part = kept[start : start + BLOCK_ROWS]
        fp16[len(old) + start : len(old) + start + len(part)] = fp16[part]
    fp16.flush()
    return np.where(leaders < len(old), leaders, len(old) + np.searchsorted(kept, leaders))


def _write_index(folder: Path, files: VectorFiles, index: Any) -> VectorFiles:
    """Add the appended rows to the FAISS index, write it under a fresh name, and tune it if it has grown much."""
    faiss = load_faiss()
    for block in _blocks(folder, files, index.ntotal, index.d):
        index.add(block)
    path = folder / f"{fresh_name('vectors')}.faiss"
    with path.open("wb") as file:  # Through Python, since FAISS overlooks a failure to close the file.
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    flush_to_disk(path)
    files = replace(files, index=path.name, index_checksum=checksum(path), codes="", codes_size=0, codes_checksum=0)
    if files.rows > max(EXACT_ROWS, _RETUNE_GROWTH * files.tuned_rows):
        files = replace(files, tuning=tune_ivf(index, folder / files.fp16), tuned_rows=files.rows)
        files = replace(files, recall=_measured_recall(folder, files, index.d))
    return files


def _measured_recall(folder: Path, files: VectorFiles, dimension: int) -> float:
    """Search the finished files as a user's search would, with off-topic queries that the tuner has not seen."""
    queries = blended_queries(map_fp16(folder / files.fp16, files.rows, dimension), seed=2, parts=64)
    expected, _ = true_neighbours(queries, folder / files.fp16, files.rows)
    reader = VectorReader(folder, files, dimension)
    found = np.sort(rescored(queries, reader.candidates(queries, 2 * K), reader.vectors))[:, -K:]
    return float(np.mean(found >= expected[:, -1:] - TIE))
