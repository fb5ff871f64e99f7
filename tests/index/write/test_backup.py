import shutil
import threading

import pytest

from semsearch import Index, SemsearchError
from semsearch.index.marks import feedback_file, save_mark
from tests.helpers import HANDBOOK, filler, run_json, write


def test_a_backup_of_a_live_index_stands_by_itself(tmp_path, tiny_model):
    live, stop = Index.create(tmp_path / "live" / "index", tiny_model), threading.Event()
    live.sync(HANDBOOK)
    save_mark(live.path, "holiday", "handbook/people/leave.md", "28 days", True)
    before, marks = live.search("paid holiday", 1)[0].text, feedback_file(live.path).read_bytes()

    def keep_writing():
        for round in iter(lambda: None if stop.is_set() else str(len(live)), None):
            live.add({"text": text, "round": round} for text in filler(5, round))

    (writer := threading.Thread(target=keep_writing)).start()
    try:
        [said] = run_json("backup", tmp_path / "copy", "--index", live.path)
    finally:
        stop.set()
        writer.join()
    shutil.rmtree(tmp_path / "live")
    files = {*(tmp_path / "copy").glob("[kv]*")}
    with Index.open(tmp_path / "copy") as copy:
        assert (copy.search("paid holiday", 1)[0].text, len(copy)) == (before, said["documents"])
        added = len(list(copy.documents({"round": {"$exists": True}})))
        assert added == len(copy.search("day", 10_000, mode="keyword", where={"round": {"$exists": True}})) > 0
        assert (added % 5, {*copy.path.glob("[kv]*")}, feedback_file(copy.path).read_bytes()) == (0, files, marks)


def test_a_backup_replaces_nothing_and_a_failed_one_is_no_index(index, tmp_path, monkeypatch):
    index.add("Owls hunt.")
    write(tmp_path, {"taken/mine.txt": "mine", "marked.feedback.jsonl": "{}"})
    for target, cause in (
        ("taken", "never replaced"),
        ("marked", "never replaced"),
        ("index/copy", "inside the index"),
    ):
        with pytest.raises(SemsearchError, match=cause):
            index.backup(tmp_path / target)
    with monkeypatch.context() as patch, pytest.raises(SemsearchError, match="disk space"):
        patch.setattr("semsearch.index.write.backup.flush_to_disk", lambda _: (tmp_path / "none").read_bytes())
        index.backup(tmp_path / "copy")
    assert list((tmp_path / "copy").iterdir()) == []
    index.backup(tmp_path / "copy")
    with Index.open(tmp_path / "copy") as copy:
        assert list(copy.documents()) == list(index.documents())
