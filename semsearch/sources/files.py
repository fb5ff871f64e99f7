"""Read a file's bytes and text."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from semsearch.errors import SemsearchError, first_line
from semsearch.sources.document import UnreadableError

# What editors and spreadsheets write today. Rarer encodings only make short files ambiguous.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("big5hkscs", "euc-jp", "gb18030", "koi8-r"),
)


def existing_path(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not os.fspath(name) or not path.exists():
        raise SemsearchError(f"There is no file or folder at {os.fspath(name)!r}. Check the path.")
    return path


def suffix_of(name: str) -> str:
    """Return the extension that tells a file's format: `.csv` for `Sales.CSV.gz`."""
    _, dot, extension = name.lower().removesuffix(".gz").rpartition(".")
    return dot and dot + extension


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into that file's reason for being skipped."""
    try:
        yield
    except SemsearchError:
        raise
    except Exception as error:
        raise UnreadableError(path, f"not a readable {kind} ({first_line(error)})") from error


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if path.suffix.lower() == ".gz" else data
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableError(path, first_line(error).lower()) from error


def read_text(path: Path) -> str:
    """Return a file's text, whatever its encoding, with `\\n` for every kind of line end."""
    import chardet

    data = read_bytes(path)
    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    with reading(path, "text file"):
        text = data.decode(guess["encoding"] or "utf-8")
    if text.count("\0") * 20 > len(text):
        raise UnreadableError(path, "it holds binary data, not text")
    return text.replace("\r\n", "\n").replace("\r", "\n")
