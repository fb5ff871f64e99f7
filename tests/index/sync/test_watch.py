import json
import threading

from semsearch import Index
from tests.helpers import NOTES, ids, running, write


def test_the_index_follows_the_files_and_outlasts_a_source_that_goes_away(tmp_path, tiny_model):
    docs = write(tmp_path / "docs", {"tea.txt": NOTES["tea"]})
    with running("index", docs, "--watch", "--json", "--model", tiny_model, "--index", docs / "index") as process:
        (watchdog := threading.Timer(120, process.kill)).start()

        def change():
            report = json.loads(process.stdout.readline())
            return report["added"], report["updated"], report["removed"], report["embedded"]

        try:
            assert change() == (1, 0, 0, 1)
            write(docs, {"birds/owl.txt": NOTES["owl"], "index.feedback.jsonl": '{"query": "a", "positive": "b"}'})
            assert change() == (1, 0, 0, 1)
            (docs / "tea.txt").rename(docs / "drink.txt")
            assert change() == (1, 0, 1, 0)
            for path in (docs / "drink.txt", docs / "birds/owl.txt"):
                path.unlink()
            assert "are kept" in next(line for line in process.stderr if "holds no files" in line)
            write(docs, {"drink.txt": NOTES["piano"]})
            assert change() == (0, 1, 1, 1)
        finally:
            watchdog.cancel()
    with Index.open(docs / "index") as index:
        assert ids(index.search("piano", mode="keyword")) == ["docs/drink.txt"]
