"""Check what a search is asked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

from semsearch.choices import Mode
from semsearch.document import valid_unicode
from semsearch.errors import SemsearchError
from semsearch.index.conditions import Filter

LONGEST_QUERY = 100_000
MOST_HITS = 100_000


def clean_query(text: str) -> str:
    if not isinstance(text, str):
        raise SemsearchError(f"A query is a string, not {type(text).__name__}. For several, use search_many.")
    if not text.strip():
        raise SemsearchError("The query is empty. Give some text to search for.")
    if len(text) > LONGEST_QUERY:
        raise SemsearchError(f"The query has {len(text):,} characters; the limit is {LONGEST_QUERY:,}. Shorten it.")
    return valid_unicode(text).strip()


@dataclass(frozen=True, slots=True)
class Selection:
    """Which passages a search may return, and how many."""

    k: int
    per_document: int
    filter: Filter | None
    min_similarity: float | None = None
    keyword_weight: float | None = None

    def __post_init__(self) -> None:
        if self.k < 0 or self.per_document < 0:
            raise SemsearchError("k and per_document cannot be negative.")
        if not 0 <= (self.keyword_weight or 0) <= 100:
            raise SemsearchError(f"The keyword weight must be from 0 to 100, not {self.keyword_weight}.")
        if self.k > MOST_HITS:
            raise SemsearchError(f"k is {self.k:,}; the limit is {MOST_HITS:,}. Ask for fewer hits.")


def clean_queries(texts: Iterable[str] | None, vectors: Any, needs_text: bool) -> list[str]:
    """Return the text of each query, which is empty where only its vector was given."""
    if isinstance(texts, str):
        raise SemsearchError("search_many takes a list of queries. For one, use search.")
    if texts is None and (vectors is None or needs_text):
        raise SemsearchError("This search needs the text of a query.")
    return [""] * len(vectors) if texts is None else [clean_query(text) for text in texts]


def usable_mode(mode: Mode, selection: Selection, has_text: bool, has_vector: bool) -> Mode:
    """Return the mode to search in. A hybrid search that has only a text or only a vector uses that side alone."""
    if mode not in get_args(Mode):
        raise SemsearchError(f"The mode must be hybrid, dense or keyword, not {mode!r}.")
    if mode == "hybrid" and not (has_text and has_vector):
        mode = "keyword" if has_text else "dense"
    if selection.min_similarity is not None and mode == "keyword":
        raise SemsearchError("A keyword search has no similarity. Leave out --min-similarity, or change --mode.")
    return mode
