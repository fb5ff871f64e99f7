"""Worker processes, and a parallel map that runs on them."""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar

from semsearch.sequences import in_groups

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_PIPE_BYTES = 2**20  # Each read from a pipe has to win the GIL back, so one should get all of an answer.
_OBJECTS_A_COLLECTION = 200_000
_threshold_lock = threading.Lock()

T = TypeVar("T")
R = TypeVar("R")
MOST_WORKERS = min(CORES - 1, 8)  # More than this would only wait for the one writer.
_TASK_SIZE, _SIZE_AN_ITEM = 200_000, 200  # In bytes or characters.
_SIZE_AHEAD = 40 * _TASK_SIZE
_SECONDS_A_WORKER, _SHARE_OF_TIME = 0.3, 0.1

_Task = tuple[list[Any], Future[list[Any] | None]]


@contextmanager
def rare_collections() -> Iterator[None]:
    """Run the garbage collector less often during bulk work, where it took a fifth of the time."""
    if not _threshold_lock.acquire(blocking=False):  # Whoever raised the threshold puts it back.
        yield
        return
    usual = gc.get_threshold()[0]
    try:
        gc.set_threshold(usual and max(usual, _OBJECTS_A_COLLECTION))  # Zero means never.
        yield
    finally:
        gc.set_threshold(usual)
        _threshold_lock.release()


def side_by_side(jobs: Sequence[Callable[[], R]]) -> list[R]:
    """Run short jobs that release the GIL on several cores. One that no other thread has begun is run by this one."""
    offered: dict[int, Future[R]] = {}
    with suppress(RuntimeError):  # Once the main thread has ended, no job can be handed over.
        for at in range(len(jobs) - 1, 0, -1) if CORES > 1 else ():
            offered[at] = _helpers(os.getpid()).submit(jobs[at])
    try:
        own = {at: job() for at, job in enumerate(jobs) if at not in offered or offered[at].cancel()}
    finally:
        for future in offered.values():
            future.cancel() or future.exception()
    return [own[at] if at in own else offered[at].result() for at in range(len(jobs))]


@cache
def _helpers(_process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, and so needs a pool of its own."""
    return ThreadPoolExecutor(CORES - 1)


def start_module(name: str, *arguments: str, **pipes: Any) -> subprocess.Popen[bytes]:
    """Run a module in a new process that imports from the same places as this one."""
    path = os.pathsep.join(entry for entry in sys.path if entry and isinstance(entry, str))
    env = os.environ | {"PYTHONPATH": path, "PYTHONUTF8": "1", "ORT_DISABLE_TELEMETRY": "1"}
    process = subprocess.Popen([sys.executable, "-P", "-m", name, *arguments], env=env, **pipes)
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):  # The user's quota of such memory may be used up.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process


def answer_pipe() -> IO[bytes]:
    """In a worker, reserve stdout for answers to the parent, and limit BLAS to one thread."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get in among the answers.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # On a machine with many cores, its buffers alone take gigabytes.
    return out


def parallel_map(
    function: Callable[[list[Any]], list[R]], items: Iterable[T], argument: Callable[[T], Any], size: Callable[[T], int]
) -> Generator[tuple[T, R], None, None]:
    """Yield each item with its result, in order and in bounded memory.

    `function` maps a list of items' arguments to their results, and must pickle. The work begins in this process, and
    workers are started only while the caller spends much of its time waiting.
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
    """The workers of one `parallel_map`.

    `multiprocessing` would either fork a process that has threads, or run the user's script again.
    """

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
        """Wait for a task, and work on others meanwhile. If a worker failed at it, redo it here to raise its error."""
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
    """Answer tasks until the parent goes. Each answer is pickled twice, so that the parent reads it in one call."""
    out, answer = answer_pipe(), None
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    function = pickle.load(sys.stdin.buffer)
    while True:
        out.write(pickle.dumps(pickle.dumps(answer)))
        out.flush()
        answer = function(pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _serve()
