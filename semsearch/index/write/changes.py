"""The changes that a writer can commit. Each commits no earlier than the ones before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semsearch.index.store import Entry, Source


@dataclass(frozen=True, slots=True)
class Put:
    """Add a document, or replace the one with its id."""

    entry: Entry
    weight: float = 1
    """How far this takes the progress bar."""
    vector: np.ndarray | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    """Delete documents by number."""

    documents: Sequence[int]


class SetMetadata(NamedTuple):
    document: int
    metadata: str


class SaveSource(NamedTuple):
    source: Source


class DeleteSource(NamedTuple):
    name: str


class StampFile(NamedTuple):
    """Record that a file has been read in this state. With None, the next sync reads it again."""

    source: str
    file: str
    stamp: str | None


class MarkUnsettled(NamedTuple):
    """Record how many documents a source has as its sync begins. None clears that, once its removals are done."""

    source: str
    documents: int | None


Change = Put | Delete | SetMetadata | SaveSource | DeleteSource | StampFile | MarkUnsettled
