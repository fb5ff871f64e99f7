"""Open a file as bytes or as text, within the limits."""

import gzip
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import IO, Any

from semsearch.document import NESTING
from semsearch.errors import SemsearchError, UnreadableError, first_line
from semsearch.sources import limits

READ_BLOCK = 2**18
_SAMPLE = 8 * READ_BLOCK
# What editors and spreadsheets write today. Rarer encodings only make short files ambiguous.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("big5hkscs", "euc-jp", "gb18030", "koi8-r"),
)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into that file's reason for being skipped."""
    try:
        yield
    except SemsearchError:
        raise
    except RecursionError as error:
        raise UnreadableError(path, f"it is nested deeper than the limit of {NESTING} levels") from error
    except MemoryError as error:
        raise UnreadableError(path, "reading it takes too much memory", may_pass=True) from error
    except Exception as error:
        if isinstance(error, ImportError) or (isinstance(error, OSError) and error.errno):
            raise UnreadableError(path, first_line(error).lower(), may_pass=True) from error
        raise UnreadableError(path, f"not a readable {kind} ({first_line(error)})") from error


def open_bytes(path: Path) -> Any:
    limits.refuse_over(path.stat().st_size, limits.FILE_BYTES, path, "it is")
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


@contextmanager
def open_text(path: Path, kind: str, is_table: bool = False) -> Iterator[IO[str]]:
    """Open a file in whatever encoding it has, with `\\n` for every kind of line end."""
    with reading(path, kind), open_bytes(path) as file:
        limit = limits.unpacked_limit(path.stat().st_size) if is_table else limits.TEXT_BYTES
        source = file if file.seekable() else BytesIO(file.read(limit + 1))  # A pipe can be read only once.
        sample = b""
        while block := source.read(READ_BLOCK):
            limits.refuse_over(source.tell(), limit, path, "its text is")
            if not sample or (len(sample) <= _SAMPLE and not block.isascii()):
                sample += block
        source.seek(0)
        with TextIOWrapper(source, encoding_of(sample)) as text:
            start = text.read(READ_BLOCK)
            if start.count("\0") * 20 > len(start):
                raise UnreadableError(path, "it holds binary data, not text")
            text.seek(0)
            yield text


def encoding_of(sample: bytes) -> str:
    import chardet

    guess = chardet.detect(sample, max_bytes=_SAMPLE, include_encodings=_ENCODINGS, compat_names=False)
    return guess["encoding"] or "utf-8"


def decode(data: bytes, declared: str | None) -> str:
    """Decode a page or a mail that names its charset. If it was saved again in another, that one is used."""
    from w3lib.encoding import resolve_encoding

    charset = resolve_encoding(declared) if declared else None
    if not charset or data.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
        charset = encoding_of(data)
    elif not data.isascii():
        as_utf8 = data.decode(errors="replace")
        errors = as_utf8.count("\ufffd")
        if 2 * errors <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) and (charset == "utf-8" or not errors):
            charset = "utf-8"
        elif charset == "utf-8":
            charset = encoding_of(data)
    return data.decode(charset, errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def open_within(path: Path, limit: int) -> Any:
    """Open a file as bytes, after checking without holding it that it unpacks to no more than a limit."""
    with open_bytes(path) as file:
        size = file.seek(limit + 1) if isinstance(file, gzip.GzipFile) else path.stat().st_size
    limits.refuse_over(size, limit, path, "its text is")
    return open_bytes(path)


def read_bytes(path: Path) -> bytes:
    with open_within(path, limits.TEXT_BYTES) as file:
        return bytes(file.read())


def read_text(path: Path) -> str:
    with open_text(path, "text file") as file:
        return file.read()


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a table, each with its line end."""
    with open_text(path, "text file", is_table=True) as file:
        while line := file.readline(limits.TEXT_BYTES + 1):
            limits.refuse_over(len(line), limits.TEXT_BYTES, path, "one of its lines is")
            yield line
