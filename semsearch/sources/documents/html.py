"""Read the visible text of HTML, without scripts and navigation."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import islice, takewhile
from pathlib import Path

from semsearch.document import NESTING, Extract, Heading, Layout
from semsearch.errors import UnreadableError
from semsearch.sources.documents.blocks import lowered, raised
from semsearch.sources.opening import decode, read_bytes
from semsearch.text import unwrapped

_UNSEEN = {
    "datalist",
    "ix:header",
    "nav",
    "noscript",
    "rp",
    "rt",
    "script",
    "select",
    "style",
    "desc",
    "metadata",
    "template",
    "title",
}
_UNSEEN_ROLES = {"banner", "contentinfo", "navigation", "search"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_PARAGRAPHS = (
    "address article aside blockquote center details dialog dir div dl fieldset figure footer form header hgroup hr "
    "listing main menu nav ol p pre search section table ul xmp"
).split()
_BREAKS = {
    **dict.fromkeys([*_PARAGRAPHS, *_HEADINGS], "\n\n"),
    **dict.fromkeys(
        ["br", "caption", "dd", "dt", "figcaption", "legend", "li", "summary", "text", "textarea", "tr"], "\n"
    ),
    **dict.fromkeys(["td", "th"], "\t"),
    **dict.fromkeys(["button", "img", "input", "label", "select"], " "),
}
_BREAK_ORDER = ["", " ", "\t", "\n", "\n\n"]
_CELLS = {"caption", "td", "th"}
_IMPLIED_ENDS = {
    **dict.fromkeys([*_PARAGRAPHS, *_HEADINGS, "figcaption", "summary"], ({"p"}, {*_CELLS, "button"})),
    "li": ({"li", "p"}, {*_CELLS, "menu", "ol", "ul"}),
    **dict.fromkeys(["dd", "dt"], ({"dd", "dt", "p"}, {*_CELLS, "dl"})),
    **dict.fromkeys(["td", "th"], (_CELLS, {"table"})),
    "tr": ({*_CELLS, "tr"}, {"table"}),
    **dict.fromkeys(["tbody", "tfoot", "thead"], ({*_CELLS, "tr", "tbody", "tfoot", "thead"}, {"table"})),
    **dict.fromkeys(["rb", "rp", "rt"], ({"rb", "rp", "rt"}, {"ruby"})),
    "a": ({"a"}, _CELLS),
}
"""For a start tag: the open elements that it ends, and those beyond which it ends none."""
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NAVIGATION_NAME = re.compile(r"nav(?!ai|al|y|el)|menu|sidebar|breadcrumb|footer|header|toc\b|nosearch", re.IGNORECASE)
_MODIFIER = re.compile(
    r"\S*\b(?:has|with|without|no|show|hide)[-_]\S*"
)  # As in `has-sidebar`, which is the page itself.
_SKIP_LINK = re.compile(r"skip(?!p)|jump-link", re.IGNORECASE)


def parse_html(path: Path) -> Iterator[Extract]:
    if "\0" in (markup := decoded_markup(read_bytes(path)))[:10_000].replace("\0", "", 20):
        raise UnreadableError(path, "it holds binary data, not text")
    yield visible_text(markup)


def decoded_markup(data: bytes) -> str:
    from w3lib.encoding import html_body_declared_encoding

    return decode(data, html_body_declared_encoding(data))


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
    is_navigation: bool = False


@dataclass(slots=True)
class _Element:
    tag: str
    first_run: int
    unseen: bool
    may_navigate: bool
    heading: tuple[int, int] | None
    is_banner: bool = False


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._runs: list[_Run] = []
        self._open = [_Element("", 0, False, False, None)]
        self._depth: Counter[str] = Counter()
        self._gap = self._title = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._end_implied(tag)
        self._widen_gap(_BREAKS.get(tag, ""))
        values, parent = dict(attrs), self._open[-1]
        if tag == "input" and not parent.unseen and values.get("type") in (None, "text") and values.get("value"):
            self._add(f"{values['value']}", self.getpos()[0])
            self._widen_gap(" ")
        if tag in _VOID:
            return
        if tag in ("main", "h1") or values.get("role") == "main":  # Nothing that holds these is navigation.
            for element in self._open[:NESTING]:
                element.may_navigate = False
        hidden = "hidden" in values and values["hidden"] != "until-found"
        # A panel that is hidden by its style is often a tab or an answer, which a click shows.
        hidden = hidden or (
            tag not in ("body", "div", "section", "dd") and bool(_HIDDEN_STYLE.search(values.get("style") or ""))
        )
        unseen = (
            (parent.unseen and not self._shows_anyway(tag))
            or tag in _UNSEEN
            or hidden
            or values.get("role") in _UNSEEN_ROLES
        )
        # The questions of an accordion are buttons too.
        unseen = unseen or (tag == "button" and not (parent.heading or "aria-expanded" in values))
        unseen = unseen or (tag == "a" and bool(_SKIP_LINK.search(values.get("class") or "")))
        named = _NAVIGATION_NAME.search(_MODIFIER.sub("", f"{tag} {values.get('class')} {values.get('id')}"[:1000]))
        may_navigate = bool(named) and tag in _BREAKS and tag not in _HEADINGS and len(self._open) < NESTING
        heading = (_HEADINGS[tag], len(self._runs)) if tag in _HEADINGS else parent.heading
        self._open.append(_Element(tag, len(self._runs), unseen, may_navigate, heading, values.get("role") == "banner"))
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
        if self._depth["pre"] or self._depth["textarea"]:
            self._add(data, line)
            return
        for number, piece in enumerate(data.split("\n")):
            is_wrapped = (
                number and self._runs and "\n" not in unwrapped(f"{self._runs[-1].text[-1:]}\n{piece.strip()[:1]}")
            )
            if (number or piece[:1].isspace()) and not is_wrapped:
                self._widen_gap(" ")
            if words := piece.split():
                self._add(" ".join(words), line + number)
                self._widen_gap(" " if piece[-1].isspace() else "")

    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self.handle_data(data.removeprefix("CDATA["))

    def extract(self) -> Extract:
        pieces: list[str] = []
        lines: list[tuple[int, int]] = []
        offset = 0
        spans: dict[tuple[int, int], list[int]] = {}
        while len(self._open) > 1:
            self._close()
        for run in [run for run in self._runs if not run.is_navigation] or self._runs:  # A page may be all links.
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
        return Extract(text, Layout(headings, lines), labels=self._title)

    def _shows_anyway(self, tag: str) -> bool:
        """The main content counts wherever it stands, and a page's title also in its banner."""
        return tag == "main" or (tag == "h1" and next(each for each in self._open if each.unseen).is_banner)

    def _end_implied(self, tag: str) -> None:
        ended, boundaries = _IMPLIED_ENDS.get(tag, ((), ()))
        while any(self._depth[name] for name in ended):
            inner = takewhile(lambda element: element.tag not in boundaries, islice(reversed(self._open), NESTING))
            if not (found := next((element.tag for element in inner if element.tag in ended), None)):
                return
            while self._close() != found:
                pass

    def _add(self, text: str, line: int) -> None:
        self._runs.append(_Run(text, line, self._gap, bool(self._depth["a"]), self._open[-1].heading))
        self._gap = ""

    def _widen_gap(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_BREAK_ORDER.index)

    def _close(self) -> str:
        """End the innermost element. A name like `menu` is only a hint: it must also be mostly links."""
        element = self._open.pop()
        self._depth[element.tag] -= 1
        if element.tag in ("sup", "sub") and not self._depth[element.tag] and len(self._runs) > element.first_run:
            first = self._runs[element.first_run]
            first.text = (raised if element.tag == "sup" else lowered)(first.text)
        if element.may_navigate:
            runs = [run for run in self._runs[element.first_run :] if not run.is_navigation]
            linked = [len(run.text) for run in runs if run.linked and not run.heading]
            if len(linked) > 1 and 2 * sum(linked) > sum(len(run.text) for run in runs):
                for run in runs:
                    run.is_navigation = True
                self._widen_gap("\n\n")
        return element.tag
