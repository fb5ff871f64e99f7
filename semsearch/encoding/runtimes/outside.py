"""Embed outside semsearch: at an OpenAI-compatible endpoint, or with the user's own object."""

import json
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cached_property
from typing import Any

import numpy as np

from semsearch.choices import Role
from semsearch.encoding.base import Outputs, cut_text
from semsearch.encoding.models.identity import Model, TextEmbedder
from semsearch.encoding.tokens import Tokens
from semsearch.endpoint import ENDPOINT_PREFIX, RejectedInputError, endpoint_client, endpoint_errors
from semsearch.errors import SemsearchError, first_line
from semsearch.sequences import shortened
from semsearch.vectors import unit_rows

# OpenAI takes 2,048 texts and 300,000 tokens a request. A text here has at most 1,800 bytes, and a token at least one.
_TEXTS_A_REQUEST = 128
_REQUESTS_AT_ONCE = 4
_TIMEOUT = 300
_FITS_ANY_MODEL = 60  # Characters. A shorter text was not rejected for its length.


class OutsideRuntime:
    """What the two share: checking the vectors that come back."""

    def __init__(self, name: str, dimension: int | None) -> None:
        self._name, self.dimension = name, dimension

    def _checked(self, answer: Any, count: int) -> np.ndarray:
        try:
            vectors = np.asarray(answer, np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise SemsearchError(f"{self._name} did not give an array of numbers: {first_line(error)}.") from None
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
            raise SemsearchError(f"For {count} texts, {self._name} gave an array of the shape {vectors.shape}.")
        self.dimension = self.dimension or vectors.shape[1]
        if vectors.shape[1] != self.dimension:
            raise SemsearchError(
                f"{self._name} gave vectors of {vectors.shape[1]} dimensions, and earlier of {self.dimension}. "
                "It is no longer the same model. Bring that back, or index into a new folder."
            )
        with np.errstate(invalid="ignore"):
            return unit_rows(vectors).astype(np.float32)


class EmbedderRuntime(OutsideRuntime):
    """Calls the user's object, from one thread at a time."""

    def __init__(self, embedder: TextEmbedder, dimension: int | None) -> None:
        super().__init__(embedder.name, dimension)
        self._embedder, self._lock = embedder, threading.Lock()

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        for batch in (batch for block in blocks for batch in block.batches(lambda _: _TEXTS_A_REQUEST)):
            with self._lock:
                answer = self._embedder.encode(batch.texts.tolist(), role)
            yield batch.rows, self._checked(answer, len(batch))


class EndpointRuntime(OutsideRuntime):
    """Sends several requests at once. One that is over a server's limits is rejected, and is sent again in halves."""

    def __init__(self, model: Model, prompts: dict[Role, str], dimension: int | None) -> None:
        super().__init__(model.name, dimension)
        self._prompts = prompts

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        """After a failure no more is sent, but what is under way has been paid for, and is still yielded."""
        client, threads, failure = self._client, ThreadPoolExecutor(_REQUESTS_AT_ONCE), None
        waiting = deque(batch for block in blocks for batch in block.batches(lambda _: _TEXTS_A_REQUEST))
        under_way = dict[Future[np.ndarray], Tokens]()
        try:
            while under_way or (waiting and not failure):
                while waiting and not failure and len(under_way) < _REQUESTS_AT_ONCE:
                    batch = waiting.popleft()
                    under_way[threads.submit(self._embed, client, batch.texts.tolist(), role)] = batch
                for future in wait(under_way, return_when=FIRST_COMPLETED).done:
                    batch, error = under_way.pop(future), future.exception()
                    if error is None:
                        yield batch.rows, future.result()
                    elif isinstance(error, RejectedInputError) and len(batch) > 1:
                        waiting.extendleft(map(batch.take, np.array_split(np.arange(len(batch)), 2)))
                    else:
                        failure = failure or error
        finally:
            threads.shutdown(wait=False)
        if failure:
            raise failure

    @cached_property
    def _client(self) -> Any:
        return endpoint_client(_TIMEOUT)

    def _embed(self, client: Any, texts: list[str], role: Role) -> np.ndarray:
        """A text that is too long for the server gets the mean of its halves."""
        try:
            return self._request(client, [self._prompts[role] + text or " " for text in texts])
        except RejectedInputError as error:
            if len(texts) > 1:
                raise
            if len(texts[0]) <= _FITS_ANY_MODEL:
                raise RejectedInputError(f"{error} The text was {shortened(texts[0])!r}.") from None
        halves = [self._embed(client, [half], role) * len(half) for half in cut_text(texts[0], 2)]
        return unit_rows(np.sum(halves, axis=0))

    def _request(self, client: Any, texts: Sequence[str]) -> np.ndarray:
        with endpoint_errors(client):  # The raw reply is read, as the client takes long to wrap each number.
            reply = client.embeddings.with_raw_response.create(
                model=self._name.removeprefix(ENDPOINT_PREFIX), input=texts, encoding_format="float"
            )
            items = json.loads(reply.content)["data"]
            by_index = {item.get("index", place): item["embedding"] for place, item in enumerate(items)}
            vectors = [by_index[place] for place in range(max(len(items), len(texts)))]
        return self._checked(vectors, len(texts))
