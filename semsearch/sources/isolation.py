"""Run a parser in another process, so that one that hangs or crashes costs one file."""

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from semsearch.errors import UnreadableError
from semsearch.processes import answer_pipe, start_module
from semsearch.sources import limits
from semsearch.sources.opening import reading

T = TypeVar("T")
_idle: list[tuple[int, "_Worker"]] = []
"""Workers waiting for a file, each with its parent's process id, since a forked child must not share them."""


def isolated(parse: Callable[[Path], Iterator[T]], path: Path, kind: str) -> Iterator[T]:
    """Run `parse` in a worker, and yield what it yields. It must be a top-level function."""
    with reading(path, kind):
        seconds = limits.PARSER_SECONDS + 2 * path.stat().st_size // 10**6
        worker = _idle_worker() or _Worker()
        try:
            worker.send((parse, path.absolute(), kind, seconds))
            while (answer := worker.receive(path, seconds))[0] == "item":
                yield answer[1]
        except BaseException:
            worker.close()
            raise
    _idle.append((os.getpid(), worker))
    if answer[0] == "refused":
        raise UnreadableError(path, *answer[1])


class _Worker:
    def __init__(self) -> None:
        self.process = start_module(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def send(self, request: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(pickle.dumps(request))
        self.process.stdin.flush()

    def receive(self, path: Path, seconds: float) -> Any:
        assert self.process.stdout
        deadline, timer = time.monotonic() + seconds, threading.Timer(seconds, self.process.kill)
        timer.start()
        try:
            return pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError) as error:
            is_late = time.monotonic() >= deadline
            reason = f"was stopped after {seconds} seconds" if is_late else "crashed, or ran out of memory"
            raise UnreadableError(path, f"its parser {reason}; --retry tries it again") from error
        finally:
            timer.cancel()

    def close(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


def _idle_worker() -> _Worker | None:
    with suppress(IndexError):
        while True:
            owner, worker = _idle.pop()
            if owner == os.getpid() and worker.process.poll() is None:
                return worker
    return None


@atexit.register
def _close_idle() -> None:
    while worker := _idle_worker():
        worker.close()


def _answers(parse: Callable[[Path], Iterator[Any]], path: Path, kind: str) -> Iterator[bytes]:
    try:
        with reading(path, kind):
            for item in parse(path):
                yield pickle.dumps(("item", item))
        yield pickle.dumps(("done", None))
    except UnreadableError as error:
        yield pickle.dumps(("refused", (error.reason, error.may_pass)))


def _serve() -> None:
    out = answer_pipe()
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(resource.RLIMIT_DATA, (limits.PARSER_BYTES, limits.PARSER_BYTES))
    while True:
        *request, seconds = pickle.load(sys.stdin.buffer)  # This ends the process once its parent has gone.
        faulthandler.dump_traceback_later(2 * seconds, exit=True)  # In case the parent is no longer there to do it.
        for answer in _answers(*request):
            out.write(answer)
            out.flush()
            faulthandler.dump_traceback_later(2 * seconds, exit=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()
