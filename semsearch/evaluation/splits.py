"""Open labelled data, and find its train, dev and test splits."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from semsearch.errors import SemsearchError
from semsearch.evaluation.beir import Retrieval, is_beir, read_beir, splits
from semsearch.evaluation.cleaning import table_examples
from semsearch.evaluation.columns import Hints
from semsearch.evaluation.examples import Examples
from semsearch.sources.files import existing_path, suffix_of
from semsearch.sources.tables import HUB_PREFIX, TABLE_SUFFIXES, Data, Table, read_tables, tables_in_memory

_DEV_NAMES = ("dev", "validation", "valid", "val")
_TRAIN = re.compile(r"(?<![a-z])train(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class DataSet:
    """Splits are read only when they are asked for."""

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


def open_data(data: Sequence[Data], hints: Hints) -> list[DataSet]:
    """Each item is a table, a BEIR folder, a folder of tables named for their splits, or rows in memory."""
    items = spread_out(data)
    return [_open(item, f"data {number}" if len(items) > 1 else "data", hints) for number, item in enumerate(items, 1)]


def _open(data: Data, default_name: str, hints: Hints) -> DataSet:
    if not isinstance(data, str | os.PathLike):
        return _of_tables(default_name, tables_in_memory(data, default_name), hints)
    name = os.fspath(data)
    if name.startswith(HUB_PREFIX):
        return _of_tables(name, read_tables(name), hints)
    path = existing_path(name)
    if is_beir(path):
        return DataSet(name, {_usual_name(split): partial(read_beir, path, split) for split in splits(path)})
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


def _of_tables(name: str, tables: list[Table], hints: Hints) -> DataSet:
    parts = {_usual_name(table.part or ""): table for table in tables}
    if len(parts) > 1 and parts.keys() & {"train", "dev", "test"}:
        return DataSet(name, {s: partial(table_examples, f"{name}#{t.part}", t, hints) for s, t in parts.items()})
    return DataSet(name, {}, partial(_joined, name, tables, hints))


def _read_file(hints: Hints, path: Path, *rivals: Path) -> Examples:
    if rivals:
        raise SemsearchError(f"{path} and {rivals[0]} are named for the same split. Name the files that you want.")
    return _joined(str(path), read_tables(path), hints)


def _joined(name: str, tables: list[Table], hints: Hints) -> Examples:
    """Sheets with the same columns are one table. A sheet of notes has one column, and is passed over."""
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


def spread_out(data: Iterable[Any]) -> list[Any]:
    """A list of paths stands for several data sets, where a list of rows is one."""

    def holds_paths(item: Any) -> bool:
        return isinstance(item, list | tuple) and bool(item) and all(isinstance(i, str | os.PathLike) for i in item)

    return [each for item in data for each in (item if holds_paths(item) else [item])]
