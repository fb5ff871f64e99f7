"""The indexes that are searched as one, and how a search reaches those in this process."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from semsearch.encoding import Background, are_alike
from semsearch.errors import SemsearchError
from semsearch.index.models import ModelLoader
from semsearch.index.search.corpus import Corpus, PooledCorpus, Queries
from semsearch.index.search.reader import Reader, Scope, Survey
from semsearch.index.store import State

T = TypeVar("T")
_CANDIDATES_AT_ONCE = 200_000
MOST_LOCAL = 128
"""The most indexes that one process searches as one."""


class Hold(NamedTuple):
    """One search's hold on the indexes."""

    states: Sequence[State]
    surveys: Callable[[], Sequence[Survey]]
    """Remote indexes give none for a dense search, which spares it a round."""
    corpus: Callable[[Queries, int], Corpus]
    """Returns a corpus that can answer some queries to some depth."""
    batch: int
    """The most candidates to ask for at a time."""


class Members(Protocol):
    paths: list[str]
    models: ModelLoader
    """That of this process."""

    def states(self) -> Sequence[State]:
        """Those of remote indexes are as their last answers had them."""

    def each(self, method: Callable[..., T], *arguments: Any) -> list[T]:
        """Call a method of `Reader` on each index."""

    def embed(self, state: State, texts: Sequence[str]) -> tuple[np.ndarray, Background | None]: ...

    def read(self, work: Callable[[Hold], T], scope: Scope, texts: Sequence[str]) -> T: ...

    def close(self) -> None: ...


class LocalMembers:
    def __init__(self, readers: dict[str, Reader]) -> None:
        self.paths, self._readers = list(readers), list(readers.values())
        self.models = self._readers[0].models

    def states(self) -> Sequence[State]:
        return self.each(Reader.state)

    def each(self, method: Callable[..., T], *arguments: Any) -> list[T]:
        return [method(reader, *arguments) for reader in self._readers]

    def embed(self, state: State, texts: Sequence[str]) -> tuple[np.ndarray, Background | None]:
        return self._readers[0].embed(state, texts)

    def read(self, work: Callable[[Hold], T], scope: Scope, texts: Sequence[str]) -> T:
        """Each index stays at one commit throughout."""

        def opening(*opened: tuple[Corpus, Survey]) -> T:
            if len(opened) < len(self._readers):
                return self._readers[len(opened)].read(lambda *own: opening(*opened, own), scope, texts)
            corpus, surveys = PooledCorpus.of([own for own, _ in opened]), [own for _, own in opened]
            return work(Hold([own.state for own in surveys], lambda: surveys, lambda *_: corpus, _CANDIDATES_AT_ONCE))

        return opening()

    def close(self) -> None:
        self.each(Reader.close)


def are_of_one_model(states: Sequence[State]) -> bool:
    first = states[0]
    return all(own.vector_space == first.vector_space and are_alike(own.profile, first.profile) for own in states[1:])


def refuse_other_models(paths: Sequence[str], states: Sequence[State]) -> None:
    for path, state in zip(paths[1:], states[1:], strict=True):
        if not are_of_one_model([states[0], state]):
            first, other = (own.model or own.vector_space for own in (states[0], state))
            raise SemsearchError(
                f"{paths[0]} and {path} have different models, {first} and {'another ' * (first == other)}{other}, so "
                "their vectors cannot be compared. Search with --mode keyword, or give them one model."
            )
