"""The `embed` and `similarity` functions."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from semsearch.choices import SEARCH_MODEL, SENTENCE_MODEL, Role
from semsearch.errors import SemsearchError
from semsearch.files import drafted
from semsearch.mining.items import ItemSource, read_items
from semsearch.mining.space import MiningOptions, VectorSpace
from semsearch.sequences import listed
from semsearch.sources import Target, check_targets, with_columns, write_table


def similarity(first: str, others: Sequence[str] | str, **options: Unpack[MiningOptions]) -> list[float]:
    """Return the cosine between one text and each of the others."""
    items = read_items([first, *listed(others)], "text")
    if not all(items.texts):
        raise SemsearchError("One of the texts is empty.")
    space = VectorSpace(SENTENCE_MODEL, options)
    space.readable(items)
    vectors = space.exact(items.texts)
    return [round(min(1.0, cosine), 6) for cosine in (vectors[1:] @ vectors[0]).tolist()]


def embed(
    source: ItemSource,
    *,
    role: Role | None = None,
    out: Target = None,
    force: bool = False,
    **options: Unpack[MiningOptions],
) -> np.ndarray:
    """Return a float32 unit row for each item, in order. One with no text gets zeros."""
    check_targets([(out, {".npy", ".parquet"})], [source], force)
    items = read_items(source, options.get("text"), options.get("id"))
    space = VectorSpace(SEARCH_MODEL, options, items)
    space.role = role or space.role
    rows = np.flatnonzero(space.readable(items) | np.array([bool(text) for text in items.texts], dtype=bool))
    found = space.vectors(items, rows)
    vectors = np.zeros((len(items.ids), found.shape[1]), dtype=np.float32)
    vectors[rows] = found
    if out is not None and str(out).lower().endswith(".npy"):
        with drafted(out) as draft:
            np.save(draft, vectors)
    elif out is not None:
        named = [{"id": id, **row} for id, row in zip(items.ids, items.rows, strict=True)]
        table = with_columns(named, [{"embedding": vector} for vector in vectors])
        write_table(out, table, ["id", "embedding"])
    return vectors
