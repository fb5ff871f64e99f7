"""How much one file may ask of a reader. docs/limits.md lists these."""

from semsearch.errors import UnreadableError

FILE_BYTES = 20 * 10**9
TEXT_BYTES = 200 * 10**6
"""What is held in memory as one: a text file, a table's row, or the unpacked text of a document."""
PACKING = 200
"""A compressed table may unpack to this many times its size, or to `TEXT_BYTES` if that is more."""
PARSER_SECONDS = 30
"""For one page, sheet or document, with two more for each megabyte of the file."""
PARSER_BYTES = 4 * 2**30


def refuse_over(size: int, limit: int, path: object, what: str) -> None:
    if size > limit:
        raise UnreadableError(path, f"{what} over the limit of {limit // 10**6:,} MB; divide it into several files")


def unpacked_limit(packed: int) -> int:
    return min(FILE_BYTES, max(TEXT_BYTES, PACKING * packed))
