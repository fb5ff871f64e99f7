"""Notice when a source has changed.

The sources are polled, which unlike the system's notifications also works on network drives and in
containers, and sees exactly the files that a sync would.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.index.registry import Source
from semsearch.sources.formats import is_supported
from semsearch.sources.walk import walk

_PAUSE = 0.5
_PATIENCE = 10  # A source that never comes to rest is synced after this many looks.


class Watcher:
    """Making one takes note of the sources as they are."""

    def __init__(self, sources: list[Source]) -> None:
        self._synced = {source.name: _signature(source) for source in sources}

    def changed(self, sources: Callable[[], list[Source]]) -> Iterator[Source]:
        """Yield a source whenever it has changed and come to rest, for ever."""
        seen, waited = dict(self._synced), dict[str, int]()
        while True:
            started = time.monotonic()
            looks = [(source, _signature(source)) for source in sources()]
            pause = max(_PAUSE, 10 * (time.monotonic() - started))
            for source, now in looks:
                name = source.name
                waited[name] = 0 if now == self._synced.get(name) else waited.get(name, 0) + 1
                if waited[name] and (now == seen.get(name) or waited[name] > _PATIENCE):
                    self._synced[name], waited[name] = now, 0
                    yield source
                seen[name] = now
            time.sleep(pause)


def _signature(source: Source) -> int:
    """Return a number that changes with any of a source's files. That of a data set on the hub never does."""
    if source.path is None:
        return 0
    total = 0
    with suppress(OSError, SemsearchError):  # The sync that follows says what is wrong.
        files: Mapping[str, Path | os.DirEntry[str]] = {"": source.path}
        if source.path.is_dir():
            listing = walk(source.path.resolve(), source.options.include or (), source.options.exclude or ())
            files = {name: entry for name, entry in listing.files.items() if is_supported(entry.name)}
        for name, file in files.items():
            with suppress(OSError):
                status = file.stat()
                total ^= hash((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return total
