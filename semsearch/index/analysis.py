"""All that can be worked out from one document alone: its passages, their token ids, keys and terms.

This is most of what indexing asks of the CPU besides the model, so it can run in other processes.
"""

import hashlib
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from semsearch.encoding.tokens import ID_BYTES, Tokenizer
from semsearch.encoding.whole_texts import blocks
from semsearch.index.chunking import CHARACTERS_PER_TOKEN, Passage, chunk, paragraphs, whole_passage
from semsearch.index.copies import sketch
from semsearch.index.languages import guess_language
from semsearch.index.terms import keyword_fields
from semsearch.parallel import spread
from semsearch.sources.document import Extract, Layout

T = TypeVar("T")
_AT_ONCE = 1_000_000  # A longer document is tokenised as the chunker comes to its parts.


class Analysis(NamedTuple):
    """Each list has an element for each passage."""

    passages: list[Passage]
    places: list[tuple[int, int, str | None]]
    """The offsets in UTF-8, and the language."""
    keywords: list[tuple[str, str]]
    keys: list[bytes]
    """Under which its vector is stored. Empty, as are `ids`, where there is no model."""
    ids: list[bytes]
    sketch: bytes | None


@dataclass(frozen=True, slots=True)
class Analyser:
    """With no tokenizer, a document is one passage."""

    tokenizer: Tokenizer | None = None
    fingerprint: str = ""
    prompt: str = ""
    room: int = 0

    def stream(
        self, items: Iterable[T], document: Callable[[T], tuple[Extract, bool] | None]
    ) -> Generator[tuple[T, Analysis | None], None, None]:
        """`document` gives an item's extract and whether that is a whole file, or None if it has none."""

        def argument(item: T) -> tuple[Any, ...] | None:  # Tuples pickle several times faster than dataclasses.
            if (found := document(item)) is None:
                return None
            layout = found[0].layout
            return found[0].text, found[1], layout.headings, layout.lines, layout.pages

        return spread(self, items, argument, lambda item: len(found[0].text) if (found := document(item)) else 0)

    def __call__(self, arguments: list[tuple[Any, ...] | None]) -> list[Analysis | None]:
        documents = [
            (Extract(text, Layout(*landmarks)), is_file) for text, is_file, *landmarks in filter(None, arguments)
        ]
        ids = _Ids(self.tokenizer, [extract.text for extract, _ in documents], self.room) if self.tokenizer else None
        found = (self._analysis(extract, is_file, ids) for extract, is_file in documents)
        return [next(found) if argument else None for argument in arguments]

    def _analysis(self, extract: Extract, is_whole_file: bool, ids: "_Ids | None") -> Analysis:
        text, passages = extract.text, chunk(extract, ids.count, self.room) if ids else [whole_passage(extract)]
        places, inputs = [], []
        at = byte_end = 0
        for passage in passages:
            own = text[passage.start : passage.end]
            byte_start = byte_end + len(text[at : passage.start].encode())
            at, byte_end = passage.end, byte_start + len(own.encode())
            places.append((byte_start, byte_end, guess_language(own)))
            inputs.append(passage.context + own)
        keys = [digest((self.fingerprint + each).encode()) for each in inputs] if ids else []
        own_ids = ids.of([self.prompt + each for each in inputs]) if ids else []
        return Analysis(
            passages, places, keyword_fields(inputs), keys, own_ids, sketch(text) if is_whole_file else None
        )


class _Ids:
    """Tokenises the paragraphs of some documents in one call, for the chunker to count and the model to read.

    A passage that is not just one paragraph is put together from the words that the tokenizer has cached by then.
    """

    def __init__(self, tokenizer: Tokenizer, texts: list[str], room: int) -> None:
        self._tokenizer = tokenizer
        parts = (part for text in texts if len(text) <= _AT_ONCE for part in paragraphs(text))
        likely = ["", *(part for part in parts if len(part) <= room * CHARACTERS_PER_TOKEN)]
        self._known = dict(zip(likely, tokenizer.ids(likely), strict=True))

    def of(self, texts: Sequence[str]) -> list[bytes]:
        if not (new := [text for text in texts if text not in self._known]):
            return [self._known[text] for text in texts]
        found = (ids for block in blocks(new) for ids in self._tokenizer.ids(block))
        return [self._known[text] if text in self._known else next(found) for text in texts]

    def count(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) // ID_BYTES for ids in self.of(texts)]


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
