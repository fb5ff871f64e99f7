"""What goes wrong around an index, with real processes. Right counts prove nothing: documents must be found."""

import json
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import PureWindowsPath
from unittest.mock import Mock

import numpy as np
import pytest

from benchmarks.soak import JOBS, WORDS, soak
from semsearch import Document, Index, SemsearchError
from semsearch.index.store.database import _uri
from semsearch.index.write.writer import writing
from semsearch.sources import formats, limits
from tests.helpers import MODES, NOTES, ids, pdf_bytes, run, run_json, write
from tests.sources.parsers import unruly_pdf


def sentences(count, seed):
    rng = random.Random(seed)
    return [f"{' '.join(rng.sample(WORDS, 8))} {seed}{number:04}" for number in range(count)]


def folder_of(folder, texts):
    write(folder, {f"{number}.txt": text for number, text in enumerate(texts)})
    return {f"{folder.name}/{number}.txt": text for number, text in enumerate(texts)}


def assert_found(path, texts):
    with Index.open(path) as index:
        for mode in MODES:
            assert [hits[0].id for hits in index.search_many(texts.values(), 1, mode=mode)] == list(texts)


def test_a_short_soak(tmp_path, tiny_model, other_tiny_model):
    finished, searches = soak(tmp_path, [tiny_model, other_tiny_model], kills=15)
    assert (dict(finished.kills), searches > 0) == (dict.fromkeys(JOBS, 3), True)


def test_two_runs_at_once_on_a_new_index_and_a_model_not_yet_exported(tmp_path, tiny_model):
    """Two make one index together, and the third exports the same model for another."""
    texts = folder_of(tmp_path / "a", sentences(30, 1)) | folder_of(tmp_path / "b", sentences(30, 2))

    def index(source, into):
        cache = {"SEMSEARCH_CACHE": str(tmp_path / "cache")}
        return run_json("index", tmp_path / source, "--model", tiny_model, "--index", tmp_path / into, env=cache)

    with ThreadPoolExecutor() as threads:
        assert [report["added"] for [report] in threads.map(index, "aba", "xxy")] == [30] * 3
    assert_found(tmp_path / "x", texts)


def test_two_writers_take_turns_after_searching(tmp_path, tiny_model):
    code = (
        "import sys; from semsearch import *; index = Index.open(sys.argv[1])\n"
        "for line in sys.stdin:\n"
        "    index.search('apple'); index.add([Document(line.split()[-1], line.strip())]); print(flush=True)"
    )
    Index.create(tmp_path, tiny_model).close()
    command, pipes = [sys.executable, "-c", code, tmp_path], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        for writer, text in zip([one, other] * 4, texts := sentences(8, 1), strict=True):
            writer.stdin.write(f"{text}\n".encode())
            writer.stdin.flush()
            assert writer.stdout.readline()
    assert_found(tmp_path, {text.split()[-1]: text for text in texts})


def test_many_threads_search_one_index_while_it_is_written(tmp_path, tiny_model):
    texts = sentences(40, 1)
    with Index.create(tmp_path, tiny_model) as index, ThreadPoolExecutor(12) as threads:
        index.add([Document(text, text, {"old": True}) for text in texts])
        asked = [(text, mode, where) for text in texts for mode in MODES for where in (None, {"old": True})] * 3
        found = [threads.submit(index.search, text, 1, mode=mode, where=where) for text, mode, where in asked]
        for text in sentences(10, 2):
            index.add([Document("new", text)])
        assert [each.result()[0].id for each in found] == [text for text, _, _ in asked]


@pytest.mark.parametrize("room", [60_000, 250_000, 700_000])
def test_a_full_disk_keeps_what_was_there_and_a_rerun_finishes(tmp_path, tiny_model, room):
    """A limit on the size of files fails writes as a full disk does."""
    old, new = folder_of(tmp_path / "old", sentences(10, 1)), folder_of(tmp_path / "new", sentences(1200, 2))
    with Index.create(path := tmp_path / "index", tiny_model) as index:
        index.sync(tmp_path / "old")
    failed = subprocess.run(
        [sys.executable, "-m", "semsearch", "index", tmp_path / "new", "--index", path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (failed.returncode, "free disk space" in failed.stderr, "Traceback" in failed.stderr) == (1, True, False)
    assert_found(path, old)
    with Index.open(path) as index:
        kept = len(index) - len(old)
        report = index.sync(tmp_path / "new")
    assert report.embedded <= report.added == len(new) - kept
    assert_found(path, old | dict(list(new.items())[::20]))


@pytest.fixture
def filled(tmp_path, tiny_model):
    """An open index that has been searched, and its texts."""
    texts = {text[-5:]: text for text in sentences(60, 1)}
    with Index.create(tmp_path / "index", tiny_model) as index:
        index.add([Document(*each) for each in texts.items()])
        index.search("apple")
        yield index, texts


@pytest.mark.parametrize(
    "pattern", ["*.faiss", "*.f16", "*.rows", "keywords-*/*.idx", "keywords-*/*.term", "keywords-*/*.fast"]
)
@pytest.mark.parametrize("noise", [bytes, random.Random(0).randbytes], ids=["zeros", "noise"])
def test_damage_that_leaves_the_size_is_mended_with_no_embedding(filled, pattern, noise):
    index, texts = filled
    index.close()
    [path] = index.path.glob(pattern)
    with path.open("r+b") as file:
        file.seek(third := path.stat().st_size // 3)
        file.write(noise(third // 2))
    assert_found(index.path, texts)
    assert not path.exists()


@pytest.mark.parametrize("pattern", ["vectors-*", "keywords-*/*.idx"])
def test_files_that_are_cut_under_an_open_reader(filled, pattern):
    index, texts = filled
    for path in list(index.path.glob(pattern)):
        os.truncate(path, 10)
    assert [hits[0].id for hits in index.search_many(texts.values())] == list(texts)


def test_a_reader_follows_when_the_index_is_deleted_and_made_again(filled, tiny_model):
    index, _ = filled
    shutil.rmtree(index.path)
    with pytest.raises(SemsearchError, match="no index at"):
        index.search("apple")
    with Index.create(index.path, tiny_model) as other:
        other.add([Document("owl", NOTES["owl"])])
    assert [ids(index.search("owls apple", mode=mode)) for mode in MODES] == [["owl"]] * 3


@pytest.mark.parametrize("where", [0, 0.5, 0.9])
def test_no_command_writes_to_a_damaged_database(filled, tmp_path, where):
    index, _ = filled
    index.close()
    data = bytearray((database := index.path / "semsearch.sqlite").read_bytes())
    start = int(where * len(data)) // 4096 * 4096
    data[start : start + 4096] = bytes(4096)
    database.write_bytes(data)
    for command in (["index", write(tmp_path / "docs", {"a.txt": "Owls"})], ["info", "--check"], ["remove", "10001"]):
        result = run(*command, "--index", index.path)
        assert (result.returncode, "is damaged" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert database.read_bytes() == data


def test_an_index_that_lost_its_database_is_not_silently_begun_again(filled, tiny_model):
    index, _ = filled
    index.close()
    (index.path / "semsearch.sqlite").unlink()
    with pytest.raises(SemsearchError, match="has lost its"):
        Index.create(index.path, tiny_model, exist_ok=True)


def test_space_comes_back_and_deleted_text_does_not(tmp_path):
    texts, vectors = sentences(4000, 1), np.random.default_rng(0).normal(size=(4000, 64))

    def sizes():
        return [sum(p.stat().st_size for p in tmp_path.glob(kind)) for kind in ("*.sqlite*", "vectors-*", "keyw*/*")]

    with Index.create(tmp_path, dimension=64) as index:
        index.add([Document(str(number), text) for number, text in enumerate(texts)], vectors)
        before = sizes()
        for start in range(0, 3600, 300):
            index.remove(map(str, range(start, start + 300)))
        assert all(now < 0.4 * then for now, then in zip(sizes(), before, strict=True))
        for mode in MODES:
            assert min(int(hit.id) for hit in index.search(texts[0], 4000, vector=vectors[0], mode=mode)) >= 3600


def test_twenty_good_files_are_indexed_and_each_bad_one_is_named(tmp_path, tiny_model, monkeypatch):
    texts = sentences(20, 1)
    good = pdf_bytes([["Never read."]])
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%s) /U (%s) >> /ID [(a) (a)] /Root" % (
        b"x" * 32,
        b"y" * 32,
    )
    bad = {
        "1-crashes.pdf": (good, "crashed"),
        "1-hangs.pdf": (good, "stopped after 3 seconds"),
        "cut.pdf": (good[:200], "not a readable PDF"),
        "locked.pdf": (good.replace(b"/Root", lock), "password"),
        "scan.pdf": (pdf_bytes([[]]), "no text layer"),
    }
    write(tmp_path / "docs", {f"{number}.pdf": pdf_bytes([[text]]) for number, text in enumerate(texts)})
    write(tmp_path / "docs", {name: content for name, (content, _) in bad.items()})
    monkeypatch.setitem(formats._FORMATS, ".pdf", formats._FORMATS[".pdf"]._replace(read=unruly_pdf))
    monkeypatch.setattr(limits, "PARSER_SECONDS", 3)
    monkeypatch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
    with Index.create(tmp_path / "index", tiny_model) as index:
        report = index.sync(tmp_path / "docs")
        monkeypatch.undo()  # From here on the two unruly files would be read well.
        monkeypatch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
        assert (index.sync().added, index.sync().skipped, index.sync(retry=True).added) == (0, report.skipped, 2)
    assert (report.added, [skipped.path for skipped in report.skipped]) == (20, [f"docs/{name}" for name in bad])
    assert all(cause in skipped.reason for skipped, (_, cause) in zip(report.skipped, bad.values(), strict=True))
    assert_found(index.path, {f"docs/{number}.pdf": text for number, text in enumerate(texts)})


def test_an_encoder_that_fails_in_a_book_ends_the_command_with_an_error(tmp_path, tiny_model):
    code = (
        "import semsearch, semsearch.cli; encode = semsearch.Encoder.encode\n"
        "def fail(self, texts, *rest, **options):\n"
        "    if 'The end' in texts[-1]: raise semsearch.SemsearchError('out of memory')\n"
        "    return encode(self, texts, *rest, **options)\n"
        "semsearch.Encoder.encode = fail; semsearch.cli.main()"
    )
    book = write(tmp_path, {"book.txt": "\n\n".join([*(texts := sentences(2500, 1)), "The end."])}) / "book.txt"
    arguments = ["index", book, "--model", tiny_model, "--index", tmp_path / "index", "--json"]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 1
    report = json.loads(run(*arguments).stdout)
    with Index.open(tmp_path / "index") as index:
        assert (report["added"], report["embedded"] < index.info().passages) == (1, True)
        assert texts[-1] in index.search(texts[-1], mode="keyword")[0].text


def test_a_disk_with_no_room_at_all_still_answers(filled):
    index, texts = filled
    index.close()
    id, text = next(iter(texts.items()))
    result = subprocess.run(
        [sys.executable, "-m", "semsearch", "query", text, "--index", index.path, "--json"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert json.loads(result.stdout.splitlines()[0])["id"] == id


def test_keywords_that_cannot_be_locked_are_read_as_they_are(filled, monkeypatch):
    index, texts = filled
    monkeypatch.setattr("semsearch.index.derived.keywords.os.access", lambda *_: False)
    monkeypatch.setattr("semsearch.index.derived.keywords.KeywordWriter.add", pytest.fail)
    assert_found(index.path, texts)


def test_a_database_from_a_backup_gets_keywords_that_match_it(filled, tmp_path):
    index, texts = filled
    index.close()
    shutil.copy(database := index.path / "semsearch.sqlite", tmp_path / "backup")
    with Index.open(index.path) as later:
        later.add([Document(id, f"zebra {id}x") for id in list(texts)[:3]])
    shutil.copy(tmp_path / "backup", database)
    with Index.open(index.path) as restored:
        restored.add([Document("new", "Owls")])
        assert restored.search("zebra", mode="keyword") == []
    assert_found(index.path, texts)


def test_a_writer_leaves_an_index_alone_that_has_taken_its_place(filled, tmp_path, tiny_model):
    index, _ = filled
    with Index.create(tmp_path / "next", tiny_model) as other:
        other.add([Document("owl", NOTES["owl"])])
    names = {path.name for path in other.path.iterdir()}
    with pytest.raises(SemsearchError, match="was replaced"), writing(index._database, index._models):
        index.path.rename(tmp_path / "old")
        other.path.rename(index.path)
    assert names <= {path.name for path in index.path.iterdir()}
    assert_found(index.path, {"owl": NOTES["owl"]})


def garble(index, number):
    with index._database.connection() as db:
        data = bytearray(db.execute("SELECT data FROM vectors WHERE number = ?", [number]).fetchone()[0])
        data[1] ^= 0x40
        db.execute("UPDATE vectors SET data = ? WHERE number = ?", [data, number])


@pytest.mark.parametrize("is_filed", [True, False])
def test_a_garbled_vector_in_the_database_is_embedded_again(filled, caplog, is_filed):
    index, texts = filled
    index.add([Document("owl", NOTES["owl"])])
    garble(index, 7 if is_filed else 61)
    if is_filed:
        index.check()
    assert_found(index.path, texts | {"owl": NOTES["owl"]})
    assert f"damaged vectors: {'10006' if is_filed else 'owl'}" in caplog.text


def test_without_a_model_a_garbled_vector_names_its_document_and_stops_no_write(tmp_path, caplog):
    vectors = np.random.default_rng(0).normal(size=(1200, 8))
    with Index.create(tmp_path, dimension=8) as index:
        index.add([Document(f"a{n}", "") for n in range(100)], vectors[:100])
        garble(index, 7)
        index.add([Document(f"b{n}", "") for n in range(1100)], vectors[100:])
        assert "damaged: a6" in caplog.text
        with pytest.raises(SemsearchError, match="damaged: a6"):
            index.check()
        index.add([Document("a6", "")], vectors[6:7])
        index.check()
        assert [hits[0].id for hits in index.search_many(vectors=vectors[[6, 100]])] == ["a6", "b0"]


@pytest.mark.parametrize("part", ["pos", "idx", "store", "fieldnorm"])
def test_a_lost_keyword_file_is_rebuilt(filled, part):
    index, texts = filled
    index.close()
    next(index.path.glob(f"keywords-*/*.{part}")).unlink()
    assert_found(index.path, texts)


def test_rows_that_have_taken_each_others_places_are_noticed(filled):
    index, texts = filled
    index.close()
    [path] = index.path.glob("*.f16")
    path.write_bytes(np.fromfile(path, "<f2").reshape(60, -1)[::-1].tobytes())
    assert_found(index.path, texts)
    assert not path.exists()


def test_the_keywords_are_made_again_for_another_stemmer(filled, monkeypatch):
    index, texts = filled
    [before] = index.path.glob("keywords-*")
    monkeypatch.setattr("semsearch.index.derived.keywords.STEMMER_VERSION", "4.0")
    assert_found(index.path, texts)
    assert not before.exists()


def test_a_damaged_copy_of_the_model_is_reported_and_repaired(tiny_model, tmp_path):
    original = shutil.copytree(tiny_model, tmp_path / "model")

    def damage():
        os.truncate(next(index.path.glob("model-*/model.safetensors")), 100)

    def is_whole():
        [copy] = index.path.glob("model-*/model.safetensors")
        return copy.read_bytes() == (tiny_model / "model.safetensors").read_bytes()

    with Index.create(tmp_path / "index", original) as index:
        index.add([Document("owl", NOTES["owl"])])
        damage()
        index.check()
        assert is_whole()
        damage()
        moved = original.rename(tmp_path / "moved")
        with pytest.raises(SemsearchError, match=r"copy of its model.* is damaged"):
            index.check()
        assert (index.sync(model=moved).embedded, is_whole()) == (0, True)


@pytest.mark.parametrize(
    "failing", ["semsearch.index.write.writer.refresh_vectors", "semsearch.index.store.sweep_vectors"]
)
def test_add_returns_once_it_has_committed(filled, monkeypatch, caplog, failing):
    index, _ = filled
    monkeypatch.setattr("semsearch.index.derived.vectors._MOST_RECENT", 0)
    monkeypatch.setattr(failing, Mock(side_effect=OSError(28, "No space left on device")))
    index.add([Document("owl", NOTES["owl"])])
    assert ("No space left" in caplog.text, index.search("owls")[0].id) == (True, "owl")


def test_a_handle_follows_an_index_that_is_made_anew_with_a_model(tmp_path, tiny_model):
    with Index.create(tmp_path / "index", dimension=2) as held:
        held.search("owls")
        shutil.rmtree(held.path)
        with Index.create(held.path, tiny_model) as fresh:
            fresh.add([Document("owl", NOTES["owl"])])
            assert held.search("nocturnal birds") == fresh.search("nocturnal birds") != []


def test_a_windows_share_has_no_host_in_its_uri(tmp_path):
    assert _uri(PureWindowsPath(r"\\nas\team\my index")) == "file:////nas/team/my%20index"
    sqlite3.connect(_uri(PureWindowsPath(f"/{tmp_path}/a.sqlite")), uri=True).execute("CREATE TABLE t (x)")
    assert (tmp_path / "a.sqlite").exists()


def test_a_keyword_commit_that_was_killed_does_not_block_the_next(filled):
    index, texts = filled
    [segment] = index.path.glob("keywords-*/*.idx")
    for stamp in range(200):
        segment.with_suffix(f".{stamp}.del").touch()
    index.remove(texts.popitem()[0])
    assert_found(index.path, texts)
