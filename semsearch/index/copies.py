"""Recognise one text saved in several formats, such as a report's .docx and its .pdf."""

import re
import unicodedata
import zlib
from pathlib import PurePosixPath

import numpy as np

_SKETCH_SIZE = 128
_SAMPLE = 100_000
_SHINGLE = 12
_SHARED = 0.6  # Page headers, link targets and markup make up the rest.


def sketch(text: str) -> bytes:
    """Return the smallest hashes of a text's runs of letters, a sample that copies of it will share."""
    letters = re.sub(r"[\W\d_]+", "", unicodedata.normalize("NFKC", text[:_SAMPLE]).casefold())
    if len(letters) <= _SHINGLE:
        return zlib.crc32(letters.encode()).to_bytes(4) if letters else b""
    codes = np.frombuffer(letters.encode("utf-32-le"), dtype="<u4")
    hashes = np.zeros(len(codes) - _SHINGLE + 1, dtype=np.uint32)
    for offset in range(_SHINGLE):
        hashes = (hashes ^ codes[offset : offset + len(hashes)]) * np.uint32(0x9E3779B1)
    return np.unique(hashes)[:_SKETCH_SIZE].astype("<u4").tobytes()


def is_copy(path: str, own: bytes, other_path: str, other: bytes) -> bool:
    """Two files of one format are versions, whose small differences may be what is searched for."""
    if PurePosixPath(path).suffix.lower() == PurePosixPath(other_path).suffix.lower():
        return False
    mine, theirs = (set(np.frombuffer(data, dtype="<u4").tolist()) for data in (own, other))
    sample = sorted(mine | theirs)[:_SKETCH_SIZE]
    return len(mine.intersection(theirs, sample)) >= _SHARED * len(sample)
