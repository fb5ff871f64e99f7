"""The files in an index folder: their names, the writer's lock, and tidying up."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.index.store import State
from semsearch.sources import DERIVED_FILE, INDEX_FILE, LOCK_FILE, is_part_of_index

log = logging.getLogger(__name__)


@contextmanager
def writer_lock(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock that lets one process write. The system frees it if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        if not wait:
            raise SemsearchError(f"Another process is writing to {folder}.") from error
        log.info("Waiting for another process to finish writing to %s.", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def tidy(folder: Path, state: State) -> None:
    """Delete the files that the state no longer names. One that is in use is left for the next writer."""
    named = [state.keyword_folder, state.model_folder]
    if files := state.vector_files:
        named += [files.index, files.fp16, files.table, files.codes]
    for path in folder.iterdir():
        if DERIVED_FILE.fullmatch(path.name) and path.name not in named:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def is_index(folder: Path) -> bool:
    return (folder / INDEX_FILE).exists()


def refuse_occupied(folder: Path) -> None:
    """Raise if a new index in this folder would mix with other files, or hide a damaged index."""
    if is_index(folder) or not folder.exists():
        return
    if not (folder.is_dir() and all(p.name.startswith(".") or is_part_of_index(p.name) for p in folder.iterdir())):
        raise SemsearchError(f"{folder} exists and is not an index. Name a new or empty folder with --index.")
    if any(folder.glob("vectors-*")) or (folder / f"{INDEX_FILE}-wal").exists():  # A killed creation leaves neither.
        raise SemsearchError(f"{folder} has lost its {INDEX_FILE}. Restore it, or delete the folder to start again.")
