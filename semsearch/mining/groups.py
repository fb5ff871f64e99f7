"""Sort items into groups: ones that are found, or ones that examples show."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from semsearch.arguments import listed
from semsearch.encoding import SENTENCE_MODEL
from semsearch.encoding.whole_texts import unit_rows
from semsearch.errors import SemsearchError
from semsearch.mining.clustering import find_clusters
from semsearch.mining.items import Items, Source, read_items
from semsearch.mining.labels import label_clusters
from semsearch.mining.output import TABLES, Target, check_targets, with_columns, write_table
from semsearch.mining.space import Options, Space
from semsearch.sources.tables import Data, Table, cell_text

_LABEL_COLUMNS = ("label", "class", "category", "intent", "topic", "tag")


@dataclass(frozen=True, slots=True)
class Member:
    id: str
    cluster: int | None
    """Clusters count from 0, the largest first. None for an item with no readable text."""
    label: str | None


@dataclass(frozen=True, slots=True)
class Prediction:
    id: str
    label: str | None
    score: float | None
    """The mean of two cosines: with the label's closest example, and with the centre of its examples."""


def cluster(
    source: Source,
    *,
    clusters: int | None = None,
    out: Target = None,
    plot: Target = None,
    force: bool = False,
    **options: Unpack[Options],
) -> list[Member]:
    """Group the items by subject. Without `clusters`, their number is the one that separates them best."""
    if clusters is not None and clusters < 1:
        raise SemsearchError("--clusters must be at least 1.")
    check_targets([(out, TABLES), (plot, {".png", ".svg", ".pdf"})], [source], force)
    items = read_items(source, options.get("text"), options.get("id"))
    space = Space(SENTENCE_MODEL, options, items)
    rows = np.flatnonzero(space.readable(items))
    vectors = space.vectors(items, rows)
    numbers = find_clusters(vectors, clusters)
    labels = label_clusters([items.texts[row] for row in rows], vectors, numbers)
    found = dict(zip(rows.tolist(), numbers.tolist(), strict=True))
    members = [
        Member(id, found.get(row), labels[found[row]] if row in found else None) for row, id in enumerate(items.ids)
    ]
    _write(out, items, [{"cluster": member.cluster, "label": member.label} for member in members])
    if plot is not None:
        from semsearch.mining.plot import draw_map

        draw_map(plot, vectors, numbers, labels)
    return members


def classify(
    source: Source,
    examples: Data,
    *,
    label: str | None = None,
    out: Target = None,
    force: bool = False,
    **options: Unpack[Options],
) -> list[Prediction]:
    """Give each item the label whose examples it is closest to. `label` names the examples' label column."""
    check_targets([(out, TABLES)], [source, examples], force)
    items = read_items(source, options.get("text"), options.get("id"))
    known, labels = _labelled(examples, label, options)
    space = Space(SENTENCE_MODEL, options, items)
    usable = np.flatnonzero(space.readable(known) & (labels != ""))
    names, owners = np.unique(labels[usable], return_inverse=True)
    if len(names) < 2:
        raise SemsearchError(f"{known.name} needs examples of at least two labels, and has {len(names)}.")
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
    _write(out, items, [{"label": each.label, "score": each.score} for each in predictions])
    return predictions


def _labelled(examples: Data, label: str | None, options: Options) -> tuple[Items, np.ndarray]:
    """Read the examples, whose label must not be taken for a part of their text."""
    whole = read_items(examples)
    table = Table.of(whole.name, whole.rows)
    if not table.rows:
        raise SemsearchError(f"{whole.name} has no examples. Give it a text and a label in each row.")
    if not (column := table.require(label) if label else table.find(*_LABEL_COLUMNS)):
        raise SemsearchError(
            f"{whole.name} has the columns {', '.join(table.columns)}. Name its labels with --label COL."
        )
    wanted = options.get("text") or ()
    wanted = listed(wanted)
    known = read_items(
        [{n: c for n, c in row.items() if n != column} for row in table.rows],
        wanted if all(map(table.find, wanted)) else (),
    )
    known.name = whole.name
    return known, np.array([cell_text(row.get(column)) for row in table.rows])


def _write(out: Target, items: Items, added: list[dict[str, object]]) -> None:
    if out is not None:
        write_table(out, with_columns(items.rows, added))
