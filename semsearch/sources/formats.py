"""Which reader a file gets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from semsearch.document import Extract, Layout
from semsearch.errors import NotATableError, UnreadableError
from semsearch.files import suffix_of
from semsearch.sources import limits
from semsearch.sources.documents.epub import parse_epub
from semsearch.sources.documents.html import parse_html
from semsearch.sources.documents.office import parse_docx, parse_pptx
from semsearch.sources.documents.pdf import parse_pdf
from semsearch.sources.documents.plain import read_code, read_markdown, read_plain, read_rest
from semsearch.sources.isolation import isolated
from semsearch.sources.opening import reading
from semsearch.sources.tables.read import TABLE_SUFFIXES, read_tables
from semsearch.sources.tables.rows import Columns, table_rows


class _Parser(NamedTuple):
    """A format whose text is something other than its characters as they stand."""

    parse: Callable[[Path], Iterator[Extract]]
    kind: str
    yields_pages: bool = False


_PLAIN = ".adoc .cfg .conf .ini .log .org .srt .tex .text .toml .txt .vtt .xml .yaml .yml"
_CODE = (
    ".bash .c .cc .cjs .clj .cmake .cpp .cs .css .cu .cxx .dart .el .erl .ex .exs .f90 .go .gradle .graphql "
    ".groovy .h .hpp .hs .java .jl .js .jsx .kt .lua .m .mjs .ml .php .pl .proto .ps1 .py .pyi .r .rb .rs "
    ".scala .scss .sh .sql .svelte .swift .tf .ts .tsx .vue .zig .zsh"
)
_PLAIN_NAMES = {"authors", "changelog", "copying", "dockerfile", "license", "makefile", "notice", "readme", "todo"}
_READERS: dict[str, Callable[[Path], Extract]] = {
    **dict.fromkeys(_PLAIN.split(), read_plain),
    **dict.fromkeys(_CODE.split(), read_code),
    **dict.fromkeys([".markdown", ".md", ".mdx"], read_markdown),
    ".rst": read_rest,
}
_PARSERS = {
    **dict.fromkeys([".htm", ".html", ".xhtml"], _Parser(parse_html, "HTML file")),
    ".docx": _Parser(parse_docx, "Word document"),
    ".epub": _Parser(parse_epub, "e-book"),
    ".pdf": _Parser(parse_pdf, "PDF", yields_pages=True),
    ".pptx": _Parser(parse_pptx, "PowerPoint file", yields_pages=True),
}


@dataclass(frozen=True, slots=True)
class Part:
    """One document of a file: all of it, or one row."""

    extract: Extract
    row: int | None = None
    own_id: str | None = None
    cells: Mapping[str, Any] | None = None
    text_columns: Sequence[str] = ()

    def id_in(self, path: str) -> str:
        """Return the id that this part has by its place alone, given that of its file."""
        return path if self.row is None else f"{path}#{self.row}"


def is_supported(name: str) -> bool:
    """Whether a file in a folder is read. Only known kinds are, which keeps keys and certificates out of an index."""
    suffix = suffix_of(name)
    return suffix in _READERS or suffix in _PARSERS or suffix in TABLE_SUFFIXES or name.lower() in _PLAIN_NAMES


def is_marked_up(name: str) -> bool:
    return suffix_of(name) in _PARSERS


def may_be_table(name: str) -> bool:
    return suffix_of(name) in TABLE_SUFFIXES


def read_parts(location: Path | str, columns: Columns) -> Iterator[Part]:
    """Read a file, or a data set's address, as its documents."""
    path = Path(location)
    if isinstance(location, str) or may_be_table(path.name):
        try:
            tables = read_tables(location)
        except NotATableError:
            if columns.text or columns.id:
                raise
        else:
            for number, row in enumerate(table_rows(tables, columns), 1):
                yield Part(row.extract, number, row.id, row.cells, row.text_columns)
            return
    elif columns.id:
        raise UnreadableError(path, "--id names a column, and this is not a table")
    yield Part(read_whole(path))


def read_whole(path: Path) -> Extract:
    if parser := _PARSERS.get(suffix_of(path.name)):
        return _joined(isolated(parser.parse, path, parser.kind), path, parser.yields_pages)
    with reading(path, "text file"):
        return _READERS.get(suffix_of(path.name), read_plain)(path)


def _joined(parts: Iterator[Extract], path: Path, are_pages: bool) -> Extract:
    texts, layout, offset = [], Layout(), 0
    metadata: Mapping[str, Any] = {}
    for part in parts:
        limits.refuse_over(offset + len(part.text), limits.TEXT_BYTES, path, "its text is")
        texts.append(part.text)
        layout.headings.extend(heading._replace(offset=offset + heading.offset) for heading in part.layout.headings)
        layout.lines.extend((offset + at, line) for at, line in part.layout.lines)
        layout.pages.extend([offset] if are_pages else [])
        offset, metadata = offset + len(part.text) + 2, part.metadata
    return Extract("\n\n".join(texts), layout, metadata)
