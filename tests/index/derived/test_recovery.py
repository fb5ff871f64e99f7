import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from semsearch import Document, Encoder, Index, SemsearchError
from semsearch.index.derived.folder import writer_lock
from tests.helpers import MODES, NOTES, filler, ids, run_json, write


def fill(index):
    index.add([Document(id, text) for id, text in NOTES.items()])


def assert_all_found(path, notes=NOTES):
    with Index.open(path) as index:
        assert len(index) == len(notes)
        for mode in MODES:
            assert [hits[0].id for hits in index.search_many(notes.values(), mode=mode)] == list(notes)


def derived_files(path):
    return [*path.glob("vectors-*"), *path.glob("keywords-*/*")]


@pytest.mark.parametrize("damage", ["cut", "deleted"])
@pytest.mark.parametrize("pattern", ["vectors-*", "keywords-*/*", "keywords-*/*.idx", "keywords-*/*.term"])
def test_derived_files_are_rebuilt(index, damage, pattern):
    fill(index)
    index.close()
    damaged = list(index.path.glob(pattern))
    for path in damaged:
        path.unlink() if damage == "deleted" else path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_all_found(index.path)
    assert damaged
    assert not set(damaged) & set(derived_files(index.path))
    assert len(list(index.path.glob("*.faiss"))) == len(list(index.path.glob("keywords-*"))) == 1


def test_a_reader_that_may_not_repair_still_answers(index):
    fill(index)
    for path in derived_files(index.path):
        path.unlink()
    with writer_lock(index.path):
        assert_all_found(index.path)
    assert not list(index.path.glob("vectors-*"))


def test_keywords_of_a_commit_that_failed_do_not_stick_to_later_passages(index, monkeypatch):
    fill(index)
    with monkeypatch.context() as patch:
        patch.setattr("semsearch.index.store.state.State.write", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            index.add([Document("lost", "Volcanoes erupt.")])
    assert index.search("volcanoes", mode="keyword") == []
    index.add([Document("next", "Glaciers melt.")])
    assert index.search("volcanoes", mode="keyword") == []
    assert_all_found(index.path, NOTES | {"next": "Glaciers melt."})


def test_a_book_whose_encoder_fails_is_not_marked_done_and_its_work_is_kept(index, tmp_path, monkeypatch):
    docs = write(tmp_path / "docs", {"book.txt": "\n\n".join(" ".join(filler(18, n)) for n in range(12))})
    encode, done = Encoder.encode, []

    def fail_later(self, texts, *arguments, **options):
        if done:
            raise SemsearchError("out of memory")
        done.extend(texts)
        return encode(self, texts, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr("semsearch.index.write.embedder._FIRST_BUDGET", 2000)
        patch.setattr(Encoder, "encode", fail_later)
        with pytest.raises(SemsearchError, match="out of memory"):
            index.sync(docs)
    assert len(index) == 0
    report = index.sync(docs)
    assert (report.added, report.embedded) == (1, 12 - len(done))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_continues(index, tmp_path, how):
    docs = write(tmp_path / "docs", {f"{n:03}.txt": " ".join(filler(20, n)) for n in range(260)})
    command = [sys.executable, "-m", "semsearch", "index", docs, "--index", index.path]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits deafness to it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        while not len(index):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    kept = len(index)
    assert 0 < kept < 260
    assert ids(index.search(filler(20, 0)[7], k=1)) == ["docs/000.txt"]
    [report] = run_json("index", "--index", index.path)
    assert (report["added"], report["unchanged"]) == (260 - kept, kept)
    assert report["embedded"] <= 260 - kept


def test_an_open_reader_finds_what_another_process_indexed(index, tmp_path):
    fill(index)
    assert index.search("lava")[0].id in NOTES
    run_json("index", write(tmp_path / "docs", {"a.txt": "Volcanoes spill lava."}), "--index", index.path)
    assert [index.search("lava", mode=mode)[0].id for mode in MODES] == ["docs/a.txt"] * 3


def test_a_damaged_database_is_reported_and_left_alone(index, tmp_path):
    fill(index)
    index.close()
    database = shutil.copytree(index.path, tmp_path / "copy") / "semsearch.sqlite"
    database.write_bytes(half := database.read_bytes()[:20_000])
    with pytest.raises(SemsearchError, match="is damaged"):
        Index.create(database.parent, exist_ok=True).search("owls")
    assert database.read_bytes() == half
