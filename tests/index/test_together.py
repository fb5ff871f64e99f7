"""Several indexes as one, in this process and on Dask workers."""

import json
import shutil
import threading
import time
from pathlib import Path

import distributed
import httpx
import numpy as np
import pytest

from semsearch import Document, Index, SemsearchError, evaluate
from semsearch.index.marks import feedback_file
from tests.helpers import HANDBOOK, MODES, NOTES, filler, ids, run, run_json, serving, write

QUERIES = ["paid holiday", "Wer zahlt das Hotel?", "SK-5", "owls", "the clerk signed a memo on day 17"]


@pytest.fixture(scope="module")
def built(tmp_path_factory, other_tiny_model):
    """The handbook and a table: whole, and in three shards."""
    folder = tmp_path_factory.mktemp("together")
    rows = ({"id": f"r{n}", "text": text, "n": n} for n, text in enumerate([*NOTES.values(), *filler(400)]))
    table = write(folder, {"rows.jsonl": "\n".join(map(json.dumps, rows))}) / "rows.jsonl"
    for name, shard in {"whole": None, "s1": "1/3", "s2": "2/3", "s3": "3/3"}.items():
        with Index.create(folder / name, other_tiny_model, precision="fp32") as index:
            index.sync(HANDBOOK, table, shard=shard)
    return folder


def shards(folder):
    return [folder / f"s{number}" for number in (1, 2, 3)]


def answers(index):
    found = [index.search_many(QUERIES, mode=mode, where=where) for mode in MODES for where in (None, "n<50")]
    found += [[index.similar("r3"), index.browse(3, where="n>402"), index.search("owls", 500, per_document=0)]]
    return [[(hit.id, hit.text, hit.weak, hit.score) for hit in hits] for own in found for hits in own]


def test_shards_hold_each_document_once_and_answer_as_the_whole(built):
    with Index.open(built / "whole") as whole, Index.open_many(shards(built)) as parts:
        held = [ids(Index.open(path).documents()) for path in shards(built)]
        assert (sorted(sum(held, [])), min(map(len, held)) > 110) == (sorted(ids(whole.documents())), True)  # noqa: RUF017
        assert (len(parts), parts.fields(), parts.get("r3"), "r3" in parts) == (
            len(whole),
            whole.fields(),
            whole.get("r3"),
            True,
        )
        assert parts.info().sources == whole.info().sources
        for where in (None, "n<50"):
            assert parts.search_many(QUERIES, mode="dense", where=where) == whole.search_many(
                QUERIES, mode="dense", where=where
            )
        assert parts.similar("r3") == whole.similar("r3")
        for mode in ("keyword", "hybrid"):  # Each shard has its own mean length of a passage.
            for ours, theirs in zip(*(own.search_many(QUERIES, 1, mode=mode) for own in (parts, whole)), strict=True):
                assert (ids(ours), ours[0].score) == (ids(theirs), pytest.approx(theirs[0].score, rel=0.15))
                assert ours[0].id in held[shards(built).index(Path(ours[0].index))]


def test_a_word_is_as_rare_as_it_is_in_all_the_indexes(tmp_path):
    texts = {"a": ["owl one", "owl two", "owl three", "cat four"], "b": ["owl five", "dog six", "dog ten", "cat nine"]}
    for name, own in (texts | {"both": [*texts["a"], *texts["b"]]}).items():
        with Index.create(tmp_path / name, dimension=1) as index:
            index.add(own, np.ones((len(own), 1)))
    with Index.open(tmp_path / "both") as whole, Index.open_many([tmp_path / "a", tmp_path / "b"]) as parts:
        found, expected = ({hit.text: hit.score for hit in own.search("owl dog")} for own in (parts, whole))
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_shard_remembers_which_it_is(tmp_path, other_tiny_model):
    docs = write(
        tmp_path / "docs", {f"{n}.txt": text for n, text in enumerate(filler(6))} | {"one.csv": "id,text\nx,Hi"}
    )
    paths = [tmp_path / "a", tmp_path / "b"]
    for number, path in enumerate(paths, 1):
        run_json(
            "index", docs, docs / "one.csv", "--shard", f"{number}/2", "--model", other_tiny_model, "--index", path
        )
    write(docs, {f"new{n}.txt": text for n, text in enumerate(filler(6, 1))})
    with Index.open(paths[0]) as first, Index.open(paths[1]) as second:
        assert sum(own.sync().added for own in (first, second)) == 6
        assert sorted(
            id for own in (first, second) for id in own.add({"id": id, "text": id} for id in NOTES)
        ) == sorted(NOTES)
        assert (len(first) + len(second), first.info().shard, first.info().skipped) == (19, "1/2", [])
        for shard, cause in (("2/2", "is shard 1/2, and cannot become"), ("0/2", "K from 1 to N"), ("3", "K/N")):
            with pytest.raises(SemsearchError, match=cause):
                first.sync(shard=shard)
    assert "only shard 1/2" in run("query", "clerk", "--index", paths[0]).stderr


def test_broken_sets_and_other_models_are_refused(built, tmp_path, index):
    for name, shard in (("half", "1/2"), ("other", "3/3")):
        Index.create(tmp_path / name, dimension=2, shard=shard).close()
    first, second, _ = shards(built)
    for paths, cause in (
        ([first, second], "lacks 3/3"),
        ([first, first, second], "lacks 3/3"),
        ([*shards(built), tmp_path / "half"], "not of one set"),
        ([*shards(built), shutil.copytree(first, tmp_path / "copy")], "not of one set"),
        ([first, second, tmp_path / "other"], "their sources are"),
        ([first, tmp_path / "none"], "no index"),
    ):
        with pytest.raises(SemsearchError, match=cause):
            Index.open_many(paths)
    index.add("Owls sleep by day.")
    with Index.open_many([built / "whole", index.path]) as both:
        assert len(both.search("owls", mode="keyword")) == 2
        with pytest.raises(SemsearchError, match="have different models"):
            both.search("owls")


def test_two_indexes_with_the_same_ids_are_told_apart(tmp_path, other_tiny_model):
    for name, text in (("wiki", NOTES["owl"]), ("tickets", "The owl in the yard keeps me awake.")):
        with Index.create(tmp_path / name, other_tiny_model) as index:
            index.add(Document("1", text, {name: "yes"}))
    both, tickets = ["--index", tmp_path / "wiki", "--index", tmp_path / "tickets"], str(tmp_path / "tickets")
    assert [hit["index"] for hit in run_json("query", "owl", "--where", "tickets=yes", *both)] == [tickets]
    with serving(*both[1:]) as (address, _), httpx.Client(base_url=f"{address}/api") as client:
        mark = {"query": "owl", "id": "1", "index": tickets, "text": text, "right": True}
        assert client.post("feedback", json=mark).is_success
        assert (
            client.post("feedback", json=mark | {"index": str(tmp_path / "elsewhere"), "right": None}).status_code
            == 400
        )
        marks = {Path(hit["index"]).name: hit["mark"] for hit in client.get("search?q=owl").json()["hits"]}
        assert (marks, feedback_file(Path(tickets)).exists()) == ({"wiki": None, "tickets": "right"}, True)
        assert client.get("document", params={"id": "1", "index": tickets}).json()["text"] == text
        assert client.get("similar", params={"id": "1", "index": tickets}).json()["hits"][0]["text"] == NOTES["owl"]


def test_on_dask_a_replica_stands_in_and_a_lost_shard_is_an_error(built, dask, address, tmp_path):
    def worker(name):
        return dask(
            "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path, cwd=tmp_path / name
        )

    disks, names = {"a": ["s1", "s2"], "b": ["s2", "s3"], "c": ["s3", "s1"]}, ["s1", "s2", "s3"]
    for disk, name in ((disk, name) for disk, own in disks.items() for name in own):
        shutil.copytree(built / name, tmp_path / disk / name)
    workers, questions = [worker(disk) for disk in disks], [{"question": "nocturnal birds", "id": "r3"}]
    with distributed.Client(address) as client, Index.open_many(shards(built)) as local:
        client.wait_for_workers(3, timeout=120)
        with pytest.raises(SemsearchError, match=r"None of the 3 workers .* has the index s4"):
            Index.open_many([*names, "s4"], scheduler=address)
        with Index.open_many(names, scheduler=address) as remote:
            assert answers(remote) == (expected := answers(local))
            assert evaluate(questions, index=remote) == evaluate(questions, index=local)
            [hit] = run_json("query", "owls", "-k", 1, "--scheduler", address, *(f"--index={name}" for name in names))
            assert (hit["id"], hit["index"] in names) == ("r3", True)
            threading.Timer(0.2, workers[0].kill).start()
            while workers[0].poll() is None:
                assert answers(remote) == expected
            assert answers(remote) == expected
            workers[1].kill()
            with pytest.raises(SemsearchError, match="has the index s2"):
                remote.search("owls")
            worker("a")
            while len(client.nthreads()) < 2:
                time.sleep(0.1)
            assert answers(remote) == expected
