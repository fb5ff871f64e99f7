"""What every encoder does around its model: prompts, token counts, and texts over the limit."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from semsearch.encoding.unit import unit_rows
from semsearch.errors import SemsearchError
from semsearch.progress import progress_bar

Role = Literal["text", "query", "document"]
Advance = Callable[[int], object]
_BLOCK_TEXTS, _BLOCK_CHARACTERS = 8192, 1_000_000  # Tokenised at a time.
_HUGE = 500_000


class NotFiniteError(SemsearchError):
    """A model's numbers have overflowed."""


class WholeTextEncoder(ABC):
    name: str
    dimension: int
    max_tokens: int
    prompts: dict[str, str]

    def encode(
        self, texts: Sequence[str], role: Role = "text", *, exact: bool = False, progress: bool = True
    ) -> np.ndarray:
        """Return one float32 unit row for each text.

        `role` picks the model's prompt: `query` and `document` for search, `text` for comparing like
        with like. `exact` forgoes the default int8, which moves a cosine by up to 0.02. A text over
        the model's limit is not cut off: it gets the mean of its parts.
        """
        if isinstance(texts, str):
            raise SemsearchError("encode takes a list of texts. For one text, pass [text].")
        if role not in self.prompts:
            raise SemsearchError(f"The role must be text, query or document, not {role!r}.")
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        with progress_bar("Embedding", len(texts), "text", shown=progress) as bar:
            for block in _blocks(texts):
                vectors[block] = self._encode(list(texts[block]), role, exact, bar.update)
        if not np.isfinite(vectors).all():
            raise NotFiniteError(f"{self.name} gave vectors that are not finite. Use another model.")
        return vectors

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Count each text's own tokens, without the prompt and the special tokens."""
        return [len(found) for found in self._tokenised(texts)]

    def unknown_shares(self, texts: Sequence[str]) -> list[float]:
        """Return how much of each text the tokenizer has no tokens for."""
        unknown = {self.tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        return [sum(id in unknown for id in found.ids) / max(1, len(found)) for found in self._tokenised(texts)]

    def room(self, role: Role) -> int:
        """How many tokens of text the model reads at once."""
        return self.max_tokens - len(self.tokenizer.encode(self.prompts[role].rstrip()))

    @property
    @abstractmethod
    def tokenizer(self) -> Any:
        """A `tokenizers.Tokenizer` that neither pads nor truncates."""

    @abstractmethod
    def _run(self, texts: list[str], encodings: list[Any], role: Role, exact: bool, advance: Advance) -> np.ndarray:
        """Return unit vectors for texts that are within the limit."""

    def _tokenised(self, texts: Sequence[str]) -> Iterator[Any]:
        for block in _blocks(texts):
            yield from self.tokenizer.encode_batch_fast(texts[block], add_special_tokens=False)

    def _encode(self, texts: list[str], role: Role, exact: bool, advance: Advance) -> np.ndarray:
        is_huge = [len(text) > _HUGE for text in texts]  # Tokenising takes a hundred times a text's size in memory.
        inputs = ["" if huge else self.prompts[role] + text for text, huge in zip(texts, is_huge, strict=True)]
        encodings = self.tokenizer.encode_batch_fast(inputs)
        fits = np.array([len(e) <= self.max_tokens or len(t) < 2 for e, t in zip(encodings, texts, strict=True)])
        fits &= ~np.array(is_huge)
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        if len(rows := np.flatnonzero(fits)):
            vectors[rows] = self._run([texts[r] for r in rows], [encodings[r] for r in rows], role, exact, advance)
        if len(rows := np.flatnonzero(~fits)):
            counts = (len(texts[r]) // _HUGE if is_huge[r] else len(encodings[r]) // self.room(role) for r in rows)
            parts = [_cut(texts[row], count + 1) for row, count in zip(rows, counts, strict=True)]
            flat = [part for text in parts for part in text]
            weighted = self.encode(flat, role, exact=exact, progress=False) * np.array([[len(part)] for part in flat])
            vectors[rows] = unit_rows(np.add.reduceat(weighted, np.cumsum([0, *map(len, parts[:-1])])))
            advance(len(rows))
        return vectors


def _blocks(texts: Sequence[str]) -> Iterator[slice]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if end == len(texts) or end - start == _BLOCK_TEXTS or size >= _BLOCK_CHARACTERS:
            yield slice(start, end)
            start, size = end, 0


def _cut(text: str, parts: int) -> list[str]:
    """Cut a text into parts of about equal length, at a space where one is near."""
    step = len(text) / parts
    cuts = {0, len(text)}
    for part in range(1, parts):
        cut = max(1, int(part * step))
        space = re.search(r"\s", text[cut : cut + min(30, int(step / 2))])
        cuts.add(cut + space.start() if space else cut)
    return [text[start:end] for start, end in pairwise(sorted(cuts))]


def plain_tokenizer(own: Any) -> Any:
    """Copy a model's tokenizer, less the padding and truncation that some have baked in."""
    from tokenizers import Tokenizer

    backend = getattr(own, "backend_tokenizer", own)
    if not isinstance(backend, Tokenizer):
        raise SemsearchError("This model has no tokenizer that the tokenizers library can run. Use another model.")
    tokenizer = Tokenizer.from_str(backend.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
