"""Which reader a file gets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

from semsearch.document import Extract, Layout
from semsearch.errors import NotATableError, UnreadableError
from semsearch.files import suffix_of
from semsearch.sources import limits
from semsearch.sources.documents.blocks import Embedded
from semsearch.sources.documents.epub import parse_epub
from semsearch.sources.documents.html import parse_html
from semsearch.sources.documents.mail import parse_eml, parse_mbox
from semsearch.sources.documents.notebook import parse_notebook
from semsearch.sources.documents.ocr import NEEDS_OCR, has_ocr, parse_picture
from semsearch.sources.documents.office import parse_docx, parse_pptx
from semsearch.sources.documents.opendocument import parse_opendocument
from semsearch.sources.documents.pdf import parse_pdf
from semsearch.sources.documents.plain import read_code, read_markdown, read_plain, read_rest
from semsearch.sources.isolation import isolated
from semsearch.sources.opening import reading
from semsearch.sources.tables.read import TABLE_SUFFIXES, read_tables
from semsearch.sources.tables.rows import Columns, shown_text, table_rows


class _Format(NamedTuple):
    kind: str
    """What an error calls such a file."""
    read: Callable[[Path], Any] | None
    """None for tables."""
    is_isolated: bool = False
    """Whether `read` yields the file's parts, and runs in a process of its own. Otherwise it returns its text."""
    version: int = 3
    """Raise this when a reader changes, and the next sync reads its files again."""


_PLAIN = ".adoc .cfg .conf .ini .log .org .srt .tex .text .toml .txt .vtt .xml .yaml .yml"
_CODE = (
    ".bash .c .cc .cjs .clj .cmake .cpp .cs .css .cu .cxx .dart .el .erl .ex .exs .f90 .go .gradle .graphql "
    ".groovy .h .hpp .hs .java .jl .js .jsx .kt .lua .m .mjs .ml .php .pl .proto .ps1 .py .pyi .r .rb .rs "
    ".scala .scss .sh .sql .svelte .swift .tf .ts .tsx .vue .zig .zsh"
)
_PLAIN_NAMES = {"authors", "changelog", "copying", "dockerfile", "license", "makefile", "notice", "readme", "todo"}
_PICTURES = ".bmp .jpeg .jpg .png .tif .tiff .webp".split()
_TEXT = _Format("text file", read_plain)
_FORMATS = {
    **dict.fromkeys(_PLAIN.split(), _TEXT),
    **dict.fromkeys(_CODE.split(), _Format("text file", read_code)),
    **dict.fromkeys([".markdown", ".md", ".mdx"], _Format("text file", read_markdown)),
    ".rst": _Format("text file", read_rest),
    **dict.fromkeys(TABLE_SUFFIXES, _Format("table", None)),
    **dict.fromkeys([".htm", ".html", ".xhtml"], _Format("HTML file", parse_html, True)),
    **dict.fromkeys([".docm", ".docx"], _Format("Word document", parse_docx, True)),
    **dict.fromkeys([".pptm", ".pptx"], _Format("PowerPoint file", parse_pptx, True)),
    **dict.fromkeys([".odp", ".odt"], _Format("OpenDocument file", parse_opendocument, True)),
    **dict.fromkeys(_PICTURES, _Format("picture", parse_picture, True)),
    **dict.fromkeys([".eml", ".mht", ".mhtml"], _Format("mail", parse_eml, True)),
    ".mbox": _Format("mailbox", parse_mbox, True),
    ".epub": _Format("e-book", parse_epub, True),
    ".ipynb": _Format("notebook", parse_notebook, True),
    ".pdf": _Format("PDF", parse_pdf, True),
}
_DEEPEST_EMBEDDING = 3
UNSUPPORTED = "this kind of file is not supported"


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


def refusal(name: str) -> str | None:
    """Return why a file in a folder is not read. Only known kinds are, which keeps keys out of an index."""
    if suffix_of(name) in _PICTURES and not has_ocr():
        return f"it is a picture, and {NEEDS_OCR}"
    return None if suffix_of(name) in _FORMATS or name.lower() in _PLAIN_NAMES else UNSUPPORTED


def reader_version(name: str) -> str:
    """Return a string that changes whenever a file of this name would be read differently."""
    own = _FORMATS.get(suffix_of(name), _TEXT)
    return f"{own.version}+ocr" if own.is_isolated and has_ocr() else str(own.version)


def is_marked_up(name: str) -> bool:
    return _FORMATS.get(suffix_of(name), _TEXT).is_isolated


def is_code(name: str) -> bool:
    return _FORMATS.get(suffix_of(name), _TEXT).read is read_code


def may_have_rows(name: str) -> bool:
    """Whether a file may hold many documents, as a table or a mailbox does."""
    return _FORMATS.get(suffix_of(name), _TEXT).read in (None, parse_mbox)


def read_parts(location: Path | str, columns: Columns, depth: int = 0) -> Iterator[Part]:
    """Read a file, or a data set's address, as its documents. `depth` counts the files that it is embedded in."""
    path = Path(location)
    own = _FORMATS.get(suffix_of(path.name), _TEXT)
    if isinstance(location, str) or own.read is None:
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
    if own.read is parse_mbox:
        for number, message in enumerate(isolated(parse_mbox, path, own.kind), 1):
            yield Part(_joined(message, path, depth), number)
    else:
        yield Part(read_whole(path, depth))


def read_whole(path: Path, depth: int = 0) -> Extract:
    """Read a file that is one document."""
    own = _FORMATS.get(suffix_of(path.name), _TEXT)
    if own.read is parse_picture and (reason := refusal(path.name)):
        raise UnreadableError(path, reason)
    if own.read and own.is_isolated:
        parse = partial(parse_pdf, ocr=has_ocr()) if own.read is parse_pdf else own.read
        return _joined(isolated(parse, path, own.kind), path, depth)
    with reading(path, "text file"):
        return cast(Extract, (own.read or read_plain)(path))


def _joined(parts: Iterable[Extract | Embedded], path: Path, depth: int) -> Extract:
    """Put a file's pages, chapters and embedded files together."""
    texts, layout, offset = list[str](), Layout(), 0
    metadata, labels, unread = dict[str, Any](), dict[str, None](), list[str]()
    for part in (_embedded(each, depth + 1) if isinstance(each, Embedded) else each for each in parts):
        limits.refuse_over(offset + len(part.text), limits.TEXT_BYTES, path, "its text is")
        metadata, labels[part.labels] = {**part.metadata, **metadata}, None
        unread += part.unread
        if part.text or part.layout.pages:
            texts.append(part.text)
            layout.headings.extend(heading._replace(offset=offset + heading.offset) for heading in part.layout.headings)
            layout.lines.extend((offset + at, line) for at, line in part.layout.lines)
            layout.pages.extend(offset + at for at in part.layout.pages)
            offset += len(part.text) + 2
    return Extract("\n\n".join(texts), layout, metadata, "", " ".join(filter(None, labels)), tuple(unread))


def _embedded(file: Embedded, depth: int) -> Extract:
    """Read an embedded file through a temporary copy. If that fails, the rest of the outer file still counts."""
    reason = "it is nested too deeply" if depth > _DEEPEST_EMBEDDING else refusal(file.name)
    if not reason:
        with TemporaryDirectory() as folder:
            path = Path(folder, "embedded" + suffix_of(file.name) + ".gz" * file.name.lower().endswith(".gz"))
            path.write_bytes(file.data)
            try:
                parts = list(read_parts(path, Columns(), depth))
            except UnreadableError as error:
                reason = error.reason
            else:
                unread = (f"in {file.name}, {each}" for part in parts for each in part.extract.unread)
                return Extract("\n".join(_as_text(parts)), unread=tuple(unread))
    return Extract("", unread=(f"its part {file.name} was not read, as {reason}",))


def _as_text(parts: list[Part]) -> Iterator[str]:
    """Write out a document, or the tables of a workbook with their titles and headers."""
    for labels, own in groupby(parts, lambda part: part.extract.labels if part.cells else ""):
        yield from filter(None, [labels])
        for part in own:
            yield "\t".join(map(shown_text, part.cells.values())) if part.cells else part.extract.text
