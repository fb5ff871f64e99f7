"""Write a file whole or not at all."""

import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafted(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Lend a name to write to. On success, that file takes the target's place."""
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
