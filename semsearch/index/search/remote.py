"""Reach indexes that stay open on the Dask workers whose disks they lie on.

A search takes two rounds: one for the term statistics, while its query is embedded, and one for the
candidates. A dense search takes only the second.
"""

import asyncio
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from semsearch.dask_client import PATIENCE, DaskCluster, worker_address
from semsearch.devices import Hardware
from semsearch.encoding import Background
from semsearch.errors import ClusterError
from semsearch.index.derived.folder import is_index
from semsearch.index.models import ModelLoader
from semsearch.index.search.corpus import Corpus, FetchedCorpus, PooledCorpus, Queries
from semsearch.index.search.members import Hold, are_of_one_model
from semsearch.index.search.reader import Reader, Scope
from semsearch.index.store import Database, State

T = TypeVar("T")
_CANDIDATES_AT_ONCE = 2000  # Each travels with its text and vector.

_readers: dict[tuple[Path, Hardware, bool], Reader] = {}
_opening = threading.Lock()


class _MovedError(ClusterError):
    """An index is now on other workers than those that its task was sent to."""


class _StaleModelError(Exception):
    """An index has changed its model since its last answer."""


class RemoteMembers:
    def __init__(self, paths: list[str], scheduler: str, models: ModelLoader) -> None:
        self.paths, self.models, self._cluster = paths, models, DaskCluster(scheduler)
        self._loading, self._workers = (models.hardware, models.trust_remote_code), dict[str, str]()
        try:
            self._holders = self._located()
            self._states = self.each(Reader.state)
        except BaseException:
            self.close()
            raise

    def states(self) -> Sequence[State]:
        return self._states

    def each(self, method: Callable[..., T], *arguments: Any, count: int | None = None) -> list[T]:
        work, count = partial(_applied, method, arguments), count or len(self.paths)
        with suppress(Exception):  # Whatever went wrong, Dask's tasks will either get round it or report it.
            return self._directly(work, count)
        return self._as_tasks(work, count)

    def embed(self, state: State, texts: Sequence[str]) -> tuple[np.ndarray, Background | None]:
        """A model from a folder lies inside the indexes, so it runs beside the first of them."""
        if state.model_folder:
            return self.each(Reader.embed, state, texts, count=1)[0]
        encoder = self.models.encoder(state)
        return encoder.encode(texts, "query"), encoder.background

    def read(self, work: Callable[[Hold], T], scope: Scope, texts: Sequence[str]) -> T:
        if scope.vectors and not are_of_one_model(self._states):  # They may be again by now.
            self._states = self.each(Reader.state)
        states = self._states

        def fetched(queries: Queries, depth: int) -> list[FetchedCorpus]:
            found = self.each(Reader.fetch, scope, queries, depth, states[0].vector_space)
            self._states = [state for state, _ in found]
            if len(parts := [own for _, own in found if own]) < len(found):
                raise _StaleModelError
            return parts

        def corpus(queries: Queries, depth: int) -> Corpus:
            """Shards hold like shares of the best passages, so each is first asked for little more than its share."""
            share = depth / len(states)
            if all(state.shard for state in states) and (likely := math.ceil(share + 3 * math.sqrt(share))) < depth:
                parts = fetched(queries, likely)
                if FetchedCorpus.hold_the_best(parts, likely, depth):
                    return PooledCorpus.of(parts)
            return PooledCorpus.of(fetched(queries, depth))

        surveys = partial(self.each, Reader.survey, scope, texts) if scope.keywords else list
        try:
            return work(Hold(states, surveys, corpus, _CANDIDATES_AT_ONCE))
        except _StaleModelError:
            return self.read(work, scope, texts)

    def close(self) -> None:
        self._cluster.close()

    def _as_tasks(self, work: Callable[[Reader], T], count: int) -> list[T]:
        """Give each index a task that any of its holders may run, and note which did."""
        holders = self._holders
        futures = [
            self._cluster.submit(_task, path, self._loading, work, workers=own)
            for path, own in zip(self.paths[:count], holders, strict=False)
        ]
        try:
            answers = [self._cluster.result(own, partial(self._check, at, holders)) for at, own in enumerate(futures)]
        except _MovedError:
            return self._as_tasks(work, count)
        self._workers = self._workers | {path: worker for path, (worker, _) in zip(self.paths, answers, strict=False)}
        return [answer for _, answer in answers]

    def _directly(self, work: Callable[[Reader], T], count: int) -> list[T]:
        """Ask the workers that answered last. That takes a tenth of the time that scheduling tasks does."""
        chosen = {path: self._workers[path] for path in self.paths[:count]}
        options = {"workers": list({*chosen.values()}), "callback_timeout": PATIENCE}
        answers = self._cluster.client.run(_serve, chosen, self._loading, work, **options)
        return [answers[worker][path] for path, worker in chosen.items()]

    def _check(self, place: int, holders: list[list[str]]) -> None:
        """A worker that was started again has a new address."""
        if self._cluster.client.nthreads().keys().isdisjoint(holders[place]):
            self._holders = self._located()
            raise _MovedError

    def _located(self) -> list[list[str]]:
        with self._cluster.failures():
            answers = self._cluster.client.run(_held, self.paths, on_error="ignore")
        holders = [[worker for worker, held in answers.items() if path in held] for path in self.paths]
        if lost := [path for path, own in zip(self.paths, holders, strict=True) if not own]:
            raise ClusterError(
                f"None of the {len(answers)} workers of {self._cluster.address} has the index {lost[0]}. "
                "Start a `dask worker` on the machine where it lies, and name it by its path there."
            )
        return holders


def _held(paths: list[str]) -> list[str]:
    return [path for path in paths if is_index(Path(path).expanduser())]


def _applied(method: Callable[..., T], arguments: Sequence[Any], reader: Reader) -> T:
    return method(reader, *arguments)


def _task(path: str, loading: tuple[Hardware, bool], work: Callable[[Reader], T]) -> tuple[str, T]:
    return worker_address(), _call(path, loading, work)


async def _serve(
    chosen: dict[str, str], loading: tuple[Hardware, bool], work: Callable[[Reader], T], dask_worker: Any
) -> dict[str, T]:
    own = [path for path, worker in chosen.items() if worker == dask_worker.address]
    answers = await asyncio.to_thread(lambda: [_call(path, loading, work) for path in own])
    return dict(zip(own, answers, strict=True))


def _call(path: str, loading: tuple[Hardware, bool], work: Callable[[Reader], T]) -> T:
    """On a worker: open an index the first time that it is asked for, and keep it."""
    with _opening:
        if (key := (folder := Path(path).expanduser().resolve(), *loading)) not in _readers:
            _readers[key] = Reader(Database(folder), ModelLoader(folder, *loading))
    return work(_readers[key])
