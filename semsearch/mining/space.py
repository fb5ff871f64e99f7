"""Put items into one model's vector space, and know what a cosine means there."""

import logging
import os
from collections.abc import Sequence
from functools import cached_property
from typing import TypedDict

import numpy as np

from semsearch.encoding.devices import Device, Hardware, Precision, torch_devices
from semsearch.encoding.encoder import Encoder
from semsearch.encoding.runtime import Role
from semsearch.encoding.yardstick import measure_spread
from semsearch.errors import SemsearchError
from semsearch.mining.items import Items
from semsearch.mining.judge import Judge
from semsearch.mining.neighbours import Neighbours

log = logging.getLogger(__name__)

_FEW = 1000
_WORTH_A_GPU = 1e8  # Comparisons.
_UNREADABLE = 0.2  # The share of unknown tokens from which a vector says little about its text.
_INT8_SLACK = 0.02


class Options(TypedDict, total=False):
    """What every mining function takes."""

    text: Sequence[str] | str | None
    id: str | None
    model: str | os.PathLike[str] | None
    device: Device
    precision: Precision
    trust_remote_code: bool


class Space:
    """The model is the one asked for, else that of an index among the items, else the job's default."""

    def __init__(self, default_model: str, options: Options, *sets: Items) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self._options = options
        self._hardware = Hardware(options.get("device", "auto"), options.get("precision", "auto"))
        stored = None if options.get("model") else next((items for items in sets if items.vectors is not None), None)
        self._model = stored.model if stored else options.get("model") or default_model
        self.role: Role = "document" if stored else "text"
        self._stored = stored

    @cached_property
    def encoder(self) -> Encoder:
        if self._model is None:
            raise SemsearchError("This index holds vectors made elsewhere, and has no model. Name one with --model.")
        device, precision = self._hardware.device, self._hardware.precision
        trust = self._options.get("trust_remote_code", False)
        return Encoder(self._model, device=device, precision=precision, trust_remote_code=trust).beside_faiss()

    @cached_property
    def spread(self) -> float:
        return measure_spread(self.encoder, self.role)

    @property
    def has_model(self) -> bool:
        return self._model is not None

    def judge(self, model: str | os.PathLike[str]) -> Judge:
        return Judge(model, self._hardware, self._options.get("trust_remote_code", False))

    def neighbours(self, vectors: np.ndarray, queries: int | None = None) -> Neighbours:
        comparisons = len(vectors) * (len(vectors) if queries is None else queries)
        if comparisons <= _WORTH_A_GPU or Hardware(self._hardware.device).device_for(bulk=True) != "cuda":
            return Neighbours(vectors, queries)
        from semsearch.mining.gpu import GpuVectors

        return Neighbours(vectors, queries, GpuVectors(vectors, torch_devices("cuda")[0]))

    def exact(self, texts: Sequence[str]) -> np.ndarray:
        return self.encoder.encode(texts, self.role, exact=True)

    def readable(self, items: Items) -> np.ndarray:
        """Mark the items that have text, and text that the model knows."""
        is_readable = np.array([bool(text) or self._model is None for text in items.texts], dtype=bool)
        if self._model is None or not is_readable.any():
            return is_readable
        is_unknown = np.array(self.encoder.unknown_shares(items.texts)) > _UNREADABLE
        if is_unknown.any():
            log.warning(
                "%s cannot read %d texts of %s: it sees unknown tokens in them, as an English model does in "
                "Chinese. They match only exact copies. Use a multilingual model.",
                *(self.encoder.name, is_unknown.sum(), items.name),
            )
        return np.asarray(is_readable & ~is_unknown)

    def vectors(self, items: Items, rows: np.ndarray) -> np.ndarray:
        """Return the vectors of some items. Copies of a text are embedded once."""
        if items.vectors is not None and self._is_stored(items):
            return np.asarray(items.vectors[rows])
        places: dict[str, int] = {}
        order = [places.setdefault(items.texts[row], len(places)) for row in rows]
        if not places:
            return np.empty((0, self.encoder.dimension), dtype=np.float32)
        vectors = self.encoder.encode(list(places), self.role, exact=len(places) <= _FEW)
        return vectors if len(places) == len(rows) else vectors[order]

    def sharpen(self, texts: Sequence[str], vectors: np.ndarray, threshold: float) -> None:
        """Embed again, unquantised, the texts that have a neighbour near the threshold or above it."""
        firsts = {text: row for row, text in reversed(list(enumerate(texts)))}
        is_int8 = self._hardware.precision == "auto" and self._hardware.device_for(bulk=True) == "cpu"
        if self._stored or not is_int8 or len(firsts) <= _FEW:
            return
        floor = threshold - min(_INT8_SLACK, 1 - threshold + 0.005)
        rows = np.array(sorted(firsts.values()))
        distinct = vectors if len(rows) == len(vectors) else vectors[rows]
        cosines = self.neighbours(distinct).nearest(distinct, 2, floor=floor)[0][:, 1]
        close = [texts[row] for row in rows[cosines >= floor]]
        sharp = dict(zip(close, self.exact(close), strict=True))
        for row, text in enumerate(texts):
            if text in sharp:
                vectors[row] = sharp[text]

    def _is_stored(self, items: Items) -> bool:
        return self._stored is not None and items.model == self._stored.model and self.role == "document"


def check_threshold(threshold: float | None, calibrate: object) -> None:
    if threshold is not None and calibrate is not None:
        raise SemsearchError("--calibrate chooses the threshold. Give one of the two.")
    if threshold is not None and not -1 <= threshold <= 1:
        raise SemsearchError(f"The threshold is a cosine, from -1 to 1, and cannot be {threshold}.")
