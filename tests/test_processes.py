"""Work that is spread over processes gives what one process gives."""

import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from itertools import count, islice

import pytest

from semsearch import Index, processes
from semsearch.processes import parallel_map, rare_collections
from tests.helpers import HANDBOOK, filler, pdf_bytes, write


@pytest.fixture(autouse=True)
def eager_workers(monkeypatch):
    monkeypatch.setattr(processes, "MOST_WORKERS", 2)
    monkeypatch.setattr(processes, "_SECONDS_A_WORKER", 1e-6)
    monkeypatch.setattr(processes, "_SHARE_OF_TIME", 0)
    monkeypatch.setattr(processes, "_TASK_SIZE", 1)
    monkeypatch.setattr(processes, "_SIZE_AHEAD", 10)


@pytest.fixture
def workers_only(monkeypatch):
    """Keep this process from doing all the work before a worker has started."""
    results = processes._Pool.results
    monkeypatch.setattr(
        processes._Pool, "results", lambda pool, task: task[1].result(120) if len(pool) else results(pool, task)
    )


def slowly(tasks):
    time.sleep(0.01)
    for number, parent in tasks:
        if number == -1 and os.getpid() != parent:
            os._exit(1)
    return [(100 // number, os.getpid()) for number, _ in tasks]


def run(numbers):
    return parallel_map(slowly, numbers, lambda number: (number, os.getpid()), lambda _: 1)


def test_an_endless_stream_comes_in_order_and_is_read_only_a_little_ahead(workers_only):
    numbers = count(1)
    with closing(run(numbers)) as results:
        found = list(islice(results, 100))
    assert [(number, result) for number, (result, _) in found] == [(n, 100 // n) for n in range(1, 101)]
    assert len({process for _, (_, process) in found}) > 1
    assert next(numbers) < 120


def test_what_a_worker_dies_on_is_done_here():
    assert [result for _, (result, _) in run([-1] * 150)] == [-100] * 150


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(run([1] * 100 + [0] * 10))


def test_a_small_job_starts_no_process(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(processes, "start_module", pytest.fail)
    assert len(list(run(range(1, 2000)))) == 1999


def test_workers_build_the_index_that_one_process_builds(workers_only, tiny_model, tmp_path, monkeypatch):
    docs = shutil.copytree(HANDBOOK, tmp_path / "docs")
    write(docs, {"broken.pdf": b"%PDF-", "fine.pdf": pdf_bytes([["Owls hunt."]]), "long.md": "\n\n".join(filler(300))})
    found = []
    for workers in (0, 2):
        monkeypatch.setattr(processes, "MOST_WORKERS", workers)
        with Index.create(tmp_path / f"{workers}", tiny_model, precision="fp32") as index:
            report = index.sync(docs)
            with closing(sqlite3.connect(index.path / "semsearch.sqlite")) as db:
                rows = [
                    db.execute(f"SELECT * FROM {table}").fetchall() for table in ("documents", "passages", "fields")
                ]
            found.append((report, rows, index.search("holiday owls => board", 50, mode="keyword")))
    assert found[0] == found[1]
    assert [skipped.path for skipped in report.skipped] == ["docs/broken.pdf"]


@pytest.mark.parametrize("usual", [0, 700])
def test_the_garbage_collector_is_left_as_it_was_found(usual):
    before = gc.get_threshold()
    gc.set_threshold(usual, 3, 4)
    try:
        with pytest.raises(KeyError), rare_collections():
            with rare_collections():
                pass
            assert (gc.get_threshold()[0] > 10_000) == bool(usual)
            raise KeyError
        assert gc.get_threshold() == (usual, 3, 4)
    finally:
        gc.set_threshold(*before)


def test_jobs_run_side_by_side_after_a_fork_and_after_the_main_thread_has_ended():
    code = """
import os, threading
from semsearch.processes import side_by_side
work = lambda: print(side_by_side([lambda: 1, lambda: 2]), flush=True)
work()
os.fork() and os.wait() and threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
work()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1, 2]\n" * 4
