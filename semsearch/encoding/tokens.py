"""Token ids as flat arrays, and a tokenizer that tokenises each distinct word once."""

import math
import re
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np

from semsearch.encoding.probes import AWKWARD, PROBES
from semsearch.errors import SemsearchError
from semsearch.processes import rare_collections

ID_BYTES = 4
_CACHE_BYTES = 100_000_000
_BYTES_A_WORD, _BYTES_A_CHARACTER = 180, 5  # What the cache holds for a word.
_BYTES_A_TOKEN = 3.5
_SHORT_WORD, _WORDS_A_GROUP = 30, 100

Cut = Callable[[str], list[str]]


@dataclass(frozen=True, slots=True)
class Tokens:
    """A model's input for some texts, with special tokens and no padding."""

    ids: np.ndarray
    """All texts' ids, end to end."""
    lengths: np.ndarray
    rows: np.ndarray
    """Each text's place in its job."""
    texts: np.ndarray
    """The texts without their prompt, for the few models that must do their own preprocessing."""
    segments: np.ndarray | None = None
    """For pairs of texts: which of the two each id belongs to."""

    @classmethod
    def of_pairs(cls, encodings: Sequence[Any]) -> Self:
        ids, segments = (np.concatenate([getattr(e, name) for e in encodings]) for name in ("ids", "type_ids"))
        lengths = np.array([len(encoding) for encoding in encodings])
        return cls(ids, lengths, np.arange(len(lengths)), np.empty(len(lengths), object), segments)

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, places: np.ndarray) -> "Tokens":
        lengths = self.lengths[places]
        shifts = self.lengths.cumsum()[places] - lengths.cumsum()
        flat = np.arange(lengths.sum()) + shifts.repeat(lengths)
        segments = None if self.segments is None else self.segments[flat]
        return Tokens(self.ids[flat], lengths, self.rows[places], self.texts[places], segments)

    def batches(self, size: Callable[[np.ndarray], int]) -> Iterator["Tokens"]:
        """Yield batches, longest texts first. `size` is given the lengths still to come, and says how many to take."""
        rest = self.take(np.argsort(-self.lengths, kind="stable"))
        while len(rest):
            count = max(1, size(rest.lengths))
            end = int(rest.lengths[:count].sum())
            yield rest._part(slice(count), slice(end))
            rest = rest._part(slice(count, None), slice(end, None))

    def _part(self, texts: slice, ids: slice) -> "Tokens":
        segments = None if self.segments is None else self.segments[ids]
        return Tokens(self.ids[ids], self.lengths[texts], self.rows[texts], self.texts[texts], segments)


class Tokenizer:
    """Gives the ids of a model's own tokenizer, in a fraction of the time. Threads may share it.

    Most tokenizers never join across a space, so a text's ids are those of its words, which are cached.
    """

    def __init__(self, backend: Any, path: Path | None = None) -> None:
        """`backend` is a `tokenizers.Tokenizer` that neither pads nor truncates, and `path` its file."""
        self.backend, self._path = backend, path
        framed = backend.encode("a")
        own = [place for place, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        self.frame: Sequence[list[int]] = framed.ids[: own[0]], framed.ids[own[-1] + 1 :]
        """The special tokens before and after a text."""
        self._lock = threading.Lock()
        self.forget()

    @classmethod
    def from_file(cls, path: Path) -> Self:
        import tokenizers

        return cls(tokenizers.Tokenizer.from_file(str(path)), path)

    @classmethod
    def of_model(cls, own: Any) -> Self:
        """Copy a model's tokenizer, less the padding and truncation that some have baked in."""
        import tokenizers

        backend = getattr(own, "backend_tokenizer", own)
        if not isinstance(backend, tokenizers.Tokenizer):
            raise SemsearchError("This model has no tokenizer that the tokenizers library can run. Use another model.")
        copy = tokenizers.Tokenizer.from_str(backend.to_str())
        copy.no_padding()
        copy.no_truncation()
        return cls(copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return (self.from_file, (self._path,)) if self._path else (type(self), (self.backend,))

    @property
    def special_count(self) -> int:
        return sum(map(len, self.frame))

    def load(self) -> None:
        """Do now whatever loading has been put off."""

    @rare_collections()
    def ids(self, texts: Iterable[str]) -> list[bytes]:
        """Return each text's own ids, as int32 bytes."""
        cut = self.cut
        with self._lock:
            if self._held > _CACHE_BYTES:
                self.forget()
            known, count = self._known, len(self._known)
            try:
                # A new word gets an empty buffer, and all of those are then filled by one call.
                buffers = [itemgetter("", *cut(text))(known)[1:] for text in texts]  # Given two, it returns a tuple.
                if new := list(islice(reversed(known), len(known) - count)):
                    for word, ids in zip(new, self._uncached(new), strict=True):
                        known[word] += ids
                    self._held += _BYTES_A_WORD * len(new) + _BYTES_A_CHARACTER * sum(map(len, new))
            except BaseException:
                self.forget()
                raise
        return list(map(b"".join, buffers))

    def framed(self, ids: Sequence[bytes], texts: Sequence[str], rows: np.ndarray | None = None) -> Tokens:
        """Put the special tokens around each text's ids."""
        opening, closing = map(_packed, self.frame)
        flat = opening + (closing + opening).join(ids) + closing if ids else b""
        lengths = np.fromiter(map(len, ids), np.int64, len(ids)) // ID_BYTES + self.special_count
        places = np.arange(len(ids)) if rows is None else rows
        return Tokens(np.frombuffer(flat, np.int32), lengths, places, np.array(texts, dtype=object))

    def forget(self) -> None:
        """Empty the cache of words."""
        self._known: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._held = 0

    @cached_property
    def cut(self) -> Cut:
        """The finest way to cut a text that leaves this tokenizer's ids as they are."""
        added = [token.content for token in self.backend.get_added_tokens_decoder().values()]
        probes = [*PROBES, *AWKWARD, "".join(f"a {token} b{token}c{token} \n{token}\n" for token in added[:1000])]
        return next((cut for cut in (at_white_space, before_spaces) if self._is_unchanged(probes, cut)), uncut)

    def _is_unchanged(self, texts: list[str], cut: Cut) -> bool:
        """Whether cutting leaves the ids as they are, and also the pre-tokenised words, whatever the vocabulary."""
        normalizer, splitter = self.backend.normalizer, self.backend.pre_tokenizer

        def words(text: str) -> list[str]:
            normal = normalizer.normalize_str(text) if normalizer else text
            return [word for word, _ in splitter.pre_tokenize_str(normal)]

        return splitter is not None and all(
            b"".join(self._uncached(cut(text))) == ids and [w for part in cut(text) for w in words(part)] == words(text)
            for text, ids in zip(texts, self._plain(texts), strict=True)
        )

    def _uncached(self, words: list[str]) -> list[bytes]:
        """Tokenise new words. Short ones go in groups, as a result for each would cost more than tokenising it."""
        if sum(map(len, words)) > _SHORT_WORD * len(words):
            return self._plain(words)
        groups, found = [words[at : at + _WORDS_A_GROUP] for at in range(0, len(words), _WORDS_A_GROUP)], []
        encodings = self.backend.encode_batch(groups, is_pretokenized=True, add_special_tokens=False)
        for group, encoding in zip(groups, encodings, strict=True):
            ids, bounds = _packed(encoding.ids), np.searchsorted(encoding.word_ids, np.arange(len(group) + 1))
            found += [ids[start:end] for start, end in pairwise((ID_BYTES * bounds).tolist())]
        return found

    def _plain(self, texts: list[str]) -> list[bytes]:
        return [_packed(found.ids) for found in self.backend.encode_batch_fast(texts, add_special_tokens=False)]


def at_white_space(text: str) -> list[str]:
    """Cut a text for WordPiece and SentencePiece, which treat all white space alike."""
    return text.replace("\n", " ").split(" ")


before_spaces: Cut = re.compile(r"(?= \S)(?<=\S)").split
"""Cuts a text for byte-level BPE, in which a space belongs to the word after it."""


def uncut(text: str) -> list[str]:
    return [text]


def _packed(ids: list[int]) -> bytes:
    return array("i", ids).tobytes()


class EstimatingTokenizer(Tokenizer):
    """Stands in for a tokenizer that is not known. It gives each text as many ids as it is likely to have tokens."""

    def __init__(self) -> None:
        self.frame = [], []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def ids(self, texts: Iterable[str]) -> list[bytes]:
        sizes = (len(text.encode(errors="replace")) for text in texts)
        return [bytes(ID_BYTES * math.ceil(size / _BYTES_A_TOKEN)) for size in sizes]
