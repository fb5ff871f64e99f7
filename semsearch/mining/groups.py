"""Sort items into groups by subject."""

import logging
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from semsearch.encoding import SENTENCE_MODEL
from semsearch.errors import SemsearchError
from semsearch.mining.clustering import find_clusters
from semsearch.mining.items import Source, read_items
from semsearch.mining.labels import label_clusters
from semsearch.mining.output import TABLES, Target, with_columns, write_table
from semsearch.mining.space import Options, Space
from semsearch.mining.targets import check_targets

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Member:
    id: str
    cluster: int | None
    """Clusters count from 0, the largest first. None for an item with no readable text."""
    label: str | None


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
    if clusters and len(labels) < clusters:
        log.warning("The items fall into only %d clusters, not %d.", len(labels), clusters)
    found = dict(zip(rows.tolist(), numbers.tolist(), strict=True))
    members = [
        Member(id, found.get(row), labels[found[row]] if row in found else None) for row, id in enumerate(items.ids)
    ]
    if out is not None:
        write_table(
            out, with_columns(items.rows, [{"cluster": member.cluster, "label": member.label} for member in members])
        )
    if plot is not None:
        from semsearch.mining.plot import draw_map

        draw_map(plot, vectors, numbers, labels)
    return members
