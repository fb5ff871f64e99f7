"""The code has the layout that docs/architecture.md shows."""

import ast
import re
from collections import Counter

from tests.helpers import ROOT

PACKAGE = ROOT / "semsearch"
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")
}
NEEDS_AN_EXTRA = {("encoding", "dask_cluster"), ("server", "web"), ("server", "mcp_tools")}


def layout():
    """Return the folders and modules of the page's map, each as the parts of its path, from top to bottom."""
    text, trail = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), []
    for indent, names in re.findall(r"^( *)(\S+(?: \S+)*?)  ", text.split("```")[1], re.MULTILINE):
        for name in names.split():
            trail[len(indent) // 2 :] = [name.removesuffix("/").removesuffix(".py")]
            yield tuple(trail)


def imports(tree):
    """Yield the parts of each module or folder of semsearch that is imported, also inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import"
            top, *parts = node.module.split(".")
            for named in ((*parts, each.name) for each in node.names if top == "semsearch"):
                yield named if named in MODULES or (*named, "__init__") in MODULES else tuple(parts)


def test_the_map_has_every_folder_and_nothing_else():
    folders = {parts[:-1] for parts in MODULES if parts[-1] == "__init__"} - {()}
    assert folders <= set(layout()) <= folders | set(MODULES)


def test_each_part_imports_only_from_those_above_it():
    places = {parts: place for place, parts in enumerate(layout())}
    for module, tree in MODULES.items():
        for target in imports(tree) if module[-1] not in ("__init__", "__main__") else ():
            fork = next((at for at, name in enumerate(target) if name != module[at]), None)
            own, other = module[: (fork or 0) + 1], target[: (fork or 0) + 1]
            if fork is not None and (own in places or other in places):
                assert places[other] < places[own], f"{module} imports {target}"


def test_no_modules_import_each_other():
    from graphlib import TopologicalSorter

    graph = {module: {target for target in imports(tree) if target in MODULES} for module, tree in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_other_packages_are_entered_through_their_init():
    for module, tree in MODULES.items():
        for target in imports(tree) if module != ("__init__",) else ():
            assert len(target) < 2 or target[0] == module[0] or target not in MODULES or target in NEEDS_AN_EXTRA, (
                module
            )


def test_all_sql_is_in_the_store():
    sql = re.compile(r"\bsqlite3\b|\.execute|\b(SELECT|INSERT|UPDATE|DELETE|PRAGMA|BEGIN)\b")
    having = {path.parent for path in PACKAGE.rglob("*.py") if sql.search(path.read_text(encoding="utf-8"))}
    assert having == {PACKAGE / "index" / "store"}


def test_one_name_means_one_thing():
    """The commands are named after the functions that they call, and each framework's store has the same name."""
    kinds = ast.ClassDef, ast.FunctionDef
    trees = (tree for module, tree in MODULES.items() if module[0] not in ("cli", "integrations"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, kinds))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
