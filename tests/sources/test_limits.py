"""Past a limit a file is refused, and under a cap on memory and processor time."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from semsearch import Document, SemsearchError
from semsearch.sources import limits
from tests.helpers import write

READ = """
import resource, sys
from pathlib import Path
from semsearch import SemsearchError
from semsearch.sources.formats import read_parts
from semsearch.sources.tables.rows import Columns
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    print(sum(len(part.extract.text) for part in read_parts(Path(sys.argv[1]), Columns())))
except SemsearchError as error:
    print(error)
"""
MEGABYTES = limits.TEXT_BYTES // 10**6 + 1
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


def capped_read(path, memory=150_000_000):
    return subprocess.run([sys.executable, "-c", READ, path, str(memory)], capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", [f"a.{kind}" for kind in "txt csv pdf xlsx odt ods eml mbox ipynb png".split()])
def test_a_file_over_the_limit(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert "over the limit" in capped_read(tmp_path / name)


@pytest.mark.parametrize("name", [f"a.{kind}.gz" for kind in "txt csv jsonl html eml mbox ipynb".split()])
def test_a_small_file_that_unpacks_to_too_much(tmp_path, name):
    write(tmp_path, {name: gzip.compress(b"a" * 10**6) * MEGABYTES})
    assert "over the limit of" in capped_read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.odt", "a.ods"])
def test_an_archive_that_unpacks_to_too_much(tmp_path, name):
    with (
        zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("content.xml" if ".od" in name else "_rels/.rels", "w") as member,
    ):
        for _ in range(MEGABYTES):
            member.write(b" " * 10**6)
    assert "it unpacks to over the limit" in capped_read(tmp_path / name)


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_nesting(tmp_path, depth):
    write(tmp_path, {"a.jsonl": '{"text": "a", "b": ' + "[" * depth + "]" * depth + "}"})
    assert "nested deeper than the limit of 100" in capped_read(tmp_path / "a.jsonl")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_a_table_larger_than_memory_is_read(tmp_path, name):
    rows = [{"text": "é" + "word " * 400 + "."}] * 80_000
    lines = ["text", *(row["text"] for row in rows)] if name == "a.csv" else map(json.dumps, rows)
    write(tmp_path, {name: json.dumps(rows) if name == "a.json" else "\n".join(lines)})
    assert capped_read(tmp_path / name) == f"{2002 * len(rows)}\n"


@pytest.mark.parametrize("name", ["a.md", "a.rst", "a.py", "a.html"])
@pytest.mark.parametrize("piece", ["a", "`", "-", " ", "# ", "<div class=menu>x"])
def test_one_long_line_is_read(read, name, piece):
    assert read(name, "Title\n" + piece * (400_000 // len(piece)) + "`end").text.endswith("end")


def test_the_limits_of_a_search_and_of_metadata(index):
    with pytest.raises(SemsearchError, match="limit is 100,000"):
        index.search("a" * 100_001)
    with pytest.raises(SemsearchError, match="limit is 100,000"):
        index.search("a", k=100_001)
    with pytest.raises(SemsearchError, match="nested deeper"):
        index.add([Document("a", "b", {"c": json.loads("[" * 200 + "]" * 200)})])
