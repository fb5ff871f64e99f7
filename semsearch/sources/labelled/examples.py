"""Labelled data, whatever file it came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from semsearch.choices import SEARCH_MODEL, SENTENCE_MODEL, Role

Shape = Literal["scored pairs", "labelled pairs", "pairs", "triplets", "retrieval"]


class Example(NamedTuple):
    anchor: str
    partner: str
    value: float = 1
    """A score from 0 to 1, a label, or in retrieval a grade."""
    negatives: tuple[str, ...] = ()

    @property
    def texts(self) -> tuple[str, ...]:
        return self.anchor, self.partner, *self.negatives


@dataclass(frozen=True, slots=True)
class Examples:
    """One data set, or one split of it."""

    name: str
    shape: Shape
    rows: list[Example]
    is_symmetric: bool = False
    """Whether both sides are of one kind, as translations are, and as a question and its answer are not."""
    corpus: list[str] = field(default_factory=list)
    """In retrieval, the documents to search."""

    @property
    def has_values(self) -> bool:
        """Whether a row says how well its texts match. Otherwise every row is a match."""
        return self.shape in ("scored pairs", "labelled pairs")

    @property
    def roles(self) -> tuple[Role, Role]:
        return ("text", "text") if self.is_symmetric else ("query", "document")

    def texts(self) -> Iterator[str]:
        return (text for row in self.rows for text in row.texts)

    def inputs(self) -> Iterator[tuple[str, Role]]:
        """Yield every text with its role."""
        roles = self.roles
        return ((text, roles[place > 0]) for row in self.rows for place, text in enumerate(row.texts))

    def candidates(self) -> list[str]:
        """Return every partner and negative, once each."""
        return list(dict.fromkeys(text for row in self.rows for text in row.texts[1:]))


def default_model(sets: Sequence[Examples]) -> str:
    """Return the sentence model for scored or labelled sentence pairs, and else the search model."""
    return SENTENCE_MODEL if all(data.has_values and data.is_symmetric for data in sets) else SEARCH_MODEL


def text_key(text: str) -> str:
    """Return a key under which texts that differ only in case and spacing are equal."""
    return " ".join(text.casefold().split())
