"""Random changes to an index agree with the same changes to a dictionary, in every layout."""

import random

import numpy as np
import pytest

from benchmarks.soak import WORDS
from semsearch import Document, Encoder, Index
from semsearch.index.derived import keywords, vectors
from semsearch.vectors import writer

LAYOUTS = {"newer than the files": (10**6, 10**6), "exact": (10**6, 5), "approximate": (60, 15)}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_index_is_a_dictionary(tmp_path, tiny_model, monkeypatch, layout):
    monkeypatch.setattr(writer, "EXACT_ROWS", LAYOUTS[layout][0])
    monkeypatch.setattr(vectors, "_MOST_RECENT", LAYOUTS[layout][1])
    monkeypatch.setattr(keywords, "_FEW_DELETED", LAYOUTS[layout][1])
    rng, added, encoder = random.Random(layout), {}, Encoder(tiny_model, precision="fp32")
    (folder := tmp_path / "files").mkdir()
    (folder / "first.txt").write_text("Never deleted")

    def text():
        return " ".join(rng.sample(WORDS, 5))

    index = Index.create(tmp_path / "index", tiny_model, precision="fp32")
    for step in ["add"] * 8 + rng.choices(["add", "remove", "write", "rename", "delete", "reopen"], k=50):
        names = [folder / f"{rng.randrange(20)}.txt" for _ in range(8)]
        if step == "add":
            batch = {f"d{rng.randrange(200)}": text() for _ in range(25)}
            index.add([Document(id, text, {"first": text.split()[0]}) for id, text in batch.items()])
            added |= batch
        elif step == "remove":
            index.remove(gone := rng.sample(sorted(added), 10))
            added = {id: text for id, text in added.items() if id not in gone}
        elif step == "reopen":
            index.close()
            index = Index.open(index.path, precision="fp32")
        for path in names if step == "write" else ():
            path.write_text(text())
        for path in filter(lambda path: path.exists(), names[1:4] if step in ("rename", "delete") else ()):
            path.replace(names[0]) if step == "rename" else path.unlink()
        index.sync(folder)
        expected = added | {f"files/{path.name}": path.read_text() for path in folder.iterdir()}

        word, query = rng.choice(WORDS), rng.choice(list(expected.values()))
        assert len(index) == len(expected)
        assert {hit.id: hit.text for hit in index.search(query, 1000)} == expected
        assert {hit.id for hit in index.search(word, 1000, mode="keyword")} == {
            id for id, text in expected.items() if word in text.split()
        }
        assert {hit.id for hit in index.search(query, 1000, where={"first": word})} == {
            id for id, text in added.items() if text.split()[0] == word
        }
        cosines = encoder.encode(list(expected.values())) @ encoder.encode([query])[0]
        best = [hit.similarity for hit in index.search(query, 3, mode="dense")]
        assert best == pytest.approx(np.sort(cosines)[::-1][:3], abs=2e-3)
    assert index.info().approximate == (layout == "approximate")
    index.close()
