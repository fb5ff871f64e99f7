"""Print results and notices. A document's text is shown, and never acted on by the terminal."""

import json
import logging
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

# Control characters other than newline and tab, and those that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def print_json(result: Mapping[str, Any]) -> None:
    line = json.dumps(result, ensure_ascii=False)
    print(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", line))


def print_columns(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Notices(logging.Handler):
    """Show the library's log on stderr, above any progress bar."""

    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        if record.getMessage() != self._last or record.levelno > logging.INFO:
            tqdm.write(printable(record.getMessage()), file=sys.stderr)
        self._last = record.getMessage()
