"""Give each item the label of the examples that it is closest to."""

import logging
import os
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from semsearch.choices import SENTENCE_MODEL
from semsearch.errors import SemsearchError
from semsearch.mining.items import Items, ItemSource, read_items
from semsearch.mining.space import MiningOptions, VectorSpace
from semsearch.sequences import listed
from semsearch.sources import (
    TABLES,
    Data,
    Table,
    Target,
    cell_text,
    check_targets,
    read_tables,
    tables_in_memory,
    with_columns,
    write_table,
)
from semsearch.vectors import unit_rows

log = logging.getLogger(__name__)

_LABEL_COLUMNS = ("label", "class", "category", "intent", "topic", "tag")


@dataclass(frozen=True, slots=True)
class Prediction:
    id: str
    label: str | None
    score: float | None
    """The mean of two cosines: with the label's closest example, and with the centre of its examples."""


def classify(
    source: ItemSource,
    examples: Data,
    *,
    label: str | None = None,
    out: Target = None,
    force: bool = False,
    **options: Unpack[MiningOptions],
) -> list[Prediction]:
    """Give each item the label whose examples it is closest to. `label` names the examples' label column."""
    check_targets([(out, TABLES)], [source, examples], force)
    items = read_items(source, options.get("text"), options.get("id"))
    known, labels = _read_examples(examples, label, options)
    space = VectorSpace(SENTENCE_MODEL, options, items)
    if blank := int(np.sum(labels == "")):
        log.warning("%s: %d of the examples have no label, and are left out.", known.name, blank)
    usable = np.flatnonzero(space.readable(known) & (labels != ""))
    names, owners = np.unique(labels[usable], return_inverse=True)
    if len(names) < 2:
        raise SemsearchError(f"{known.name} needs examples of at least two labels, and has {len(names)}. Add more.")
    rows = np.flatnonzero(space.readable(items))
    shown, vectors = space.vectors(known, usable), space.vectors(items, rows)
    scores = np.empty((len(rows), len(names)), dtype=np.float32)
    for place in range(len(names)):
        own = shown[owners == place]
        closest = space.neighbours(own, len(rows)).nearest(vectors, 1)[0][:, 0]
        scores[:, place] = (closest + vectors @ unit_rows(own.sum(axis=0, keepdims=True))[0]) / 2
    found = {
        row: (str(names[own.argmax()]), round(float(own.max()), 6))
        for row, own in zip(rows.tolist(), scores, strict=True)
    }
    predictions = [Prediction(id, *found.get(row, (None, None))) for row, id in enumerate(items.ids)]
    if out is not None:
        write_table(out, with_columns(items.rows, [{"label": each.label, "score": each.score} for each in predictions]))
    return predictions


def _read_examples(examples: Data, label: str | None, options: MiningOptions) -> tuple[Items, np.ndarray]:
    """Read the examples, whose label must not be taken for a part of their text."""
    name = str(examples) if isinstance(examples, str | os.PathLike) else "the examples"
    tables = read_tables(examples) if isinstance(examples, str | os.PathLike) else tables_in_memory(examples, name)
    table = Table.of(name, [row for each in tables for row in each.rows])
    if not table.rows:
        raise SemsearchError(f"{name} has no examples. Give it a text and a label in each row.")
    if not (column := table.require(label) if label else table.find(*_LABEL_COLUMNS)):
        raise SemsearchError(f"{name} has the columns {', '.join(table.columns)}. Name its labels with --label COL.")
    wanted, unused = listed(options.get("text")), (column, table.find("id"), table.find("_id"))
    known = read_items(
        [{n: c for n, c in row.items() if n not in unused} for row in table.rows],
        wanted if all(map(table.find, wanted)) else (),
    )
    known.name = name
    return known, np.array([cell_text(row.get(column)) for row in table.rows])
