"""Read a file of queries."""

from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.sources.files import read_text, suffix_of
from semsearch.sources.rows import RowIds
from semsearch.sources.tables import HUB_PREFIX, TABLE_SUFFIXES, cell_text, read_tables


def read_queries(location: Path | str) -> dict[str, str]:
    """Return queries by id: the rows of a table, or the lines of a text file under their numbers."""
    path = Path(location)
    if not str(location).startswith(HUB_PREFIX) and suffix_of(path.name) not in TABLE_SUFFIXES:
        lines = enumerate(read_text(path).split("\n"), 1)
        return {str(number): line.strip() for number, line in lines if line.strip()}
    queries, rows = {}, RowIds(location, way_out="")
    for table in read_tables(location):
        id_column = table.find("id", "_id", "query_id")
        others = [name for name in table.columns if name != id_column]
        text_column = table.find("text", "query", "question", *(others if len(others) == 1 else ())) or table.require(
            "text"
        )
        for number, row in enumerate(table.rows, len(rows) + 1):
            id = cell_text(row.get(id_column)) if id_column else str(number)
            rows.claim(id, number)
            queries[id] = cell_text(row.get(text_column))
            if not queries[id]:
                raise SemsearchError(f"The query in row {number} of {location} is empty.")
    return queries
