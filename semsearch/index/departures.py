"""Keep a sync from emptying a source by accident: a drive that is not mounted, or another folder of the same name."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from semsearch.index.database import IN_LIST

_FEW = 3
_SAMPLE, _SAMPLE_CHARACTERS = 1000, 10_000


@dataclass(slots=True)
class Departures:
    """A source's stored documents that it no longer has."""

    stored: int
    """How many documents the source had before the first sync that is not settled, so that additions tip no scale."""
    documents: list[int] = field(default_factory=list)
    files: set[str] = field(default_factory=set)

    def are_too_many(self, db: sqlite3.Connection, source: str, arrivals: Counter[int]) -> bool:
        """`arrivals` counts the hashes of the texts that this sync adds. A document whose text is there has moved."""
        most = max(_FEW, self.stored / 2)
        if len(self.documents) <= most:
            return False
        query = f"SELECT text FROM documents WHERE number {IN_LIST}"
        missing = Counter(hash(text) for (text,) in db.execute(query, [json.dumps(self.documents)]))
        if (missing - arrivals).total() <= most:
            return False
        # A sync that was interrupted may have added them already.
        query = f"SELECT text FROM documents WHERE source IS NOT ? OR file NOT {IN_LIST}"
        hashes = (hash(text) for (text,) in db.execute(query, [source, json.dumps(list(self.files))]))
        return (missing - (arrivals | Counter(filter(missing.get, hashes)))).total() > most


def holds_much_of(db: sqlite3.Connection, source: str, texts: Iterable[str]) -> bool:
    """Whether some texts have half of what a source had. Lines are compared, as its files may have been edited too."""
    numbers = [number for (number,) in db.execute("SELECT number FROM documents WHERE source = ?", [source])]
    query = f"SELECT substr(text, 1, {_SAMPLE_CHARACTERS}) FROM documents WHERE number {IN_LIST}"
    sample = db.execute(query, [json.dumps(numbers[:: 1 + len(numbers) // _SAMPLE])])
    documents = [set(_lines(text)) for (text,) in sample]
    counts, shares = Counter(line for lines in documents for line in lines), dict[str, float]()
    for lines in documents:  # Each counts alike, by the lines that it alone has: boilerplate is everywhere.
        own = [line for line in lines if counts[line] == 1] or lines
        size = sum(map(len, own))
        shares |= {line: len(line) / size for line in own}
    lacking = sum(shares.values()) / 2 - 1e-9
    for text in texts if shares else ():
        if (lacking := lacking - sum(shares.pop(line, 0) for line in _lines(text))) <= 0:
            break
    return lacking <= 0


def _lines(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, text[:_SAMPLE_CHARACTERS].splitlines()))
