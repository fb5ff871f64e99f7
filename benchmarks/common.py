"""What the benchmarks share."""

import argparse
import csv
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from semsearch import SEARCH_MODEL, SENTENCE_MODEL

MEASURED_COMMAND = [
    sys.executable,
    "-c",
    "import atexit, sys; from semsearch.cli import main; "
    "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); main()",
]


@dataclass(frozen=True)
class Setup:
    """A benchmark's arguments."""

    data: Path
    work: Path
    scale: float
    model: str | None
    extra: argparse.Namespace

    @property
    def search_model(self) -> str:
        return self.model or SEARCH_MODEL

    @property
    def sentence_model(self) -> str:
        return self.model or SENTENCE_MODEL

    def size(self, full: int, least: int = 40) -> int:
        return max(least, round(full * self.scale))


def run(
    description: str | None, *parts: Callable[[Setup], None], optional: Sequence[Callable] = (), **extra: dict
) -> None:
    """Parse the command line, and run a benchmark's parts. Those that are `optional` run only if they are named."""
    by_name, parser = (
        {part.__name__: part for part in (*parts, *optional)},
        argparse.ArgumentParser(description=description),
    )
    parser.add_argument(
        "data", type=Path, nargs="?", default="data", help="the folder that docs/performance.md describes"
    )
    parser.add_argument("--only", choices=by_name, nargs="+", default=[part.__name__ for part in parts])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every job")
    parser.add_argument("--model", help="in place of the default models")
    parser.add_argument("--work", type=Path, help="keep vectors, indexes and models in this folder, for the next run")
    for name, options in extra.items():
        parser.add_argument(f"--{name}", **options)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (work := arguments.work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in arguments.only:
            by_name[name](Setup(arguments.data, work, arguments.scale, arguments.model, arguments))


def read_rows(path: Path) -> list[dict]:
    """Read a CSV file, or a TSV file without quoting."""
    dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE} if path.suffix == ".tsv" else {}
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def read_jsonl(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def timed(job: Callable, *arguments: object, **options: object) -> tuple[object, float]:
    """Return a job's result, and how many milliseconds it took."""
    started = time.perf_counter()
    return job(*arguments, **options), 1000 * (time.perf_counter() - started)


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
