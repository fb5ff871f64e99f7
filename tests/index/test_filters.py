import numpy as np
import pytest

from semsearch import Document, Index, SemsearchError
from tests.helpers import MODES, ids

METADATA = {
    "docs/a.md": {"lang": "de", "year": 2019, "tags": ["x", "y"], "draft": True, "day": "2026-01-09"},
    "docs/sub/b.md": {"lang": "en", "year": "2020", "tags": ["y"], "by": {"team": "o'hare"}, "day": "2026-01-10"},
    "notes/c.txt": {"year": 300.5, "day": "", "serial": 9007199254740993},
}
A, B, C = METADATA


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("three"), dimension=3) as index:
        index.add([Document(id, "note", metadata) for id, metadata in METADATA.items()], vectors=np.eye(3))
        yield index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("lang=de", [A]),
        ("LANG = de", [A]),
        ("lang!=de", [B, C]),
        ("year>=2020", [B]),
        ("year<1000", [C]),
        ("year=2019.0", [A]),
        (["year>1000", "tags=x"], [A]),
        ("tags!=x", [B, C]),
        ("day<2026-01-10", [A]),
        ("draft=true", [A]),
        ("by.team=o'hare", [B]),
        ("serial=9007199254740992", []),
        ("lang=' OR 1=1 --", []),
        ({"year": 2020}, [B]),
        ({"draft": True}, [A]),
        ({"year": {"$gt": 300.5, "$lte": 2019}}, [A]),
        ({"year": {"$in": ["2019", 300.5, "x"]}}, [A, C]),
        ({"lang": {"$in": []}}, []),
    ],
)
def test_where(three, where, expected):
    assert ids(three.search("note", where=where)) == expected


@pytest.mark.parametrize(
    ("glob", "expected"), [("*.md", [A, B]), ("docs/**/*.md", [A, B]), ("docs/sub", [B]), ("notes/", [C]), ("doc", [])]
)
def test_path(three, glob, expected):
    assert ids(three.search("note", path=glob)) == expected


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("colour=red", "No document has the field 'colour'"),
        ("lang", "not a condition"),
        ({"year": {"$x": 1}}, "operator"),
    ],
)
def test_a_bad_filter_is_an_error(three, where, cause):
    with pytest.raises(SemsearchError, match=cause):
        three.search("note", where=where)


@pytest.mark.parametrize("in_tail", [False, True])
def test_a_rare_filter_fills_k(tmp_path, in_tail):
    rng, query = np.random.default_rng(0), np.ones(16)
    close = [Document(f"a{n}", "printer jam printer", {"team": "a"}) for n in range(5000)]
    weak = [Document(f"b{n}", f"a printer stands in room {n} of the annex", {"team": "b"}) for n in range(7)]
    with Index.create(tmp_path, dimension=16) as index:
        index.add(close, vectors=query + rng.normal(scale=0.1, size=(5000, 16)))
        index.add(weak, vectors=rng.normal(size=(7, 16)))
        if not in_tail:
            index.check()
        for mode in MODES:
            hits = index.search("printer jam", vector=query, k=5, mode=mode, where={"team": "b"})
            assert [hit.metadata for hit in hits] == [{"team": "b"}] * 5
