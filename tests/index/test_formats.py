"""An index of any format opens whole."""

import shutil
from pathlib import Path

import pytest

from semsearch import Document, Index
from semsearch.index.database import FORMAT_VERSION
from tests.helpers import MODES, NOTES, ids, write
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


def test_the_approximate_layout(folder):
    with Index.open(folder / "vectors") as index:
        numbers = [str(number) for number in range(COUNT + 1)]
        assert ids(index.search(vector=vector(0), k=1)) == ["0"]
        assert index.info().approximate
        index.add([Document(str(COUNT), f"word{COUNT}")], [vector(COUNT)])
        assert [hits[0].id for hits in index.search_many(vectors=[vector(int(n)) for n in numbers])] == numbers
        assert [hits[0].id for hits in index.search_many([f"word{n}" for n in numbers])] == numbers
