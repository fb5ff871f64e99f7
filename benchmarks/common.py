"""What the benchmarks share."""

import argparse
import json
import multiprocessing
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

MEASURED_COMMAND = [
    sys.executable,
    "-c",
    "import atexit, sys; from semsearch.cli import main; "
    "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); main()",
]


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the data folder that docs/performance.md describes")
    return arguments


def read_jsonl(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def median_seconds(jobs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Time the jobs in turn, so that a busy moment hits them alike."""
    seconds = [[] for _ in jobs]
    for _ in range(rounds):
        for job, times in zip(jobs, seconds, strict=True):
            started = time.perf_counter()
            job()
            times.append(time.perf_counter() - started)
    return [median(times) for times in seconds]


def status_gigabytes(key: str = "VmHWM", process: int | str = "self") -> float:
    """By default, the most memory that this process has held. Linux only; unlike getrusage, without the parent's."""
    return _gigabytes(key, Path(f"/proc/{process}/status").read_text())


def reported_peak(result: subprocess.CompletedProcess) -> float:
    """The peak memory of a `MEASURED_COMMAND`."""
    return _gigabytes("VmHWM", result.stderr)


def _gigabytes(key: str, status: str) -> float:
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) * 1024 / 1e9


def in_own_process(job: Callable, *arguments: object) -> tuple[object, float]:
    """Return a job's result, and its peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result(), process.submit(status_gigabytes).result()


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)
