"""Each package imports only from those above it in docs/architecture.md."""

import ast
import re

from tests.helpers import ROOT

ORDER = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), re.MULTILINE)


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            names = (".".join(filter(None, [getattr(node, "module", None), each.name])) for each in node.names)
            yield from (name.split(".")[1] for name in names if name.startswith("semsearch."))


def test_imports_follow_the_order():
    assert set(ORDER) == {path.parent.name for path in ROOT.glob("semsearch/*/__init__.py")}
    basics = {path.stem for path in ROOT.glob("semsearch/[a-z]*.py")}
    for place, package in enumerate(ORDER):
        allowed = {*basics, *ORDER[: place + 1]} - ({"sources"} if package == "encoding" else set())
        for path in (ROOT / "semsearch" / package).rglob("*.py"):
            assert set(imported(path)) <= allowed, path
    for name in basics:
        assert set(imported(ROOT / "semsearch" / f"{name}.py")) <= basics
