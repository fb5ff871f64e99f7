"""The machine's cores, the garbage collector, and this package's modules as processes of their own."""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_PIPE_BYTES = 2**20  # Each read from a pipe has to win the GIL back, so one should get all of an answer.
_OBJECTS_A_COLLECTION = 200_000
_threshold_lock = threading.Lock()


@contextmanager
def rare_collections() -> Iterator[None]:
    """For bulk work, whose many small objects hold no cycles. Looking through them took a fifth of its time."""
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


def start_module(name: str, *arguments: str, **pipes: Any) -> subprocess.Popen[bytes]:
    """It imports from where this process does, and from nowhere else."""
    path = os.pathsep.join(entry for entry in sys.path if entry and isinstance(entry, str))
    env = os.environ | {"PYTHONPATH": path, "PYTHONUTF8": "1"}
    process = subprocess.Popen([sys.executable, "-P", "-m", name, *arguments], env=env, **pipes)
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):  # The user's quota of such memory may be used up.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process


def answer_pipe() -> IO[bytes]:
    """In a worker: take stdout for answers to the parent, and keep to one core."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get in among the answers.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # On a machine with many cores, its buffers alone take gigabytes.
    return out
