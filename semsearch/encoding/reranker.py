"""Score pairs of texts with a cross-encoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from semsearch.devices import Hardware
from semsearch.encoding.base import BLOCK_CHARACTERS, in_order
from semsearch.encoding.models.identity import Model
from semsearch.encoding.runtimes.choice import Runtimes
from semsearch.encoding.tokens import Tokens
from semsearch.files import PathLike
from semsearch.sequences import in_groups


class Reranker:
    def __init__(self, model: PathLike, hardware: Hardware | None = None, trust_remote_code: bool = False) -> None:
        self._runtimes = Runtimes(Model.resolve(model), "reranker", hardware or Hardware(), trust_remote_code)
        self._tokenizer = self._runtimes.tokenizer.backend
        self._room = self._runtimes.prepared.max_tokens - self._tokenizer.num_special_tokens_to_add(is_pair=True)

    def logits(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return the relevance of each passage to its query. A long passage scores as its best part."""
        logits = [np.empty(0)]
        for block in in_groups(pairs, lambda pair: sum(map(len, pair)), BLOCK_CHARACTERS):
            parts = list(self._parts(block))
            tokens = Tokens.of_pairs([part for own in parts for part in own])
            runtime = self._runtimes.choose(sum(len(text) for _, text in block), exact=False, is_search=False)
            found = in_order(runtime.run([tokens], "query"))[:, -1]
            logits.append(np.maximum.reduceat(found, np.cumsum([0, *map(len, parts[:-1])])))
        return np.concatenate(logits)

    def whole_logits(self, pairs: Sequence[tuple[str, ...]]) -> np.ndarray:
        """Return each pair's logits, unquantised. Those of a pair that is too long to be read whole are NaN."""
        encodings = self._tokenizer.encode_batch(pairs)
        fits = np.array(list(map(len, encodings))) <= self._runtimes.prepared.max_tokens
        tokens = Tokens.of_pairs(
            [own if fit else self._tokenizer.encode("", "") for own, fit in zip(encodings, fits, strict=True)]
        )
        runtime = self._runtimes.choose(sum(len(text) for pair in pairs for text in pair), exact=True, is_search=False)
        return np.where(fits[:, None], in_order(runtime.run([tokens], "query")), np.nan)

    def _parts(self, pairs: list[tuple[str, str]]) -> Iterator[list[Any]]:
        questions, answers = (
            self._tokenizer.encode_batch(side, add_special_tokens=False) for side in zip(*pairs, strict=True)
        )
        for question, answer in zip(questions, answers, strict=True):
            if len(question) > self._room // 2:  # The first stage has ranked by all of it.
                start = self._tokenizer.decode(question.ids[: self._room // 3])
                question = self._tokenizer.encode(start, add_special_tokens=False)
            answer.truncate(self._room - len(question), stride=self._room // 8)
            yield [self._tokenizer.post_process(question, part) for part in (answer, *answer.overflowing)]
