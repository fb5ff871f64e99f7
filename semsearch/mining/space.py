"""Embed items with one model, and choose the thresholds that suit that model."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from semsearch.choices import Device, Precision, Role
from semsearch.devices import Hardware
from semsearch.encoding import AnyModel, Encoder, Model, measure_spread
from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.mining.facts.claims import Judge
from semsearch.mining.items import Items
from semsearch.sources import ColumnHints, ColumnsError, Data, Examples, open_data
from semsearch.vectors import Neighbours, neighbours_on

if TYPE_CHECKING:
    from semsearch.dask_client import DaskCluster

log = logging.getLogger(__name__)

_FEW = 1000
_UNREADABLE = 0.2  # The share of unknown tokens from which a vector says little about its text.
_INT8_SLACK = 0.02

_FEWEST_PAIRS = 3


class MiningOptions(TypedDict, total=False):
    """What every mining function takes."""

    text: Sequence[str] | str | None
    id: str | None
    model: AnyModel | None
    device: Device
    precision: Precision
    trust_remote_code: bool


class VectorSpace:
    """The vectors of a mining job. Its model is the one asked for, else an input index's, else the default."""

    def __init__(
        self, default_model: str, options: MiningOptions, *sets: Items, cluster: "DaskCluster | None" = None
    ) -> None:
        if unknown := options.keys() - MiningOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self._options, self._cluster = options, cluster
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
        if self._cluster and not Model.runs_outside(self._model):
            from semsearch.encoding.dask_cluster import DaskEncoder

            return DaskEncoder(self._cluster, Model.resolve(self._model), self._hardware, trust)
        return Encoder(self._model, device=device, precision=precision, trust_remote_code=trust).beside_faiss()

    @cached_property
    def spread(self) -> float:
        return measure_spread(self.encoder, self.role)

    @property
    def has_model(self) -> bool:
        return self._model is not None

    def judge(self, model: PathLike) -> Judge:
        return Judge(model, self._hardware, self._options.get("trust_remote_code", False))

    def neighbours(self, vectors: np.ndarray, queries: int | None = None) -> Neighbours:
        if self._cluster:
            return Neighbours(vectors, queries, cluster=self._cluster)
        return neighbours_on(self._hardware.device, vectors, queries)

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
        """Replace the int8 vectors of texts that have a neighbour near the threshold by float32 ones."""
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


@contextmanager
def vector_space(
    default_model: str, options: MiningOptions, scheduler: str | None, *sets: Items
) -> Iterator[VectorSpace]:
    """Yield a space that embeds and compares on a Dask scheduler's workers, or with no scheduler, here."""
    if scheduler is None:
        yield VectorSpace(default_model, options, *sets)
        return
    from semsearch.dask_client import DaskCluster

    with closing(DaskCluster(scheduler)) as cluster:
        yield VectorSpace(default_model, options, *sets, cluster=cluster)


def check_threshold(threshold: float | None, calibrate: object) -> None:
    if threshold is not None and calibrate is not None:
        raise SemsearchError("--calibrate chooses the threshold. Give one of the two.")
    if threshold is not None and not -1 <= threshold <= 1:
        raise SemsearchError(f"The threshold is a cosine, from -1 to 1, and cannot be {threshold}.")


def duplicate_threshold(spread: float) -> float:
    return round(1 - 0.14 * spread, 3)


def paraphrase_threshold(spread: float) -> float:
    return round(1 - 0.17 * spread, 3)


def review_threshold(spread: float) -> float:
    """Return the cosine from which a pair that is not removed goes to review."""
    return round(1 - 0.1 * spread, 3)


def calibrated(
    space: VectorSpace,
    labelled: Data,
    min_precision: float,
    objections: Callable[[list[tuple[str, str]]], list[str | None]] = lambda pairs: [None] * len(pairs),
) -> float:
    """Return the lowest threshold at which the labelled pairs that would be matched are right often enough."""
    if not 0 < min_precision <= 1:
        raise SemsearchError(f"--min-precision is a share, above 0 and at most 1, and cannot be {min_precision}.")
    try:
        data = open_data([labelled], ColumnHints())[0].read("dev", "train")
    except ColumnsError as error:
        raise SemsearchError(
            f"{error.cause}. --calibrate takes sentence1, sentence2, and a label of 1 or 0."
        ) from error
    if not (isinstance(data, Examples) and data.shape == "labelled pairs"):
        raise SemsearchError(f"--calibrate needs two texts and a label in each row, and {data.name} has no label.")
    reasons = objections([(row.anchor, row.partner) for row in data.rows])
    rows = [row for row, reason in zip(data.rows, reasons, strict=True) if not reason]
    cosines = np.sum(space.exact([row.anchor for row in rows]) * space.exact([row.partner for row in rows]), axis=1)
    order = np.argsort(-cosines)
    right, taken = np.cumsum([rows[place].value for place in order]), np.arange(1, len(rows) + 1)
    is_cut = (taken >= _FEWEST_PAIRS) & (np.diff(cosines[order], append=-2) < -2e-6)  # Not between equal cosines.
    precision = np.where(is_cut, right / taken, 0)
    if not (good := np.flatnonzero(precision >= min_precision)).size:
        raise SemsearchError(
            f"No threshold gives a precision of {min_precision:g} on {data.name}; the best is "
            f"{precision.max(initial=0):.2f}. Lower --min-precision, label more pairs, or train a model on them."
        )
    last = good[np.argmax(right[good])]  # Going lower without finding more only adds mistakes.
    threshold = min(1.0, float(cosines[order[last]]) - 1e-6)
    recall = right[last] / sum(row.value for row in data.rows)
    log.info(
        "On %s, the threshold %.4f has precision %.2f and recall %.2f.", data.name, threshold, precision[last], recall
    )
    return threshold
