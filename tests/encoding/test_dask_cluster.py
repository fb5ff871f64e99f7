"""Indexing and mining on a real Dask scheduler and workers, all on loopback."""

import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest

from semsearch import Index, SemsearchError, align, dedup, paraphrases
from tests.helpers import NOTES, filler, ids, run_json, write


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
    monkeypatch.setattr("semsearch.dask_client.WAIT_SECONDS", 1)
    docs = write(tmp_path / "docs", {"a.txt": NOTES["owl"]})
    with pytest.raises(SemsearchError, match="has no workers"):
        index.sync(docs, scheduler=address)
    with pytest.raises(SemsearchError, match="No Dask scheduler answers"):
        index.sync(docs, scheduler="nonsense://127.0.0.1")
    assert len(index) == 0


def test_mining_on_workers_gives_what_it_gives_here(dask, address, tiny_model, tmp_path, monkeypatch):
    dask("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path)
    monkeypatch.setattr("semsearch.vectors.neighbours._BLOCK", 16)
    texts = [*filler(150), *NOTES.values(), NOTES["owl"].upper(), NOTES["tea"] + " Yes."]
    lines = write(tmp_path, {"lines.txt": "\n".join(texts)}) / "lines.txt"
    jobs = {
        "paraphrases": lambda **own: paraphrases(texts, threshold=0.97, **own),
        "align": lambda **own: align(texts, [text.lower() for text in NOTES.values()], **own),
        "dedup": lambda **own: dedup(texts, threshold=0.999, **own),
    }
    for name, job in jobs.items():
        here = job(model=tiny_model)
        with monkeypatch.context() as patch:
            patch.setattr("semsearch.encoding.runtimes.onnx_runtime.OnnxRuntime.run", pytest.fail)
            patch.setattr("faiss.knn", pytest.fail)
            patch.setattr("faiss.IndexFlatIP", pytest.fail)
            assert job(model=tiny_model, scheduler=address) == here != [], name
    said = run_json("paraphrases", lines, "--threshold", 0.999, "--model", tiny_model, "--scheduler", address)
    assert NOTES["owl"] in [pair["left"] for pair in said]
