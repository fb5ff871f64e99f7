"""What every encoder does around its model: prompts, token counts, and texts over the model's limit."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from semsearch.choices import Role
from semsearch.encoding.probes import LONE_WORDS, UNRELATED_SENTENCES
from semsearch.encoding.tokens import ID_BYTES, Tokenizer, Tokens
from semsearch.errors import SemsearchError
from semsearch.progress import progress_bar
from semsearch.vectors import are_finite, unit_rows

Outputs = Iterator[tuple[np.ndarray, np.ndarray]]
"""Batch by batch: the `rows` of some tokens, and the model's float32 output for each."""

BACKGROUND_TEXTS = [*LONE_WORDS, *UNRELATED_SENTENCES]
BLOCK_CHARACTERS = 1_000_000  # Tokenised at a time.
_CHARACTERS_A_TEXT = 60  # What a text adds to its block besides its own, so that empty ones fill it too.
_HUGE = 500_000  # Tokenising takes a hundred times a text's size in memory.


class Runtime(Protocol):
    """Runs a model on token ids: in ONNX, in torch or on a Dask cluster."""

    def run(self, blocks: Iterable[Tokens], role: Role) -> Outputs:
        """Yield an output for every text, in any order: a unit vector, or from a reranker, logits."""


def in_order(outputs: Outputs) -> np.ndarray:
    """Gather a whole job's outputs by their rows."""
    rows, found = map(np.concatenate, zip(*outputs, strict=True))
    return np.asarray(found[np.argsort(rows)])


class NotFiniteError(SemsearchError):
    """A model's numbers have overflowed."""


class Background(NamedTuple):
    """What a model's vectors share, whatever their texts are about."""

    spread: float
    shortness: np.ndarray
    """The direction of single words. Any two very short texts are close because both lie along it."""
    usual_shortness: float
    """How far a whole sentence lies along it."""

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Background":
        """Measure it from the vectors of `BACKGROUND_TEXTS`."""
        words, sentences = np.split(vectors, [len(LONE_WORDS)])
        [shortness] = unit_rows(words.mean(axis=0, keepdims=True))
        return cls(_spread(sentences), shortness, float(np.mean(sentences @ shortness)))


class BaseEncoder(ABC):
    """Encodes texts of any length. A subclass supplies the tokenizer and the runtime."""

    name: str
    dimension: int
    max_tokens: int
    limits: dict[Role, int]
    """For the roles that have another limit than `max_tokens`."""
    prompts: dict[Role, str]

    def encode(
        self,
        texts: Sequence[str],
        role: Role = "text",
        *,
        exact: bool = False,
        progress: bool = True,
        ids: Sequence[bytes] | None = None,
        arrived: Callable[[np.ndarray, np.ndarray], object] = lambda rows, vectors: None,
    ) -> np.ndarray:
        """Return one float32 unit row for each text.

        `role` picks the model's prompt: `query` and `document` for search, `text` for comparing like
        with like. `exact` forgoes the default int8, which moves a cosine by up to 0.02. A text over
        the model's limit is not cut off: it gets the mean of its parts. `ids` are what `tokenizer.ids`
        gave for the prompt and each text, if the caller has them. `arrived` is called with the places and
        vectors of texts as they are done.
        """
        if isinstance(texts, str):
            raise SemsearchError("encode takes a list of texts. For one text, pass [text].")
        if role not in self.prompts:
            raise SemsearchError(f"The role must be text, query or document, not {role!r}.")
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        if not (texts := list(texts)):
            return vectors
        parts: dict[int, list[str]] = {}
        runtime = self.runtime(sum(map(len, texts)), role, exact)
        with progress_bar("Embedding", len(texts), "text", shown=progress) as bar:
            for rows, found in runtime.run(self._fitting(texts, role, ids, parts), role):
                if not are_finite(found):
                    raise NotFiniteError(f"{self.name} gave vectors that are not finite. Use another model.")
                vectors[rows] = found
                arrived(rows, found)
                bar.update(len(rows))
        if parts:
            flat = [part for own in parts.values() for part in own]
            weighted = self.encode(flat, role, exact=exact, progress=progress) * np.array([[len(p)] for p in flat])
            starts = np.cumsum([0, *map(len, parts.values())])[:-1]
            vectors[list(parts)] = unit_rows(np.add.reduceat(weighted, starts))
            arrived(np.array(list(parts)), vectors[list(parts)])
        return vectors

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Count each text's own tokens, without the prompt and the special tokens."""
        return [len(ids) // ID_BYTES for block in text_blocks(texts) for ids in self._ids(block)]

    def unknown_shares(self, texts: Sequence[str]) -> list[float]:
        """Return the share of unknown tokens in each text."""
        unknown = {self.tokenizer.backend.token_to_id(token) for token in ("[UNK]", "<unk>")} - {None}
        found = (memoryview(ids).cast("i").tolist() for block in text_blocks(texts) for ids in self._ids(block))
        return [sum(map(ids.count, unknown)) / max(1, len(ids)) for ids in found]

    def room(self, role: Role) -> int:
        """How many tokens of text the model reads at once."""
        return self._most_ids(role) - self.count_tokens([self.prompts[role].rstrip()])[0]

    @property
    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def runtime(self, characters: int, role: Role, exact: bool) -> Runtime:
        """Return what is to run a job of this size."""

    def _most_ids(self, role: Role) -> int:
        return self.limits.get(role, self.max_tokens) - self.tokenizer.special_count

    def _ids(self, texts: list[str]) -> list[bytes]:
        return self.tokenizer.ids(texts)

    def _fitting(
        self, texts: list[str], role: Role, ids: Sequence[bytes] | None, parts: dict[int, list[str]]
    ) -> Iterator[Tokens]:
        """Tokenise a block at a time. A text over the limit is left out, and put into `parts` in pieces."""
        prompt, most, start = self.prompts[role], ID_BYTES * self._most_ids(role), 0
        for block in text_blocks(texts):
            rows = np.arange(start, start := start + len(block))
            own = ids[rows[0] : start] if ids else self._ids([prompt + t if len(t) <= _HUGE else "" for t in block])
            characters, sizes = (np.fromiter(map(len, each), np.int64, len(block)) for each in (block, own))
            fits = ((sizes <= most) & (characters <= _HUGE)) | (characters < 2)
            for place in np.flatnonzero(~fits).tolist():
                count = characters[place] // _HUGE or sizes[place] // ID_BYTES // self.room(role)
                parts[int(rows[place])] = cut_text(block[place], max(2, int(count) + 1))
            if not fits.all():
                own, block, rows = list(compress(own, fits)), list(compress(block, fits)), rows[fits]
            if block:
                yield self.tokenizer.framed(own, block, rows)


def text_blocks(texts: Sequence[str]) -> Iterator[list[str]]:
    ends, start = (np.fromiter(map(len, texts), np.int64, len(texts)) + _CHARACTERS_A_TEXT).cumsum(), 0
    while start < len(texts):
        end = int(ends.searchsorted((ends[start - 1] if start else 0) + BLOCK_CHARACTERS)) + 1
        yield list(texts[start:end])
        start = end


def cut_text(text: str, parts: int) -> list[str]:
    """Cut a text into parts of about equal length, at a space where one is near."""
    step = len(text) / parts
    cuts = {0, len(text)}
    for part in range(1, parts):
        cut = max(1, int(part * step))
        space = re.search(r"\s", text[cut : cut + min(30, int(step / 2))])
        cuts.add(cut + space.start() if space else cut)
    return [text[start:end] for start, end in pairwise(sorted(cuts))]


def measure_spread(encoder: BaseEncoder, role: Role = "text") -> float:
    """Return the model's spread: how far the mean cosine of unrelated texts lies below 1.

    Unrelated sentences score 0.02 under some models and 0.74 under others, so thresholds and margins are given as
    shares of the spread.
    """
    return _spread(encoder.encode(UNRELATED_SENTENCES, role, exact=True, progress=False))


def _spread(vectors: np.ndarray) -> float:
    return float(1 - np.mean((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))
