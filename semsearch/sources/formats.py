"""Which reader a file gets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semsearch.sources.document import Extract, UnreadableError
from semsearch.sources.docx import read_docx
from semsearch.sources.files import suffix_of
from semsearch.sources.html import read_html
from semsearch.sources.pdf import read_pdf
from semsearch.sources.plain import read_code, read_markdown, read_plain, read_rest
from semsearch.sources.rows import Columns, table_rows
from semsearch.sources.tables import TABLE_SUFFIXES, NotATableError, read_tables

_PLAIN = ".adoc .cfg .conf .ini .log .org .srt .tex .text .toml .txt .vtt .xml .yaml .yml"
_CODE = (
    ".bash .c .cc .cjs .clj .cmake .cpp .cs .css .cu .cxx .dart .el .erl .ex .exs .f90 .go .gradle .graphql "
    ".groovy .h .hpp .hs .java .jl .js .jsx .kt .lua .m .mjs .ml .php .pl .proto .ps1 .py .pyi .r .rb .rs "
    ".scala .scss .sh .sql .svelte .swift .tf .ts .tsx .vue .zig .zsh"
)
_PLAIN_NAMES = {
    "authors",
    "changelog",
    "copying",
    "dockerfile",
    "license",
    "makefile",
    "notice",
    "readme",
    "todo",
}
_READERS: dict[str, Callable[[Path], Extract]] = {
    **dict.fromkeys(_PLAIN.split(), read_plain),
    **dict.fromkeys(_CODE.split(), read_code),
    **dict.fromkeys([".markdown", ".md", ".mdx"], read_markdown),
    **dict.fromkeys([".htm", ".html", ".xhtml"], read_html),
    ".docx": read_docx,
    ".pdf": read_pdf,
    ".rst": read_rest,
}


@dataclass(frozen=True, slots=True)
class Part:
    """One document of a file: all of it, or one row."""

    extract: Extract
    row: int | None = None
    own_id: str | None = None
    cells: Mapping[str, Any] | None = None


def is_supported(name: str) -> bool:
    """In a folder only known kinds are read, which keeps keys and certificates out of an index."""
    suffix = suffix_of(name)
    return suffix in _READERS or suffix in TABLE_SUFFIXES or name.lower() in _PLAIN_NAMES


def is_marked_up(name: str) -> bool:
    """Whether a file's text is something other than its characters as they stand."""
    return _READERS.get(suffix_of(name)) in (read_docx, read_html, read_pdf)


def read_parts(location: Path | str, columns: Columns) -> Iterator[Part]:
    """Read a file, or a data set's address, as its documents."""
    path = Path(location)
    if isinstance(location, str) or suffix_of(path.name) in TABLE_SUFFIXES:
        try:
            tables = read_tables(location)
        except NotATableError:
            if columns.text or columns.id:
                raise
        else:
            for number, row in enumerate(table_rows(tables, columns), 1):
                yield Part(row.extract, number, row.id, row.cells)
            return
    elif columns.id:
        raise UnreadableError(path, "--id names a column, and this is not a table")
    yield Part(_READERS.get(suffix_of(path.name), read_plain)(path))
