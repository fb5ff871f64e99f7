"""Map a function over a stream on all cores: in order, in bounded memory, and with no process started in vain."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from semsearch.processes import CORES, answer_pipe, rare_collections, start_module
from semsearch.texts import in_groups

T = TypeVar("T")
R = TypeVar("R")
MOST_WORKERS = min(CORES - 1, 8)  # More than this would only wait for the one writer.
_TASK_SIZE, _SIZE_AN_ITEM = 200_000, 200  # In bytes or characters.
_SIZE_AHEAD = 40 * _TASK_SIZE
_SECONDS_A_WORKER, _SHARE_OF_TIME = 0.3, 0.1

_Task = tuple[list[Any], Future[list[Any] | None]]


def spread(
    function: Callable[[list[Any]], list[R]], items: Iterable[T], argument: Callable[[T], Any], size: Callable[[T], int]
) -> Generator[tuple[T, R], None, None]:
    """Yield each item with its result. `function` takes the arguments of a few items, and all of that must pickle.

    The work begins in this process. Workers join in as long as the caller spends much of its time waiting for it.
    """
    pending: deque[tuple[list[T], int, _Task]] = deque()
    with closing(_Pool(function)) as pool:
        for group in in_groups(items, lambda item: size(item) + _SIZE_AN_ITEM, _TASK_SIZE):
            pending.append((group, max(_TASK_SIZE, sum(map(size, group))), pool.submit(list(map(argument, group)))))
            while len(pending) > len(pool) and (not len(pool) or sum(own for _, own, _ in pending) > _SIZE_AHEAD):
                group, _, task = pending.popleft()
                yield from zip(group, pool.results(task), strict=True)
        for group, _, task in pending:
            yield from zip(group, pool.results(task), strict=True)


class _Pool:
    """Not `multiprocessing`, which forks a process that has threads, or else runs the user's script again."""

    def __init__(self, function: Callable[[list[Any]], list[Any]]) -> None:
        self._function = function
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._workers: list[subprocess.Popen[bytes]] = []
        self._started, self._waited = time.perf_counter(), 0.0

    def __len__(self) -> int:
        return len(self._workers)

    def submit(self, arguments: list[Any]) -> _Task:
        is_needed = self._waited > _SHARE_OF_TIME * (time.perf_counter() - self._started)
        while is_needed and len(self) < min(MOST_WORKERS, self._waited // _SECONDS_A_WORKER):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self._workers.append(start_module(__name__, **pipes))
            threading.Thread(target=self._feed, args=[self._workers[-1]], daemon=True).start()
        task: _Task = arguments, Future()
        self._tasks.put(task)
        return task

    def results(self, task: _Task) -> list[Any]:
        """Take on tasks while waiting. One that a worker failed at is done again here, where its error can show."""
        (arguments, future), started = task, time.perf_counter()
        with suppress(Empty):
            while not future.done() and (other := self._tasks.get_nowait()):
                other[1].set_result(self._function(other[0]))
        found = future.result() or self._function(arguments)
        self._waited += time.perf_counter() - started
        return found

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
            self._tasks.put(None)

    def _feed(self, worker: subprocess.Popen[bytes]) -> None:
        def ask(request: object) -> Any:
            assert worker.stdin and worker.stdout
            worker.stdin.write(pickle.dumps(request))
            worker.stdin.flush()
            return pickle.loads(pickle.load(worker.stdout))

        with suppress(Exception), worker:
            ask(self._function)
            while task := self._tasks.get():
                found = None
                try:
                    found = ask(task[0])
                finally:
                    task[1].set_result(found)


@rare_collections()
def _serve() -> None:
    """This ends once its parent has gone. Answers are pickled twice, so that the parent reads each in one call."""
    out, answer = answer_pipe(), None
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    function = pickle.load(sys.stdin.buffer)
    while True:
        out.write(pickle.dumps(pickle.dumps(answer)))
        out.flush()
        answer = function(pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _serve()
