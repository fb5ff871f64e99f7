"""The machine's cores, and this package's modules as processes of their own."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_PIPE_BYTES = 2**20  # Each read from a pipe has to win the GIL back, so one should get all of an answer.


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
