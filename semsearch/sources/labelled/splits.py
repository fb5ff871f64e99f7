"""Open labelled data, as tables or in BEIR layout, and find its train, dev and test splits."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from semsearch.errors import SemsearchError
from semsearch.files import existing_path, suffix_of
from semsearch.sources.labelled.cleaning import table_examples
from semsearch.sources.labelled.columns import ColumnHints
from semsearch.sources.labelled.examples import Examples
from semsearch.sources.tables.read import (
    HUB_PREFIX,
    TABLE_SUFFIXES,
    Data,
    Table,
    cell_text,
    read_tables,
    tables_in_memory,
)
from semsearch.sources.tables.rows import read_queries

_DEV_NAMES = ("dev", "validation", "valid", "val")
_TRAIN = re.compile(r"(?<![a-z])train(?![a-z])", re.IGNORECASE)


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


def beir_splits(folder: Path) -> list[str]:
    return sorted(path.stem for path in (folder / "qrels").glob("*.tsv"))


def read_beir(folder: Path, split: str) -> Retrieval:
    queries = read_queries(_beir_file(folder, "queries.jsonl"))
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
        f"{folder}#{split}", _beir_file(folder, "corpus.jsonl"), {id: queries[id] for id in grades}, dict(grades)
    )


def _beir_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.gz" if (folder / f"{name}.gz").exists() else folder / name


@dataclass(frozen=True, slots=True)
class DataSet:
    """A labelled data set, whose splits are read on demand."""

    name: str
    splits: dict[str, Callable[[], Examples | Retrieval]]
    whole: Callable[[], Examples] | None = None
    """Reads a table that is not divided into splits, and so serves as whichever is wanted."""

    def read(self, *wanted: str) -> Examples | Retrieval:
        """Return the first of these splits that there is."""
        if self.whole:
            return self.whole()
        for split in map(_usual_name, wanted):
            if split in self.splits:
                return self.splits[split]()
        raise SemsearchError(f"{self.name} has no split {wanted[0]!r}, only: {', '.join(self.splits)}.")


def open_data(data: Sequence[Data], hints: ColumnHints) -> list[DataSet]:
    """Open tables, BEIR folders, folders with a table for each split, and rows in memory."""
    items = flatten_paths(data)
    return [_open(item, f"data {number}" if len(items) > 1 else "data", hints) for number, item in enumerate(items, 1)]


def _open(data: Data, default_name: str, hints: ColumnHints) -> DataSet:
    if not isinstance(data, str | os.PathLike):
        return _of_tables(default_name, tables_in_memory(data, default_name), hints)
    name = os.fspath(data)
    if name.startswith(HUB_PREFIX):
        return _of_tables(name, read_tables(name), hints)
    path = existing_path(name)
    if is_beir(path):
        return DataSet(name, {_usual_name(split): partial(read_beir, path, split) for split in beir_splits(path)})
    if path.is_dir():
        files = defaultdict(list)
        for file in sorted(path.iterdir()):
            if suffix_of(file.name) in TABLE_SUFFIXES and not file.name.startswith((".", "~$")):
                files[_usual_name(file.name.partition(".")[0])].append(file)
        if not files:
            raise SemsearchError(f"{name} is neither a BEIR folder, nor one of tables such as train.csv and dev.csv.")
        return DataSet(name, {split: partial(_read_file, hints, *own) for split, own in files.items()})
    found = _of_tables(name, read_tables(path), hints)
    for dev in (path.with_name(_TRAIN.sub(word, path.name)) for word in _DEV_NAMES):
        if found.whole and dev != path and dev.is_file():
            return replace(found, splits={"dev": partial(_read_file, hints, dev)})
    return found


def _of_tables(name: str, tables: list[Table], hints: ColumnHints) -> DataSet:
    parts = {_usual_name(table.part or ""): table for table in tables}
    if len(parts) > 1 and parts.keys() & {"train", "dev", "test"}:
        return DataSet(name, {s: partial(table_examples, f"{name}#{t.part}", t, hints) for s, t in parts.items()})
    return DataSet(name, {}, partial(_joined, name, tables, hints))


def _read_file(hints: ColumnHints, path: Path, *rivals: Path) -> Examples:
    if rivals:
        raise SemsearchError(f"{path} and {rivals[0]} are named for the same split. Name the files that you want.")
    return _joined(str(path), read_tables(path), hints)


def _joined(name: str, tables: list[Table], hints: ColumnHints) -> Examples:
    """Read sheets with the same columns as one table. A sheet with one column is taken for notes, and skipped."""
    tables = [table for table in tables if len(table.columns) > 1] or tables[:1]
    if not tables:
        raise SemsearchError(f"{name} has no rows.")
    first = tables[0]
    if other := next((t for t in tables if set(t.columns) != set(first.columns)), None):
        raise SemsearchError(
            f"The sheets {first.part!r} and {other.part!r} of {name} have different columns. "
            "Save each as a file of its own, and name those that you want."
        )
    return table_examples(name, replace(first, rows=[row for table in tables for row in table.rows]), hints)


def _usual_name(split: str) -> str:
    return "dev" if split.lower() in _DEV_NAMES else split.lower()


def flatten_paths(data: Iterable[Any]) -> list[Any]:
    """Replace each list of paths by its items. A list of rows stays, as it is one data set."""

    def holds_paths(item: Any) -> bool:
        return isinstance(item, list | tuple) and bool(item) and all(isinstance(i, str | os.PathLike) for i in item)

    return [each for item in data for each in (item if holds_paths(item) else [item])]
