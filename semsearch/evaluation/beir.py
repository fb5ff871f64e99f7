"""Read a retrieval data set in BEIR layout."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from semsearch.errors import SemsearchError
from semsearch.sources.queries import read_queries
from semsearch.sources.tables import cell_text, read_tables


@dataclass(frozen=True, slots=True)
class Retrieval:
    name: str
    corpus: Path
    queries: dict[str, str]
    """Only those with a relevant document."""
    grades: dict[str, dict[str, float]]
    """For each query, its relevant documents and how relevant they are."""


def is_beir(folder: Path) -> bool:
    return (folder / "qrels").is_dir()


def splits(folder: Path) -> list[str]:
    return sorted(path.stem for path in (folder / "qrels").glob("*.tsv"))


def read_beir(folder: Path, split: str) -> Retrieval:
    queries = read_queries(_file(folder, "queries.jsonl"))
    path = folder / "qrels" / f"{split}.tsv"
    grades: dict[str, dict[str, float]] = defaultdict(dict)
    for table in read_tables(path):
        columns = [table.require(name) for name in ("query-id", "corpus-id", "score")]
        for number, row in enumerate(table.rows, 1):
            query, document, score = (cell_text(row[column]) for column in columns)
            if query not in queries:
                raise SemsearchError(
                    f"Row {number} of {path} names the query {query!r}, which queries.jsonl lacks. Add it there."
                )
            try:
                if float(score) > 0:
                    grades[query][document] = float(score)
            except ValueError as error:
                raise SemsearchError(
                    f"The score in row {number} of {path} is {score!r}, not a number. Correct it."
                ) from error
    if not grades:
        raise SemsearchError(f"{path} marks no document as relevant. Choose another --split.")
    return Retrieval(
        f"{folder}#{split}", _file(folder, "corpus.jsonl"), {id: queries[id] for id in grades}, dict(grades)
    )


def _file(folder: Path, name: str) -> Path:
    return folder / f"{name}.gz" if (folder / f"{name}.gz").exists() else folder / name
