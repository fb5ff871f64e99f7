"""What the frameworks want to know of a hit."""

from itertools import accumulate
from typing import Any

from semsearch.index import Hit


def cited_metadata(hit: Hit) -> dict[str, Any]:
    """Return its metadata, and for a passage from a file, its `source`, `line`, `page` and `heading` if it has them."""
    place = {"source": hit.path, "line": hit.line, "page": hit.page, "heading": hit.heading}
    return {name: value for name, value in place.items() if hit.path and value is not None} | hit.metadata


def falling_scores(hits: list[Hit]) -> list[float]:
    """Return each hit's cosine, raised to the best of those after it. In keyword mode, return BM25 scores.

    The frameworks both sort by a score and hold it against a threshold, and in hybrid search a cosine serves only
    for the second.
    """
    scores = (hit.score if hit.similarity is None else hit.similarity for hit in reversed(hits))
    return list(accumulate(scores, max))[::-1]
