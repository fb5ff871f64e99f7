"""Read Excel and OpenDocument workbooks as their sheets show them.

calamine reads the values. It does not give their number formats, which are therefore read separately.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from semsearch.errors import UnreadableError
from semsearch.sources import limits
from semsearch.sources.archive import COMPOUND_FILE, Archive, attribute
from semsearch.sources.opening import open_bytes, read_bytes
from semsearch.sources.tables.grid import Record, caption_of, grid_records, separate_tables, width
from semsearch.sources.tables.number_formats import formatted, shown_as

_BUILT_IN = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00"}
_BUILT_IN |= {37: "#,##0;(#,##0)", 38: "#,##0;(#,##0)", 39: "#,##0.00;(#,##0.00)", 40: "#,##0.00;(#,##0.00)"}
_ADDRESS = re.compile(r"([A-Z]+)(\d+)")

_Formats = Iterator[tuple[int, int, Callable[[float], str | None]]]
"""The row and column of cells that have a format, each with the function that writes its number."""


def parse_workbook(path: Path) -> Iterator[tuple[str, list[Record], str]]:
    """Yield each table of each visible sheet: the sheet's name, the rows, and the title above them."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open_bytes(path) as file, ExitStack() as stack:
        if file.read(2) == b"PK":
            size = sum(member.file_size for member in ZipFile(file).infolist())
            limits.refuse_over(size, limits.unpacked_limit(path.stat().st_size), path, "it unpacks to")
            archive = stack.enter_context(closing(Archive(path)))
            formats, merges = (
                _ods_formats(archive) if "content.xml" in archive.names else (_xlsx_formats(archive), None)
            )
        else:
            formats, merges = _xls_formats(path), None
        file.seek(0)
        book = stack.enter_context(CalamineWorkbook.from_filelike(file))
        for about in book.sheets_metadata:
            if about.visible != SheetVisibleEnum.Visible or about.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(about.name)
            grid: list[list[Any]] = [list(map(_as_typed, row)) for row in sheet.to_python()]
            top, left = sheet.start or (0, 0)
            for row, column, write in formats(about.name):
                if 0 <= row - top < len(grid) and 0 <= column - left < len(cells := grid[row - top]):
                    number = cells[column - left]
                    if type(number) in (int, float) and (text := write(number)) and text != str(number):
                        cells[column - left] = shown_as(number, text)
            for (first, column), (last, _) in (
                sheet.merged_cell_ranges if merges is None else merges[about.name]
            ) or ():
                if 0 <= first - top < len(grid) and 0 <= column - left < len(grid[0]):
                    _fill_down(grid[first - top : last - top + 1], column - left)
            for table in separate_tables(grid):
                records = list(grid_records(table)) or list(grid_records(table, has_header=False))
                yield about.name, records, caption_of(table)


def _as_typed(cell: Any) -> Any:
    """Excel stores 2026 as 2026.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _fill_down(rows: list[list[Any]], column: int) -> None:
    """A merged cell belongs to each of its rows that holds anything else."""
    for cells in filter(width, rows[1:]):
        cells[column] = rows[0][column]


def _xlsx_formats(archive: Archive) -> Callable[[str], _Formats]:
    main = next(iter(archive.linked("", "officeDocument").values()), "xl/workbook.xml")
    writers = {}
    for styles in map(archive.xml, archive.linked(main, "styles").values()):
        codes = _BUILT_IN | {
            int(each.get("numFmtId", 0)): each.get("formatCode", "") for each in styles.iterfind("numFmts/numFmt")
        }
        found = (codes.get(int(each.get("numFmtId", 0)), "") for each in styles.iterfind("cellXfs/xf"))
        writers = {
            str(n): partial(formatted, format=code) for n, code in enumerate(found) if re.search("[0#]|General.", code)
        }
    links = archive.linked(main, "worksheet")
    members = {sheet.get("name"): links.get(attribute(sheet, "id")) for sheet in archive.xml(main).iter("sheet")}

    def formats(sheet: str) -> _Formats:
        for row in archive.stream(member, "row") if writers and (member := members.get(sheet)) else ():
            for cell in row:
                if (write := writers.get(cell.get("s", "0"))) and (address := _ADDRESS.fullmatch(cell.get("r", ""))):
                    column = reduce(lambda total, letter: 26 * total + ord(letter) - 64, address[1], 0)
                    yield int(address[2]) - 1, column - 1, write

    return formats


def _xls_formats(path: Path) -> Callable[[str], _Formats]:
    import xlrd

    data = read_bytes(path)
    if data.startswith(COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise UnreadableError(path, "it is locked with a password")
    open_book = cache(
        partial(xlrd.open_workbook, file_contents=data, formatting_info=True, ignore_workbook_corruption=True)
    )

    def formats(sheet: str) -> _Formats:
        book = open_book()
        for number, row in enumerate(book.sheet_by_name(sheet).get_rows()):
            for column, cell in enumerate(row):
                if cell.ctype == xlrd.XL_CELL_NUMBER and (
                    own := book.format_map.get(book.xf_list[cell.xf_index].format_key)
                ):
                    yield number, column, partial(formatted, format=own.format_str or "General")

    return formats


def _ods_formats(archive: Archive) -> tuple[Callable[[str], _Formats], dict[str, list[Any]]]:
    """OpenDocument stores the text that each cell shows. Also return each sheet's merged ranges."""
    shown, merges = defaultdict(list), defaultdict(list)
    for table in archive.stream("content.xml", "table"):
        name, top = attribute(table, "name"), 0
        for row in table.iterfind(".//{*}table-row"):
            bottom, left = top + int(attribute(row, "number-rows-repeated") or 1), 0
            for cell in row:
                right = left + int(attribute(cell, "number-columns-repeated") or 1)
                if attribute(cell, "value") and (paragraph := cell.find("{*}p")) is not None:
                    shown[name].append((range(top, bottom), range(left, right), "".join(paragraph.itertext()).strip()))
                if spanned := attribute(cell, "number-rows-spanned"):
                    merges[name].append(((top, left), (top + int(spanned) - 1, left)))
                left = right
            top = bottom

    def formats(sheet: str) -> _Formats:
        for rows, columns, text in shown[sheet]:
            yield from ((row, column, text.format) for row in rows for column in columns if "{" not in text)

    return formats, merges
