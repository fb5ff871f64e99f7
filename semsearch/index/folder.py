"""The files in an index folder: their names, the writer's lock, and tidying up."""

import logging
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.index.state import State
from semsearch.sources.walk import DERIVED_FILE, INDEX_FILE, LOCK_FILE, is_part_of_index

log = logging.getLogger(__name__)


@contextmanager
def writer_lock(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock, which the system frees if its process dies."""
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


def fresh_name(kind: str) -> str:
    """Files are never replaced, as a reader may have them mapped. Each gets a name of its own."""
    return f"{kind}-{secrets.token_hex(6)}"


def holds_other_files(folder: Path) -> bool:
    return not all(path.name.startswith(".") or is_part_of_index(path.name) for path in folder.iterdir())


def has_lost_database(folder: Path) -> bool:
    """A creation that was cut short leaves neither vectors nor a log."""
    return any(folder.glob("vectors-*")) or (folder / f"{INDEX_FILE}-wal").exists()


def tidy(folder: Path, state: State) -> None:
    """Delete the files that the state no longer names. One that is in use is left for the next writer."""
    named = [state.keyword_folder, state.model_folder]
    if state.vectors:
        named += [state.vectors.index, state.vectors.halves, state.vectors.table]
    for path in folder.iterdir():
        if DERIVED_FILE.fullmatch(path.name) and path.name not in named:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
