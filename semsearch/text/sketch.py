"""Recognise one text saved in several formats, such as a report's .docx and its .pdf."""

import re
import unicodedata
import zlib
from pathlib import PurePosixPath

import numpy as np

_SKETCH_SIZE = 128
_KEYS = 12  # Copies all but certainly share one of their first hashes, so no others are compared.
_SAMPLE = 100_000
_SHINGLE = 12
_SHARED = 0.6  # Page headers, link targets and markup make up the rest.


def minhash(text: str) -> bytes:
    """Return a MinHash sketch of a text: the smallest hashes of its runs of letters, which copies of it share."""
    letters = re.sub(r"[\W\d_]+", "", unicodedata.normalize("NFKC", text[:_SAMPLE]).casefold())
    if len(letters) <= _SHINGLE:
        return zlib.crc32(letters.encode()).to_bytes(4) if letters else b""
    codes = np.frombuffer(letters.encode("utf-32-le"), dtype="<u4")
    hashes = np.zeros(len(codes) - _SHINGLE + 1, dtype=np.uint32)
    for offset in range(_SHINGLE):
        hashes = (hashes ^ codes[offset : offset + len(hashes)]) * np.uint32(0x9E3779B1)
    return np.unique(hashes)[:_SKETCH_SIZE].astype("<u4").tobytes()


class Originals:
    """The files that a ranking has shown so far, by which later hits are recognised as copies."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._by_suffix: dict[str, dict[int, list[list[int]]]] = {}

    def is_copy(self, path: str, own: bytes) -> bool:
        """Whether a file repeats an earlier one in another format. Two files of one format never count."""
        if path in self._paths:
            return False
        suffix, hashes = PurePosixPath(path).suffix.lower(), np.frombuffer(own, dtype="<u4").tolist()
        for kind, files in self._by_suffix.items():
            near = (other for key in hashes[:_KEYS] for other in files.get(key, ())[:_KEYS])
            if kind != suffix and any(_is_alike(hashes, other) for other in near):
                return True
        self._paths.add(path)
        for key in hashes[:_KEYS]:
            self._by_suffix.setdefault(suffix, {}).setdefault(key, []).append(hashes)
        return False


def _is_alike(mine: list[int], theirs: list[int]) -> bool:
    sample = sorted({*mine, *theirs})[:_SKETCH_SIZE]
    return len(set(mine).intersection(theirs, sample)) >= _SHARED * len(sample)
