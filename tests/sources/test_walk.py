import os
import subprocess

import pytest

from semsearch import SemsearchError
from semsearch.sources.walk import INDEX_FILE, walk
from tests.helpers import write


def test_ignored_files_are_those_that_git_ignores(tmp_path):
    names = ["a.md", "a.log", "keep.log", "build/x.md", "sub/b.md", "sub/c.txt", "sub/deep/b.md", "secret/d.md"]
    write(tmp_path / "docs", dict.fromkeys(names, "x"))
    rules = {".gitignore": "*.log\n/docs/secret\n", "docs/.gitignore": "build/\n!keep.log\n"}
    write(tmp_path, rules | {"docs/sub/.gitignore": "/b.md\n"})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=tmp_path / "docs", text=True)
    assert set(walk(tmp_path / "docs").files) == {name for name in listed.split() if ".gitignore" not in name}


def test_a_folder_that_is_itself_ignored_is_read_when_asked_for(tmp_path):
    write(tmp_path, {".git/HEAD": "", ".gitignore": "data/\n", "data/a.md": "x"})
    assert list(walk(tmp_path / "data").files) == ["a.md"]


def test_hidden_files_indexes_pipes_and_links_out_are_not_read(tmp_path):
    index = [f"i/{INDEX_FILE}", f"i/{INDEX_FILE}-wal", "i/writer.lock", "i/keywords-0123456789ab/meta.json"]
    docs = write(tmp_path / "docs", dict.fromkeys(["a.md", ".env", ".git/b.md", *index], "x"))
    write(tmp_path, {"outside/secret.md": "x"})
    for name, target in {"in.md": "a.md", "env.md": ".env", "out.md": "../outside/secret.md", "loop": "."}.items():
        (docs / name).symlink_to(target)
    (docs / "out").symlink_to("../outside")
    os.mkfifo(docs / "pipe.txt")
    listing = walk(docs)
    assert set(listing.files) == {"a.md", "in.md"}
    assert set(listing.refused) == {"out.md", "out", "pipe.txt"}


def test_include_and_exclude(tmp_path):
    write(tmp_path, dict.fromkeys(["a.md", "a.txt", "sub/b.md", "drafts/c.md"], "x"))
    assert set(walk(tmp_path, include=["*.md"], exclude=["drafts"]).files) == {"a.md", "sub/b.md"}


def test_names_are_composed_and_twins_refused(tmp_path):
    assert list(walk(write(tmp_path, {"cafe\u0301.md": "x"})).files) == ["caf\u00e9.md"]
    with pytest.raises(SemsearchError, match="same id"):
        walk(write(tmp_path, {"caf\u00e9.md": "x"}))
