"""Hold a long table on disk, so that it can be read through several times in little memory."""

import pickle
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from semsearch.processes import rare_collections

T = TypeVar("T")
_FEW = 100
_BATCH_BYTES = 200_000
_IN_MEMORY = 16_000_000


def spooled(items: Iterable[T]) -> Collection[T]:
    rest = iter(items)
    first = list(islice(rest, _FEW))
    return first if len(first) < _FEW else _Spool(chain(first, rest))


class _Spool(Collection[T]):
    @rare_collections()
    def __init__(self, items: Iterator[T]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._starts, self._count, size = [], 0, 1
        while batch := list(islice(items, size)):
            self._starts.append(self._file.tell())
            written = self._file.write(pickle.dumps(batch))
            self._count += len(batch)
            size = max(1, min(2 * size, size * _BATCH_BYTES // written))

    def __iter__(self) -> Iterator[T]:
        for start in self._starts:
            self._file.seek(start)
            yield from pickle.load(self._file)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, item: object) -> bool:
        return any(own == item for own in self)
