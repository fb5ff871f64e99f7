"""Indexing on a real Dask scheduler and workers, all on loopback."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import distributed
import pytest

from semsearch import Index, SemsearchError
from semsearch.encoding import dask_cluster
from tests.helpers import NOTES, filler, ids, write

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@pytest.fixture
def dask(tmp_path):
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def address(dask, tmp_path):
    path = tmp_path / "scheduler.json"
    scheduler = dask("scheduler", "--port", 0, "--scheduler-file", path)
    while not (path.exists() and path.read_text().rstrip().endswith("}")):
        assert scheduler.poll() is None
        time.sleep(0.05)
    return json.loads(path.read_text())["address"]


def test_a_worker_is_killed_midway_and_every_document_is_still_found(dask, address, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr("semsearch.index.write.embedder._FIRST_BUDGET", 5000)
    monkeypatch.setattr("semsearch.index.write.embedder.COMMIT_SECONDS", 0.1)
    workers = [dask("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path) for _ in range(2)]
    texts = {f"{n:04}.txt": " ".join(filler(4, n)) for n in range(1500)}
    docs = write(tmp_path / "docs", texts)
    with distributed.Client(address) as client, Index.create(tmp_path / "index", tiny_model) as index:
        client.wait_for_workers(2, timeout=120)
        with ThreadPoolExecutor(1) as thread:
            sync = thread.submit(index.sync, docs, scheduler=address)
            while not (len(index) or sync.done()):
                time.sleep(0.005)
            workers[0].kill()
            assert len(index) < len(texts)
            assert sync.result().added == len(texts)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
        hits = index.search_many(texts.values(), 1, mode="dense")
        assert min(own[0].similarity for own in hits) > 0.99
        assert sum(ids(own) == [f"docs/{name}"] for own, name in zip(hits, texts, strict=True)) > 0.98 * len(texts)


def test_no_workers_and_no_scheduler_are_clear_errors(address, index, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_cluster, "WAIT_SECONDS", 1)
    docs = write(tmp_path / "docs", {"a.txt": NOTES["owl"]})
    with pytest.raises(SemsearchError, match="has no workers"):
        index.sync(docs, scheduler=address)
    with pytest.raises(SemsearchError, match="No Dask scheduler answers"):
        index.sync(docs, scheduler="nonsense://127.0.0.1")
    assert len(index) == 0
