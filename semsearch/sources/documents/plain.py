"""Readers that keep a file's text as written: plain text, source code, Markdown and reST."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from semsearch.document import Extract, Heading, Layout, json_value
from semsearch.sources.opening import read_text

_DEFINITION = re.compile(
    r"^(?:(?:export|default|pub|public|async|abstract|final) )*"
    r"(?:def|class|fn|func|function|struct|enum|interface|trait) (?:\([^)\n]*\) )?(\w+)",
    re.MULTILINE,
)
_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_LONGEST_FRONT_MATTER = 20_000
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_HASHES = re.compile(r" {0,3}(#{1,6})\s+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|--+)[ \t]*")
_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1++[ \t]*")


def read_plain(path: Path) -> Extract:
    return Extract(read_text(path), Layout(lines=[(0, 1)]))


def read_code(path: Path) -> Extract:
    """Read source code, with its top-level definitions as headings. Each begins at the comments right above it."""
    text = read_text(path)
    headings, previous = [], 0
    for definition in _DEFINITION.finditer(text):
        gap = text.rfind("\n\n", previous, definition.start())
        headings.append(Heading(definition.start() if gap < 0 else gap + 2, 1, definition[1]))
        previous = definition.end()
    return Extract(text, Layout(headings, lines=[(0, 1)]))


def read_markdown(path: Path) -> Extract:
    whole = read_text(path)
    metadata, start = _front_matter(whole)
    text = whole[start:]
    headings = _markdown_headings(text)
    if title := metadata.get("title"):
        headings.insert(0, Heading(0, 0, str(title)))
    return Extract(text, Layout(headings, lines=[(0, 1 + whole.count("\n", 0, start))]), metadata)


def read_rest(path: Path) -> Extract:
    """Read reStructuredText. Its underline styles are heading levels, in the order in which they first appear."""
    text = read_text(path)
    lines = ["", "", *text.split("\n")]
    levels: dict[tuple[str, bool], int] = {}
    headings, offset = [], 0
    for above, title, line in zip(lines, lines[1:], lines[2:], strict=False):
        overlined = above.rstrip() == line.rstrip()
        if (
            _ADORNMENT.fullmatch(line)
            and any(map(str.isalnum, title))
            and len(line) >= min(4, len(title.strip()))
            and (overlined or not above.strip() or _ADORNMENT.fullmatch(above))
        ):
            start = offset - len(title) - 1 - (len(above) + 1 if overlined else 0)
            headings.append(Heading(start, levels.setdefault((line[0], overlined), len(levels) + 1), title.strip()))
        offset += len(line) + 1
    return Extract(text, Layout(headings, lines=[(0, 1)]))


def _markdown_headings(text: str) -> list[Heading]:
    lines = ["", "", *text.split("\n")]
    headings, offset, fence = [], 0, ""
    for above, previous, line in zip(lines, lines[1:], lines[2:], strict=False):
        if fence:
            fence = "" if line.strip().startswith(fence) and not line.strip().strip(fence[0]) else fence
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif hashes := _HASHES.match(line):
            title = re.sub(r" (#+|\{#[\w-]+\})$", "", hashes[2].strip())
            headings.append(Heading(offset, len(hashes[1]), title.strip()))
        elif _UNDERLINE.fullmatch(line) and previous[:1] not in " #-*>|`" and not above.strip():
            headings.append(Heading(offset - len(previous) - 1, 1 if "=" in line else 2, previous.strip()))
        offset += len(line) + 1
    return headings


def _front_matter(text: str) -> tuple[dict[str, Any], int]:
    """Return the fields and where the body starts. What does not parse as fields is left in the body."""
    if not (block := _FRONT_MATTER.match(text, 0, _LONGEST_FRONT_MATTER)):
        return {}, 0
    import yaml

    try:
        if block[1] == "+++":
            return json_value(tomllib.loads(block[2])), block.end()
        # Aliases can expand a few lines into gigabytes.
        aliased = any(isinstance(token, yaml.AliasToken) for token in yaml.scan(block[2]))
        fields = None if aliased else json_value(yaml.load(block[2], yaml.BaseLoader))
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError):
        return {}, 0
    return (_typed(fields), block.end()) if isinstance(fields, dict) else ({}, 0)


def _typed(value: Any) -> Any:
    """Convert YAML strings to numbers and booleans where nothing is lost: `no`, `007` and `1.10` stay text."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if re.fullmatch(r"true|false|null|-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,8}[1-9])?", value):
        return json.loads(value)
    return value
