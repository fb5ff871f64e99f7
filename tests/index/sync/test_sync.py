import json
import os
import shutil
from dataclasses import astuple
from unittest.mock import Mock

import pytest

from semsearch import Document, Index, SemsearchError
from semsearch.document import Extract, Layout
from semsearch.index.marks import feedback_file, save_mark
from semsearch.sources import formats
from tests.helpers import MODES, NOTES, filler, ids, pdf_bytes, run, write


@pytest.fixture
def docs(tmp_path):
    return write(tmp_path / "docs", {f"{name}.txt": text for name, text in NOTES.items()})


def counts(report):
    """Added, updated, removed, unchanged, embedded."""
    return astuple(report)[:5]


def test_new_renamed_edited_and_deleted_files(index, docs):
    assert counts(index.sync(docs)) == (5, 0, 0, 0, 5)
    assert counts(index.sync(docs)) == (0, 0, 0, 5, 0)
    (docs / "owl.txt").rename(docs / "bird.txt")
    assert counts(index.sync(docs)) == (1, 0, 1, 4, 0)
    (docs / "tea.txt").write_text("Coffee beans are roasted.")
    (docs / "tax.txt").unlink()
    assert counts(index.sync()) == (0, 1, 1, 3, 1)
    assert ids(index.search("owls coffee tax steep", mode="keyword")) == ["docs/tea.txt", "docs/bird.txt"]


def test_an_edit_embeds_only_its_passage(index, tmp_path):
    sections = [f"# Part {n}\n\n" + " ".join(filler(5, n)) for n in range(10)]
    assert index.sync(write(tmp_path / "docs", {"a.md": "\n\n".join(sections)})).embedded == 10
    sections[3] += "\nOne more line."
    assert index.sync(write(tmp_path / "docs", {"a.md": "\n\n".join(sections)})).embedded == 1
    assert index.search("Part 9", mode="keyword")[0].line == 38


def test_an_edit_that_keeps_size_and_time_is_seen(index, docs, monkeypatch):
    monkeypatch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
    index.sync(docs)
    before = (docs / "owl.txt").stat()
    (docs / "owl.txt").write_text(NOTES["owl"].replace("mice", "rats"))
    os.utime(docs / "owl.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(index.sync()) == (0, 1, 0, 4, 1)


def test_a_changed_reader_reads_its_files_again_and_embeds_only_what_differs(index, docs, monkeypatch):
    def shouting(path):
        return Extract(path.read_text().replace("Owls", "OWLS"), Layout(lines=[(0, 1)]))

    monkeypatch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
    index.sync(docs)
    monkeypatch.setitem(formats._FORMATS, ".txt", formats._TEXT._replace(read=shouting))
    assert counts(index.sync()) == (0, 0, 0, 5, 0)
    monkeypatch.setitem(formats._FORMATS, ".txt", formats._TEXT._replace(read=shouting, version=1000))
    assert counts(index.sync()) == (0, 1, 0, 4, 1)


def test_a_sync_names_new_skips_and_sums_up_the_old(index, docs, tmp_path):
    index.sync(write(docs, {"a.zip": "a", "b.zip": "b", "c.docx": "junk"}))
    notices = run("index", write(docs, {"new.pdf": "junk"}), "--index", tmp_path / "index").stderr.splitlines()
    assert [line.partition(":")[0] for line in notices] == ["Skipped docs/new.pdf", "Also skipped"]
    assert "2 .zip, 1 .docx" in notices[1]


def test_a_dry_run_changes_nothing(index, docs):
    assert counts(index.sync(docs, dry_run=True)) == (5, 0, 0, 0, 0)
    assert (len(index), index.info().sources) == (0, [])


def test_ids(index, tmp_path):
    table = "id,text\n007,one\nx,two\n"
    write(tmp_path, {"lone.md": "lone", "a.csv": table, "b.csv": table, "c.csv": "text\none", "d/sub/e.csv": table})
    index.sync(*(tmp_path / name for name in ("lone.md", "a.csv", "c.csv", "d")))
    index.sync(tmp_path / "b.csv", name="shop")
    expected = {"lone.md", "007", "x", "c.csv#1", "d/sub/e.csv#1", "d/sub/e.csv#2", "shop/007", "shop/x"}
    assert set(ids(index.search("one", k=20))) == expected


def test_rows_are_synced_by_id(index, tmp_path):
    index.sync(write(tmp_path, {"a.csv": "id,text,n\n1,one,1\n2,two,1\n3,three,1\n"}) / "a.csv")
    report = index.sync(write(tmp_path, {"a.csv": "id,text,n\n4,four,1\n2,two,2\n1,one,1\n5,,1\n"}) / "a.csv")
    assert counts(report) == (1, 1, 1, 1, 1)
    assert index.get("2") == Document("2", "two", {"n": "2"})
    assert "rows (4)" in report.skipped[0].reason


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,text\n7,new\n1,clash\n", r"b\.csv is already used by the source 'a\.csv'"),
        ("id,text\n7,x\n7,y", "Rows 1 and 2"),
    ],
)
def test_a_taken_id_is_refused_and_nothing_is_written(index, tmp_path, table, cause):
    write(tmp_path, {"a.csv": "id,text\n1,one\n", "b.csv": table})
    index.sync(tmp_path / "a.csv")
    with pytest.raises(SemsearchError, match=cause):
        index.sync(tmp_path / "b.csv")
    assert (len(index), index.get("1").text, len(index.info().sources)) == (1, "one", 1)


def test_a_taken_name_is_refused_unless_the_source_has_moved(index, docs, tmp_path):
    index.sync(docs)
    other = shutil.copytree(docs, tmp_path / "elsewhere" / "docs")
    with pytest.raises(SemsearchError, match="--name"):
        index.sync(other)
    shutil.rmtree(docs)
    assert counts(index.sync(other)) == (0, 0, 0, 5, 0)
    assert index.info().sources[0].location == str(other)


def test_a_vanished_or_emptied_source_keeps_its_documents(index, docs):
    index.sync(docs)
    shutil.rmtree(docs)
    with pytest.raises(SemsearchError, match="is gone"):
        index.sync()
    docs.mkdir()
    with pytest.raises(SemsearchError, match="holds no files"):
        index.sync()
    assert index.search("owls")[0].id == "docs/owl.txt"


def test_what_became_unreadable_keeps_its_documents(index, docs, monkeypatch):
    index.sync(write(docs, {"a.pdf": pdf_bytes([["Volcanoes erupt."]]), "sub/b.txt": "Glaciers melt."}))
    write(docs, {"a.pdf": b"%PDF cut off", "photo.jpg": b"\xff\xd8"})
    scandir = os.scandir

    def locked(path):  # Permissions would not stop a test that runs as root.
        if str(path).endswith("sub"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)
    report = index.sync()
    assert counts(report) == (0, 0, 0, 7, 0)
    assert [skipped.path for skipped in report.skipped] == ["docs/a.pdf", "docs/photo.jpg", "docs/sub/"]
    assert index.info().skipped == report.skipped
    assert index.search("volcanoes")[0].page == 1


def test_options_are_remembered_until_replaced(index, docs):
    index.sync(docs, exclude=["tax.txt"])
    assert index.sync().added == index.sync(docs).added == 0
    assert index.sync(docs, exclude=[]).added == 1


def test_sources_and_added_documents_leave_each_other_alone(index, docs, tmp_path):
    index.add([Document("mine", "Added by a program.")])
    index.sync(docs, write(tmp_path / "more", {"a.txt": "Another source."}))
    assert index.sync(docs).removed == 0
    with pytest.raises(SemsearchError, match="belongs to the source"):
        index.add([Document("docs/owl.txt", "Overwritten?")])
    with pytest.raises(SemsearchError, match=r"--exclude /owl\.txt"):
        index.remove(["mine", "docs/owl.txt"])
    assert index.remove(source="docs") == 5
    index.sync()
    assert set(ids(index.search("anything"))) == {"mine", "more/a.txt"}


def test_an_index_with_an_odd_name_answers_after_a_move_without_its_source_or_model(tmp_path, tiny_model):
    home = tmp_path / "Café 資料 🦉 #1?"
    model = shutil.copytree(tiny_model, home / "model")
    with Index.create(home / "índice %20", model) as index:
        index.sync(write(home / "メモ 📝", {"búho.txt": NOTES["owl"], "té.txt": NOTES["tea"]}))
    moved = (home / "índice %20").rename(tmp_path / "移動 🚚")
    shutil.rmtree(home)
    with Index.open(moved) as index:
        assert [index.search("owls hunt", mode=mode)[0].id for mode in MODES] == ["メモ 📝/búho.txt"] * 3


def test_another_model_embeds_the_stored_text_again(index, docs, tiny_model):
    index.sync(docs)
    index.add([Document("mine", "Volcanoes erupt.")])
    with Index.open(index.path) as reader:
        reader.search("owls")
        assert index.sync(model=tiny_model).embedded == 6
        assert (reader.info().model, reader.info().dimension) == (str(tiny_model), 96)
        assert [reader.search("Volcanoes erupt.", mode=mode)[0].id for mode in MODES] == ["mine"] * 3
    assert index.sync(model=tiny_model).embedded == 0


def test_a_row_may_move_between_two_tables_that_are_synced_together(index, tmp_path):
    write(tmp_path, {"open.csv": "id,text\n1,owls\n7,bikes", "closed.csv": "id,text\n2,tea"})
    index.sync(tmp_path / "open.csv", tmp_path / "closed.csv")
    write(tmp_path, {"open.csv": "id,text\n1,owls", "closed.csv": "id,text\n2,tea\n7,bikes"})
    assert index.sync().embedded == 0
    assert (len(index), [hit.path for hit in index.search("bikes", mode="keyword")]) == (3, ["closed.csv"])


def test_a_folder_that_is_also_a_named_source_is_synced_under_its_own_name(index, tmp_path):
    docs = write(tmp_path / "docs", {"api/a.txt": "owls"})
    index.sync(docs)
    index.sync(docs, name="api", include="api/**")
    index.sync(write(docs, {"b.txt": "tea"}))
    assert index.get("docs/b.txt").text == "tea"


def test_a_refused_file_keeps_its_reason_without_being_read_again(index, tmp_path, monkeypatch):
    monkeypatch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
    files = {"a.txt": "owls", "rows.csv": "id,text\n1,one\n2,", "scan.pdf": pdf_bytes([[]])}
    first = index.sync(write(tmp_path / "docs", files))
    assert [skipped.reason[:20] for skipped in first.skipped] == ["no text in 1 of its ", "it has no text layer"]
    monkeypatch.setattr("semsearch.sources.folder.read_parts", pytest.fail)
    monkeypatch.setattr("semsearch.sources.folder.read_whole", pytest.fail)
    assert index.sync().skipped == first.skipped


def test_a_new_chunker_cuts_the_stored_text_again(index, monkeypatch):
    index.add([Document("a", "Owls hunt at night. " * 10 + "\n\n" + "Tea should steep. " * 10)])
    monkeypatch.setattr("semsearch.text.chunking.TARGET_TOKENS", 60)
    for module in ("sync.plan", "models"):
        monkeypatch.setattr(f"semsearch.index.{module}.CHUNKER_VERSION", 99)
    assert (index.info().passages, index.sync().embedded, index.info().passages) == (1, 2, 2)


@pytest.fixture
def ten(index, tmp_path):
    """A synced folder, with nine of its ten files in `usb`."""
    files = {f"{'usb/' * (n > 0)}{n}.txt": "\n".join(filler(4, n)) for n in range(10)}
    index.sync(write(tmp_path / "docs", files))
    return tmp_path / "docs"


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_sync_that_would_remove_most_removes_none_and_does_its_other_work(index, ten, tmp_path, dry_run):
    (ten / "usb").rename(tmp_path / "away")
    write(ten, {"NOT_MOUNTED.txt": "The drive is not mounted."})
    for added in (1, int(dry_run)):
        with pytest.raises(SemsearchError, match=r"lacks 9 of the 10 documents.*--prune") as raised:
            index.sync(dry_run=dry_run)
        assert counts(raised.value.report)[:4] == (added, 0, 0, 11 - added)
    assert len(index) == 11 - dry_run
    assert index.sync(prune=True, dry_run=dry_run).removed == 9
    assert len(index) == (10 if dry_run else 2)


@pytest.mark.parametrize(("kept", "lost"), [(5, 5), (1, 3)])
def test_half_of_a_source_or_a_few_documents_just_go(index, tmp_path, kept, lost):
    docs = write(tmp_path / "docs", {f"{n}.txt": text for n, text in enumerate(filler(kept + lost))})
    index.sync(docs)
    for n in range(lost):
        (docs / f"{n}.txt").unlink()
    assert (index.sync().removed, len(index)) == (lost, kept)


@pytest.mark.parametrize("how", ["dry run", "in place", "to another source", "interrupted"])
def test_what_has_moved_does_not_count(index, ten, tmp_path, monkeypatch, how):
    target = (ten / "usb").rename(tmp_path / "other" if how == "to another source" else ten / "renamed")
    if how == "interrupted":
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
            patch.setattr("semsearch.index.sync.source_sync.SourceSync.removals", Mock(side_effect=KeyboardInterrupt))
            index.sync()
    report = index.sync(ten, *[target] * (target.parent != ten), dry_run=how == "dry run")
    assert (report.removed, report.embedded, len(index)) == (9, 0, 10)


@pytest.mark.parametrize("header", ["id,text", "number,text"])
def test_a_table_that_was_cut_short_keeps_its_rows_until_they_are_pruned(index, tmp_path, monkeypatch, header):
    monkeypatch.setattr("semsearch.index.sync.source_sync._CLOCK_TICK_NS", 0)
    rows = [f"r{n},{text}" for n, text in enumerate(filler(10))]
    index.sync(write(tmp_path, {"a.csv": "\n".join([header, *rows])}) / "a.csv")
    write(tmp_path, {"a.csv": "\n".join([header, *rows[6:]])})
    for _ in range(2):
        with pytest.raises(SemsearchError, match="lacks 6 of the 10"):
            index.sync()
    assert (len(index), index.sync(prune=True).removed, index.sync().unchanged) == (10, 6, 4)


def test_an_emptied_folder_can_be_pruned(index, ten):
    shutil.rmtree(ten)
    ten.mkdir()
    assert (index.sync(prune=True).removed, len(index)) == (10, 0)


def test_a_source_has_moved_only_if_the_new_place_holds_much_of_it(index, ten, tmp_path):
    moved = write(tmp_path / "new", {"x": ""}) / "docs"
    ten.rename(moved)
    other = write(tmp_path / "home" / "docs", {"0.txt": (moved / "0.txt").read_text(), "usb/1.txt": NOTES["owl"]})
    with pytest.raises(SemsearchError, match="The name 'docs' is taken"):
        index.sync(other)
    assert [(source.location, source.documents) for source in index.info().sources] == [(str(ten), 10)]
    write(moved, {path: f"{path.read_text()}\nOne more line." for path in moved.rglob("*.txt")})
    assert counts(index.sync(moved))[:3] == (0, 10, 0)


def test_a_backup_of_an_index_hides_no_documents(index, ten):
    shutil.copy(index.path / "semsearch.sqlite", ten / "usb")
    report = index.sync()
    assert (report.unchanged, report.removed, report.skipped) == (10, 0, [])


def test_a_link_into_an_unreadable_folder_keeps_its_document(index, ten, monkeypatch):
    (ten / "link.txt").symlink_to("usb/1.txt")
    index.sync()
    scandir = os.scandir

    def refuse(path):
        if str(path).endswith("usb"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert ([each.path for each in index.sync().skipped], len(index)) == (["docs/link.txt", "docs/usb/"], 11)


def test_a_watch_keeps_what_is_unmounted_and_goes_on(index, ten, tmp_path, caplog):
    (ten / "usb").rename(tmp_path / "away")
    reports = index.watch()
    assert (next(reports).removed, caplog.text.count("--prune")) == (0, 1)
    write(ten, {"new.txt": NOTES["owl"]})
    assert (counts(next(reports))[:3], caplog.text.count("--prune")) == ((1, 0, 0), 2)
    (tmp_path / "away").rename(ten / "usb")
    assert (counts(next(reports)), caplog.text.count("--prune")) == ((0, 0, 0, 11, 0), 2)


def test_remove_tells_of_marks_that_keep_the_text_and_can_clear_them(index, caplog):
    index.add([Document(*each) for each in NOTES.items()])
    for id in ("owl", "tea"):
        save_mark(index.path, "what?", id, NOTES[id], True)
    save_mark(index.path, "what?", "renamed", NOTES["tax"], True)
    index.remove("owl")
    assert "in 1 of its marks" in caplog.text
    index.remove(clear_marks=True)
    assert [json.loads(line)["id"] for line in feedback_file(index.path).read_text().splitlines()] == ["tea", "renamed"]


def test_what_a_withheld_sync_adds_does_not_let_the_next_one_remove(index, ten):
    shutil.rmtree(ten)
    write(ten, {f"new{n}.txt": text for n, text in enumerate(filler(12, 77))})
    for _ in range(2):
        with pytest.raises(SemsearchError, match="lacks 10 of the 10"):
            index.sync()
    assert index.sync(prune=True).removed == 10
    for n in range(6):
        (ten / f"new{n}.txt").unlink()
    assert index.sync().removed == 6


def test_shared_boilerplate_is_no_move(index, tmp_path):
    footer = "This message is confidential, and is meant only for the person to whom it is addressed."
    index.sync(write(tmp_path / "usb" / "docs", {f"{n}.txt": f"Invoice {n}\n{footer}" for n in range(3)}))
    shutil.rmtree(tmp_path / "usb")
    with pytest.raises(SemsearchError, match="is taken"):
        index.sync(write(tmp_path / "home" / "docs", {"a.txt": f"Owls\n{footer}"}))


def test_rows_that_move_to_another_table_do_not_count(index, tmp_path):
    rows = filler(10)
    index.sync(write(tmp_path / "docs", {"a.csv": "\n".join(["text", *rows])}))
    write(tmp_path / "docs", {"a.csv": "\n".join(["text", *rows[8:]]), "old.csv": "\n".join(["text", *rows[:8]])})
    assert (index.sync().removed, len(index)) == (8, 10)
