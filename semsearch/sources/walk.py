"""List the files of a folder that may be indexed."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from semsearch.errors import SemsearchError, first_line

INDEX_FILE, LOCK_FILE = "semsearch.sqlite", "writer.lock"
DERIVED_FILE = re.compile(r"(keywords|model|vectors)-[0-9a-f]{12}(\.codes|\.faiss|\.f16|\.rows)?")

FEEDBACK_SUFFIX = ".feedback.jsonl"
"""An index's name with this ending is the file of its marks, which is not indexed."""

_Rules = list[tuple[str, GitIgnoreSpec]]
"""Each .gitignore in force, outermost first, after the folder in which it lies."""


@dataclass(slots=True)
class Listing:
    """Names are relative to the folder, in NFC, with `/`."""

    files: dict[str, os.DirEntry[str]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    """Files that are not read, with the reason."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders and links that could not be looked into. What they held before may still be there."""


def is_part_of_index(name: str) -> bool:
    return name.startswith(INDEX_FILE) or name == LOCK_FILE or bool(DERIVED_FILE.fullmatch(name))


def clean_name(name: str) -> str:
    """Give a file the same name on every system. Bytes that are not UTF-8 are shown as escapes."""
    return name if name.isascii() else unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def walk(root: Path, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> Listing:
    """List a folder, without hidden and git-ignored files, an index's own files, and links that leave the folder."""
    included, excluded = _globs(include), _globs(exclude)
    listing, links = Listing(), {}
    pending = [(str(root), "", _rules_above(root))]
    while pending:
        folder, prefix, rules = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
            if ".gitignore" in entries:
                rules = [*rules, *_rules_in(Path(folder), ".gitignore")]
        except OSError as error:
            listing.unreadable[prefix] = first_line(error).lower()
            continue
        for own_name, entry in sorted(entries.items()):
            if INDEX_FILE in entries and is_part_of_index(own_name):
                continue
            slash = "/" if entry.is_dir(follow_symlinks=False) else ""
            name = prefix + clean_name(own_name) + slash
            if own_name.startswith((".", "~$")) or (rules and _is_ignored(entry.path + slash, rules)):
                continue
            if own_name.endswith(FEEDBACK_SUFFIX) and own_name.removesuffix(FEEDBACK_SUFFIX) in entries:
                continue
            if exclude and excluded.match_file(name):
                continue
            if slash:
                pending.append((entry.path, name, rules))
            elif any(include) and not included.match_file(name):
                continue
            elif entry.is_symlink():
                links[name] = entry
            elif not entry.is_file():
                listing.refused[name] = "it is not a regular file"
            elif (twin := listing.files.setdefault(name, entry)) is not entry:
                raise SemsearchError(f"{twin.path!a} and {entry.path!a} would get the same id. Rename one.")
    _follow_links(root, links, listing)
    return listing


def _follow_links(root: Path, links: dict[str, os.DirEntry[str]], listing: Listing) -> None:
    """Add the links whose target is itself listed. The files of a linked folder are listed only where they lie."""
    visible = {entry.path for entry in listing.files.values()} if links else set()
    for name, entry in links.items():
        target = os.path.realpath(entry.path)
        if target in visible:
            listing.files[name] = entry
        elif not Path(target).is_relative_to(root):
            listing.refused[name] = "it links to a place outside the source"
        elif reasons := [why for place, why in listing.unreadable.items() if Path(target).is_relative_to(root / place)]:
            listing.unreadable[name] = reasons[0]


def _globs(patterns: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(clean_name(pattern.removeprefix("./")) for pattern in patterns)
    except ValueError as error:
        raise SemsearchError(f"{first_line(error)}. Write globs as in a .gitignore file.") from error


def _rules_in(folder: Path, name: str) -> _Rules:
    def is_valid(line: str) -> bool:  # git passes over a malformed line.
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:
            return False
        return True

    if not (folder / name).is_file():
        return []
    lines = (folder / name).read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    return [(str(folder).rstrip(os.sep) + os.sep, GitIgnoreSpec.from_lines(filter(is_valid, lines)))]


def _rules_above(root: Path) -> _Rules:
    """Collect the rules of the enclosing repository, unless they ignore the very folder that was asked for."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    rules = _rules_in(top, ".git/info/exclude")
    for folder in reversed(root.parents):
        if folder.is_relative_to(top):
            rules += _rules_in(folder, ".gitignore")
    return [] if root != top and _is_ignored(f"{root}/", rules) else rules


def _is_ignored(path: str, rules: _Rules) -> bool:
    for base, spec in reversed(rules):
        if (verdict := spec.check_file(path[len(base) :]).include) is not None:
            return verdict
    return False
