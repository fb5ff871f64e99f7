"""Read the tables that are not text: workbooks and Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from semsearch.sources import limits
from semsearch.sources.files import open_bytes
from semsearch.sources.grid import Record, grid_records

_BATCH = 1000


def parse_workbook(path: Path) -> Iterator[tuple[str, list[Record]]]:
    """Yield the name and the rows of each sheet."""
    from python_calamine import CalamineWorkbook

    def as_typed(cell: Any) -> Any:  # Excel stores 2026 as 2026.0.
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    with open_bytes(path) as file:
        if is_zipfile(file):
            size = sum(member.file_size for member in ZipFile(file).infolist())
            limits.refuse_over(size, limits.unpacked_limit(path.stat().st_size), path, "it unpacks to")
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            for name in book.sheet_names:
                grid = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                yield name, list(grid_records([list(map(as_typed, row)) for row in grid]))


def parse_parquet(path: Path) -> Iterator[list[Record]]:
    import pyarrow.parquet

    with open_bytes(path) as file:
        size, limit = 0, limits.unpacked_limit(path.stat().st_size)
        for batch in pyarrow.parquet.ParquetFile(file, buffer_size=2**20).iter_batches(_BATCH, use_threads=False):
            size += batch.nbytes
            limits.refuse_over(size, limit, path, "it unpacks to")
            yield batch.to_pylist()
