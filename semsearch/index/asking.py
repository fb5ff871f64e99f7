"""Check what a search is asked."""

from typing import Literal, get_args

from semsearch.errors import SemsearchError
from semsearch.sources.document import valid_unicode

Mode = Literal["hybrid", "dense", "keyword"]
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


def check_counts(k: int, per_document: int) -> None:
    if k < 0 or per_document < 0:
        raise SemsearchError("k and per_document cannot be negative.")
    if k > MOST_HITS:
        raise SemsearchError(f"k is {k:,}; the limit is {MOST_HITS:,}. Ask for fewer hits.")


def usable_mode(mode: Mode, has_text: bool, has_vector: bool) -> Mode:
    """Hybrid search uses whichever sides it has."""
    if mode not in get_args(Mode):
        raise SemsearchError(f"The mode must be hybrid, dense or keyword, not {mode!r}.")
    if mode == "hybrid" and not (has_text and has_vector):
        return "keyword" if has_text else "dense"
    return mode
