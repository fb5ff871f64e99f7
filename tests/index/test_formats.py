"""An index of any format opens whole."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from semsearch import Document, Encoder, Index
from semsearch.index.derived.folder import writer_lock
from semsearch.index.store.database import FORMAT_VERSION
from tests.helpers import MODES, NOTES, ROOT, ids, write
from tests.index.formats.make import COUNT, FILES, vector


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "formats" / f"{request.param}.zip", tmp_path)
    return tmp_path


def test_every_document_is_found_in_its_place_and_the_index_goes_on(folder):
    places = {
        "owl": ("docs/birds.md", 4, None, "Owls", {"year": 2026}),
        "bike": ("docs/care.pdf", None, 1, None, {}),
        "piano": ("docs/care.pdf", None, 2, None, {}),
        "tax": ("docs/forms.csv#1", None, None, None, {"lang": "en"}),
        "tea": ("tea", None, None, None, {"tags": ["drink"]}),
    }
    with Index.open(folder / "model") as index:
        for mode in MODES:
            hits = {name: index.search(text, mode=mode)[0] for name, text in NOTES.items()}
            assert {name: (h.id, h.line, h.page, h.heading, h.metadata) for name, h in hits.items()} == places
            assert "gone" not in ids(index.search("lava", mode=mode))
        assert ids(index.search("anything", where={"tags": "drink"})) == ["tea"]
        assert [skipped.path for skipped in index.info().skipped] == ["docs/picture.png"]
        report = index.sync(write(folder / "docs", FILES))
        assert (report.added, report.removed, len(index)) == (0, 0, 4)
        index.check()


def test_the_approximate_layout(folder, monkeypatch):
    monkeypatch.setattr("semsearch.vectors.writer.EXACT_ROWS", 100)
    with Index.open(folder / "vectors") as index:
        numbers = [str(number) for number in range(COUNT + 1)]
        assert ids(index.search(vector=vector(0), k=1)) == ["0"]
        assert index.info().approximate
        index.add([Document(str(COUNT), f"word{COUNT}")], [vector(COUNT)])
        assert [hits[0].id for hits in index.search_many(vectors=[vector(int(n)) for n in numbers])] == numbers
        assert [hits[0].id for hits in index.search_many([f"word{n}" for n in numbers])] == numbers


def assert_answers(index):
    assert [index.search(NOTES["owl"], mode=mode)[0].id for mode in MODES] == ["docs/birds.md"] * 3
    assert ids(index.search("anything", where="year>=2026", path="docs/*")) == ["docs/birds.md"]
    assert index.fields() == {"lang": ["en"], "tags": ["drink"], "year": ["2026"]}


def test_opening_upgrades_with_nothing_embedded(folder, monkeypatch):
    monkeypatch.setattr(Encoder, "encode", pytest.fail)
    with Index.open(folder / "model") as index:
        assert (index.info().format, len(index)) == (FORMAT_VERSION, 4)


def test_a_reader_goes_on_before_and_after_another_process_upgrades(folder):
    before = (folder / "model" / "semsearch.sqlite").read_bytes()
    with writer_lock(folder / "model"):
        assert_answers(index := Index.open(folder / "model"))
        assert (folder / "model" / "semsearch.sqlite").read_bytes() == before
    Index.open(folder / "model").close()
    assert_answers(index)


def test_a_disk_that_cannot_be_written_still_answers(folder):
    code = (
        "import resource, sys; from semsearch import Index; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
        "from tests.index.formats.make import vector\n"
        "print(Index.open(sys.argv[1] + '/model').search('owls', mode='keyword', where='year=2026')[0].id)\n"
        "print(Index.open(sys.argv[1] + '/vectors').search(vector=vector(7), path='!1*')[0].id)"
    )
    result = subprocess.run([sys.executable, "-B", "-c", code, folder], capture_output=True, text=True, cwd=ROOT)
    assert result.stdout.split() == ["docs/birds.md", "7"], result.stderr


@pytest.mark.parametrize("moment", ["schema.insert_fields", "writer.write_keywords", "writer.refresh_vectors"])
def test_a_kill_during_the_upgrade_loses_nothing(tmp_path, moment):
    shutil.unpack_archive(Path(__file__).parent / "formats" / "1.zip", tmp_path)
    code = (
        "import os, sys; from semsearch import Index; from semsearch.index.store import schema\n"
        "from semsearch.index.write import writer\n"
        f"work = {moment}; {moment} = lambda *given: (work(*given), os._exit(9)); Index.open(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "model"]).returncode == 9
    with Index.open(tmp_path / "model") as index:
        assert_answers(index)
        index.add([Document("new", "Glaciers melt.")])
        state = index._database.state()
        assert (index.info().format, bool(state.stemmer), bool(state.vector_files)) == (FORMAT_VERSION, True, True)
