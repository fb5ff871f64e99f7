"""Find, write and check files: the file handling that several packages share."""

import os
import secrets
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from semsearch.errors import SemsearchError

PathLike = str | os.PathLike[str]
_hub_lock = threading.RLock()


@contextmanager
def drafted(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to. On success it replaces the target, so the file is whole or absent."""
    path = Path(target).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".semsearch-{zlib.crc32(os.fsencode(path.name)):08x}-"
    for stale in path.parent.glob(f"{prefix}*"):  # A killed run left it, or one that this would overwrite anyway.
        stale.unlink(missing_ok=True)
    draft = path.with_name(f"{prefix}{secrets.token_hex(4)}{path.suffix.lower()}")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    """Make a new file or folder survive a power cut, before anything refers to it."""
    for each in (*path.rglob("*"), path, path.parent):
        if os.name != "nt" or each.is_file():
            descriptor = os.open(each, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def existing_path(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not os.fspath(name) or not path.exists():
        raise SemsearchError(f"There is no file or folder at {os.fspath(name)!r}. Check the path.")
    return path


def suffix_of(name: str) -> str:
    """Return the extension that tells a file's format: `.csv` for `Sales.CSV.gz`."""
    _, dot, extension = name.lower().removesuffix(".gz").rpartition(".")
    return dot and dot + extension


class DerivedFileError(Exception):
    """The vector or keyword files are missing or damaged. They can be rebuilt from SQLite."""


class MappedFiles:
    """Notices if memory-mapped files get shorter, since reading past the end of one kills the process."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._sizes: dict[str, int] = {}
        for path in paths:
            with suppress(FileNotFoundError):
                self._sizes[str(path)] = path.stat().st_size

    def have_shrunk(self) -> bool:
        for path, size in self._sizes.items():
            try:
                if os.stat(path).st_size < size:  # noqa: PTH116 (this runs for every search)
                    return True
            except FileNotFoundError:
                continue
        return False


def checksum(path: Path, size: int | None = None) -> int:
    """Return the CRC-32 of a file, or of its first bytes. A process reads a file again only if it has changed."""
    status = path.stat()
    return _checksum(path, status.st_size if size is None else size, status.st_mtime_ns)


@lru_cache(maxsize=1024)
def _checksum(path: Path, size: int, _changed: int) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), 2**18)):
            total = zlib.crc32(block, total)
    return total


def fresh_name(kind: str) -> str:
    """Return a name that no file has yet. Index files are never overwritten, as a reader may have them mapped."""
    return f"{kind}-{secrets.token_hex(6)}"


@contextmanager
def without_hub_telemetry() -> Iterator[None]:
    """Wrap a download from Hugging Face, so that its client sends no usage data."""
    from huggingface_hub import constants

    with _hub_lock:
        usual, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            yield
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = usual
