"""Notice damage to the derived files before a library reads it, and crashes or answers wrongly."""

import json
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_SEGMENT_PARTS = ("idx", "pos", "term", "store", "fast", "fieldnorm")


class DerivedFileError(Exception):
    """The vector or keyword files are missing or damaged. They can be rebuilt from SQLite."""


class GarbledError(Exception):
    """A value in SQLite is not what was written, which SQLite itself does not notice."""


class GarbledVectorError(GarbledError):
    def __init__(self, passages: list[int], documents: list[str]) -> None:
        self.passages, self.documents = passages, documents


class MappedFiles:
    """To read a mapped file beyond its end kills the process. To have one deleted does no harm."""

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


def verified_segments(folder: Path) -> tuple[list[Path], int]:
    """Return the files of a tantivy index, and how many passages they hold, the deleted ones included.

    Each file ends in JSON with a checksum, that JSON's length and a mark. tantivy itself does not check it.
    """
    try:
        segments = json.loads(listing := (folder / "meta.json").read_bytes())["segments"]
        paths = [
            folder / f"{segment['segment_id'].replace('-', '')}.{part}"
            for segment in segments
            for part in (*_SEGMENT_PARTS, *([f"{segment['deletes']['opstamp']}.del"] if segment["deletes"] else []))
        ]
        for path in paths:
            try:
                with path.open("rb") as file:
                    file.seek(-8, os.SEEK_END)
                    length = int.from_bytes(file.read(4), "little")
                    body = file.seek(-8 - length, os.SEEK_END)
                    if json.loads(file.read(length))["crc"] != checksum(path, body):
                        raise DerivedFileError
            except FileNotFoundError:
                if (folder / "meta.json").read_bytes() == listing:  # Otherwise a writer has just merged it away.
                    raise
        return paths, sum(segment["max_doc"] for segment in segments)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DerivedFileError from error
