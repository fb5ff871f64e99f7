"""Read the visible text of HTML, without scripts and navigation."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

from semsearch.document import NESTING, Extract, Heading, Layout
from semsearch.sources.opening import read_text

_UNSEEN = {"datalist", "nav", "noscript", "rp", "rt", "script", "select", "style", "svg", "template", "title"}
_UNSEEN_ROLES = {"banner", "contentinfo", "navigation", "search"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPHS = "address article aside blockquote details div dl figure footer form header hr main ol p pre section"
_BREAKS = {
    **dict.fromkeys([*_PARAGRAPHS.split(), "table", "ul", *_HEADINGS], "\n\n"),
    **dict.fromkeys(["br", "caption", "dd", "dt", "figcaption", "li", "summary", "tr"], "\n"),
    **dict.fromkeys(["td", "th"], "\t"),
}
_BREAK_ORDER = ["", " ", "\t", "\n", "\n\n"]
_CLOSED_BY_TWIN = {"dd", "dt", "li", "option", "p", "td", "th", "tr"}
_NAVIGATION_NAME = re.compile(r"nav|menu|sidebar|breadcrumb|footer|header|toc\b|nosearch", re.IGNORECASE)
_SKIP_LINK = re.compile(r"skip|jump-link", re.IGNORECASE)


def parse_html(path: Path) -> Iterator[Extract]:
    yield visible_text(read_text(path))


def visible_text(markup: str) -> Extract:
    """Return a page's text. Python's own parser is used because it reports the line of each piece of text."""
    parser = _Parser()
    parser.feed(markup)
    parser.close()
    return parser.extract()


@dataclass(slots=True)
class _Run:
    text: str
    line: int
    gap: str
    linked: bool
    heading: tuple[int, int] | None
    """The heading's level, and the number of its first run."""


@dataclass(slots=True)
class _Element:
    tag: str
    first_run: int
    unseen: bool
    may_navigate: bool
    heading: tuple[int, int] | None


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._runs: list[_Run] = []
        self._open = [_Element("", 0, False, False, None)]
        self._depth: Counter[str] = Counter()
        self._gap = self._title = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._widen_gap(_BREAKS.get(tag, ""))
        if tag in _VOID:
            return
        if tag in _CLOSED_BY_TWIN and self._open[-1].tag == tag:
            self._close()
        values, parent = dict(attrs), self._open[-1]
        hidden = "hidden" in values and values["hidden"] != "until-found"
        unseen = parent.unseen or tag in _UNSEEN or hidden or values.get("role") in _UNSEEN_ROLES
        # The questions of an accordion are buttons too.
        unseen = unseen or (tag == "button" and not (parent.heading or "aria-expanded" in values))
        unseen = unseen or (tag == "a" and bool(_SKIP_LINK.search(values.get("class") or "")))
        named = _NAVIGATION_NAME.search(f"{tag} {values.get('class')} {values.get('id')}")
        may_navigate = bool(named) and tag in _BREAKS and tag not in _HEADINGS and len(self._open) < NESTING
        heading = (_HEADINGS[tag], len(self._runs)) if tag in _HEADINGS else parent.heading
        self._open.append(_Element(tag, len(self._runs), unseen, may_navigate, heading))
        self._depth[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if tag in _HEADINGS:  # As in a browser, </h3> also ends an <h2>.
            tag = next((name for name in _HEADINGS if self._depth[name]), tag)
        while self._depth[tag] and self._close() != tag:
            pass
        self._widen_gap(_BREAKS.get(tag, ""))

    def handle_data(self, data: str) -> None:
        element, line = self._open[-1], self.getpos()[0]
        if element.tag == "title" and not self._depth["svg"]:
            self._title = " ".join(data.split())
        if element.unseen:
            return
        if self._depth["pre"]:
            self._add(data, line)
            return
        for number, piece in enumerate(data.split("\n")):
            if number or piece[:1].isspace():
                self._widen_gap(" ")
            if words := piece.split():
                self._add(" ".join(words), line + number)
                self._widen_gap(" " if piece[-1].isspace() else "")

    def extract(self) -> Extract:
        pieces: list[str] = []
        lines: list[tuple[int, int]] = []
        offset = 0
        spans: dict[tuple[int, int], list[int]] = {}
        for run in self._runs:
            gap = run.gap if pieces else ""
            offset += len(gap)
            if not lines or lines[-1][1] != run.line or "\n" in gap:
                lines.append((offset, run.line))
            pieces += [gap, run.text]
            if run.heading:
                spans.setdefault(run.heading, [offset, offset])[1] = offset + len(run.text)
            offset += len(run.text)
        text = "".join(pieces)
        headings = [Heading(0, 0, self._title)] if self._title else []
        for (level, _), (start, end) in spans.items():
            headings.append(Heading(start, level, text[start:end].partition("\n\n")[0].rstrip(" ¶\u200b")))
        return Extract(text, Layout(headings, lines))

    def _add(self, text: str, line: int) -> None:
        self._runs.append(_Run(text, line, self._gap, bool(self._depth["a"]), self._open[-1].heading))
        self._gap = ""

    def _widen_gap(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_BREAK_ORDER.index)

    def _close(self) -> str:
        """End the innermost element. A name like `menu` is only a hint: it must also be mostly links."""
        element = self._open.pop()
        self._depth[element.tag] -= 1
        if element.may_navigate:
            runs = self._runs[element.first_run :]
            linked = [len(run.text) for run in runs if run.linked and not run.heading]
            if len(linked) > 1 and 2 * sum(linked) > sum(len(run.text) for run in runs):
                del self._runs[element.first_run :]
                self._widen_gap("\n\n")
        return element.tag
