"""Readers that keep a file's text as written: plain text, source code, Markdown and reST."""

import json
import re
import tomllib
from itertools import pairwise
from pathlib import Path
from typing import Any

from semsearch.document import Extract, Heading, Layout, json_value
from semsearch.sources.opening import read_text
from semsearch.sources.tables.rows import searchable_text
from semsearch.text import Definition, find_definitions

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_LONGEST_FRONT_MATTER = 20_000
_LABEL_FIELDS = ("title", "tag", "tags", "alias", "aliases", "keywords", "categories", "category")
_DATA_URI = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{16,}+")
_ADORNMENT = re.compile(r"([!-/:-@\[-`{-~])\1++[ \t]*")


def read_plain(path: Path) -> Extract:
    return Extract(without_pictures(read_text(path)), Layout(lines=[(0, 1)]))


def read_code(path: Path) -> Extract:
    """Read source code, with its definitions as headings: `Class.method`. Each begins at the comments above it."""
    text = without_pictures(read_text(path))
    headings, outer, previous = [], list[Definition](), -1
    for own in find_definitions(text):
        outer = [each for each in outer if each.indent < own.indent]
        if all(each.has_members for each in outer):  # What is defined inside a function is a part of it.
            gap = text.rfind("\n\n", previous + 1, own.offset)
            names = [*(each.name for each in outer), *filter(None, [own.owner]), own.name]
            above = text[gap + 2 : own.offset].splitlines()
            is_preamble = gap >= 0 and all(line.strip()[:1] in "#/*@[-" for line in above)
            headings.append(Heading(gap + 2 if is_preamble else own.offset, len(outer) + 1, ".".join(names)))
        outer.append(own)
        previous = own.offset
    return Extract(text, Layout(headings, lines=[(0, 1)]))


def read_markdown(path: Path) -> Extract:
    whole = without_pictures(read_text(path))
    metadata, start = _front_matter(whole)
    text = whole[start:]
    headings = markdown_headings(text)
    if title := metadata.get("title"):
        headings.insert(0, Heading(0, 0, str(title)))
    labels = [searchable_text(value) for key, value in metadata.items() if key.lower() in _LABEL_FIELDS]
    others = [searchable_text(value) for key, value in metadata.items() if key.lower() not in _LABEL_FIELDS]
    layout = Layout(headings, lines=[(0, 1 + whole.count("\n", 0, start))])
    return Extract(text, layout, metadata, " ".join(filter(None, others)), " ".join(labels))


def read_rest(path: Path) -> Extract:
    """Read reStructuredText. Its underline styles are heading levels, in the order in which they first appear."""
    text = without_pictures(read_text(path))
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


def markdown_headings(text: str) -> list[Heading]:
    """Return the headings that stand outside of code, HTML, lists and quotations."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("table").disable("inline").parse(text.replace("\xa0", " "))
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    return [
        Heading(
            starts[opening.map[0]], int(opening.tag[1]), " ".join(re.sub(r"\{#[\w-]+\}$", "", title.content).split())
        )
        for opening, title in pairwise(tokens)
        if opening.type == "heading_open" and opening.map and not opening.level and title.content
    ]


def without_pictures(text: str) -> str:
    """Drop the bytes of inline pictures."""
    return _DATA_URI.sub("…", text) if ";base64," in text else text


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
