"""Tokenise a few short texts without loading a large Unigram vocabulary, which would take half of a `query` process.

Unigram picks among the pieces that occur in a word, so a vocabulary of just those gives the same tokens. They are
looked up in a sorted table on disk.
"""

import json
import threading
from array import array
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semsearch.encoding.tokens import Tokenizer

_OUTLINE, _PIECES, _ENTRIES = "outline.json", "pieces.npy", "entries.npy"
_FEW_PIECES = 10_000  # These load at once.
_SPARED_CHARACTERS = 20_000  # By then, loading the whole vocabulary would have been as quick.


def write_pieces(path: Path) -> None:
    """Write the table beside a tokenizer's file, if it is of the kind that has one."""
    tokenizer = Tokenizer.from_file(path)
    outline = json.loads(tokenizer.backend.to_str())
    model = outline["model"]
    if model["type"] != "Unigram" or model["byte_fallback"] or model["unk_id"] is None or not outline["pre_tokenizer"]:
        return
    pieces, scores = map(np.array, zip(*model["vocab"], strict=True))
    if len(pieces) < _FEW_PIECES or len({*pieces.tolist()}) < len(pieces):
        return
    order = np.argsort(pieces)
    np.save(path.with_name(_PIECES), pieces[order])
    np.save(path.with_name(_ENTRIES), np.column_stack([order, scores[order]]))
    always = {own: model["vocab"][own] for own in (model["unk_id"], int(scores.argmin()))}  # An unknown scores by this.
    facts = {"always": list(always.items()), "added": [own["content"] for own in outline["added_tokens"]]}
    outline |= {"added_tokens": [], "post_processor": None, "model": model | {"vocab": [*always.values()], "unk_id": 0}}
    path.with_name(_OUTLINE).write_text(
        json.dumps(facts | {"frame": tokenizer.frame, "tokenizer": json.dumps(outline)})
    )


def open_tokenizer(path: Path) -> Tokenizer:
    return SparingTokenizer(path) if path.with_name(_OUTLINE).exists() else Tokenizer.from_file(path)


class SparingTokenizer(Tokenizer):
    """Loads its whole vocabulary only when there is enough text to repay that."""

    def __init__(self, path: Path) -> None:
        import tokenizers

        self._file, self._lock, self._spared = path, threading.Lock(), 0
        self._facts = json.loads(path.with_name(_OUTLINE).read_bytes())
        self._outline = tokenizers.Tokenizer.from_str(self._facts["tokenizer"])
        self._pieces, self._entries = (np.load(path.with_name(name), mmap_mode="r") for name in (_PIECES, _ENTRIES))
        self.frame = self._facts["frame"]
        self.forget()

    @cached_property
    def backend(self) -> Any:
        return Tokenizer.from_file(self._file).backend

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._file,)

    def load(self) -> None:
        self._spared = _SPARED_CHARACTERS
        self.ids(["warm"])

    def ids(self, texts: Iterable[str]) -> list[bytes]:
        self._spared += sum(map(len, texts := list(texts)))
        if self._spared > _SPARED_CHARACTERS:
            return super().ids(texts)
        normalizer = self._outline.normalizer
        normal = list(map(normalizer.normalize_str, texts)) if normalizer else texts
        if any(token in text for token in self._facts["added"] for text in (*texts, *normal)):
            return super().ids(texts)
        words = [[word for word, _ in self._outline.pre_tokenizer.pre_tokenize_str(text)] for text in normal]
        ids, model = self._model_for({word for own in words for word in own})
        return [
            array("i", [ids[token.id] for word in own for token in model.tokenize(word)]).tobytes() for own in words
        ]

    def _model_for(self, words: set[str]) -> tuple[list[int], Any]:
        """Return a model of the pieces in some words, and each piece's id in the whole vocabulary."""
        from tokenizers.models import Unigram

        longest = self._pieces.itemsize // 4
        parts = {word[at : at + size] for word in words for at in range(len(word)) for size in range(1, longest + 1)}
        wanted = np.array(list(parts), self._pieces.dtype)
        places = self._pieces.searchsorted(wanted).clip(max=len(self._pieces) - 1)
        places = places[self._pieces[places] == wanted]
        found = zip(self._pieces[places].tolist(), self._entries[places].tolist(), strict=True)
        entries = dict(self._facts["always"]) | {int(id): (piece, score) for piece, (id, score) in found}
        return list(entries), Unigram(list(map(tuple, entries.values())), 0, False)
