"""Turn texts into unit vectors."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from semsearch.encoding import SEARCH_MODEL
from semsearch.encoding.devices import Device, Hardware, Precision
from semsearch.encoding.models import Model
from semsearch.encoding.prepared import prepare
from semsearch.errors import SemsearchError
from semsearch.progress import progress_bar

if TYPE_CHECKING:
    from semsearch.encoding.onnx_runtime import OnnxRuntime
    from semsearch.encoding.torch_runtime import TorchRuntime

log = logging.getLogger(__name__)

Role = Literal["text", "query", "document"]
_BLOCK = 8192  # Texts tokenised at a time.
_BULK_TOKENS = 10_000  # From here on, a GPU repays its start-up.


class Encoder:
    """A sentence-transformers or plain transformers model, on the fastest runtime that suits it."""

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = SEARCH_MODEL,
        *,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        self._hardware = Hardware(device, precision)
        self._trust_remote_code = trust_remote_code
        self.model = model if isinstance(model, Model) else Model.resolve(model)
        self._prepared = prepare(self.model, "encoder", trust_remote_code)
        self._torch_runtimes: dict[str, TorchRuntime] = {}
        self.dimension = self._prepared.dimension
        self.max_tokens = self._prepared.max_tokens
        self.prompts = self._prepared.prompts

    def encode(self, texts: Sequence[str], role: Role = "text", *, progress: bool = True) -> np.ndarray:
        """Return one float32 unit row for each text.

        `role` picks the model's prompt: `query` and `document` for search, `text` for comparing like
        with like. A text over the model's limit is not cut off: it gets the mean of its parts.
        """
        if isinstance(texts, str):
            raise SemsearchError("encode takes a list of texts. For one text, pass [text].")
        if role not in self.prompts:
            raise SemsearchError(f"The role must be text, query or document, not {role!r}.")
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        with progress_bar("Embedding", len(texts), "text", shown=progress) as bar:
            for start in range(0, len(texts), _BLOCK):
                block = list(texts[start : start + _BLOCK])
                vectors[start : start + _BLOCK] = self._encode(block, role, bar.update)
        if not np.isfinite(vectors).all():
            raise SemsearchError(f"{self.model.name} gave vectors that are not finite. Use another model.")
        return vectors

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Count each text's own tokens, without the prompt and the special tokens."""
        return [len(found) for found in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def room(self, role: Role) -> int:
        """How many tokens of text the model reads at once."""
        return self.max_tokens - len(self._tokenizer.encode(self.prompts[role].rstrip()))

    def _encode(self, texts: list[str], role: Role, advance: Callable[[int], object]) -> np.ndarray:
        encodings = self._tokenizer.encode_batch_fast([self.prompts[role] + text for text in texts])
        fits = np.array([len(e) <= self.max_tokens or len(t) < 2 for e, t in zip(encodings, texts, strict=True)])
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        if len(rows := np.flatnonzero(fits)):
            vectors[rows] = self._run([texts[r] for r in rows], [encodings[r] for r in rows], role, advance)
        if len(rows := np.flatnonzero(~fits)):
            parts = [_cut(texts[row], len(encodings[row]) // self.room(role) + 1) for row in rows]
            flat = [part for text in parts for part in text]
            weighted = self._encode(flat, role, lambda _: None) * np.array([[len(part)] for part in flat])
            vectors[rows] = unit_rows(np.add.reduceat(weighted, np.cumsum([0, *map(len, parts[:-1])])))
            advance(len(rows))
        return vectors

    def _run(self, texts: list[str], encodings: list[Any], role: Role, advance: Callable[[int], object]) -> np.ndarray:
        lengths = [len(encoding) for encoding in encodings]
        device = self._hardware.device_for(bulk=bool(self._torch_runtimes) or sum(lengths) > _BULK_TOKENS)
        if device != "cpu" or not self._prepared.precisions:
            return self._torch(device).run(texts, lengths, self.prompts[role], role, advance)
        if role == "query":  # int8 rounding depends on the batch, and a query's answer must not.
            return self._onnx.run(encodings, batch_tokens=1, advance=advance)
        return self._onnx.run(encodings, advance=advance)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._prepared.tokenizer()

    @cached_property
    def _onnx(self) -> "OnnxRuntime":
        from semsearch.encoding.onnx_runtime import OnnxRuntime

        wanted = self._hardware.precision
        quantised = wanted != "fp32" and "int8" in self._prepared.precisions
        if wanted == "int8" and not quantised:
            log.warning("%s loses too much in int8, so it runs in float32.", self.model.name)
        return OnnxRuntime(self._prepared.graph("int8" if quantised else "fp32"))

    def _torch(self, device: str) -> "TorchRuntime":
        if device not in self._torch_runtimes:
            from semsearch.encoding.loading import load_encoder
            from semsearch.encoding.torch_runtime import TorchRuntime

            if device == "cpu":
                log.info("%s cannot be exported to ONNX, so it runs in torch, more slowly.", self.model.name)
            model = load_encoder(self.model.name, self.model.files(), self._trust_remote_code)
            half = device != "cpu" and self._hardware.precision != "fp32"
            self._torch_runtimes[device] = TorchRuntime(model, device, half)
        return self._torch_runtimes[device]


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length one, so that inner product equals cosine. A zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths == 0, 1, lengths), dtype=np.float32)


def _cut(text: str, parts: int) -> list[str]:
    """Cut a text into parts of about equal length, at a space where one is near."""
    step = len(text) / parts
    cuts = {0, len(text)}
    for part in range(1, parts):
        cut = max(1, int(part * step))
        space = re.search(r"\s", text[cut : cut + min(30, int(step / 2))])
        cuts.add(cut + space.start() if space else cut)
    return [text[start:end] for start, end in pairwise(sorted(cuts))]
