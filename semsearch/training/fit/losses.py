"""Fit sentence-transformers' losses to the shape of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from sentence_transformers.sentence_transformer import losses
from sentence_transformers.util import cos_sim

from semsearch.choices import Loss
from semsearch.encoding.networks import to_device
from semsearch.errors import SemsearchError
from semsearch.sources import Example, Examples, Shape
from semsearch.text import detect_languages
from semsearch.training.fit.learner import Learner
from semsearch.training.fit.negatives import Positives
from semsearch.training.settings import Settings

_FITTING: dict[Shape, list[Loss]] = {  # The first of each is the default.
    "scored pairs": ["cosent", "cosine"],
    "labelled pairs": ["contrastive", "cosent", "cosine"],
    "pairs": ["mnrl", "distil", "triplet"],
    "triplets": ["mnrl", "triplet"],
    "retrieval": ["mnrl", "triplet"],
}
_DISTIL_WEIGHT, _LANGUAGE_SAMPLE = 2, 200
_MARGINS = {"triplet": 0.25, "contrastive": 0.5}  # As shares of the distance between unrelated texts.


def choose_losses(sets: Sequence[Examples], settings: Settings) -> list[Loss]:
    for data in sets:
        if settings.loss not in ("auto", *_FITTING[data.shape]):
            raise SemsearchError(
                f"{data.name} holds {data.shape}, which --loss {settings.loss} cannot learn from. "
                f"Use {' or '.join(_FITTING[data.shape])}, or auto, which picks a loss for each data set."
            )
    if settings.hard_negatives and all(data.has_values for data in sets):
        raise SemsearchError("--hard-negatives is for pairs, triplets and retrieval, not for scores or labels.")
    can_distil = not settings.dense and settings.pooling == "auto"
    if settings.loss == "distil" and not (can_distil and all(_english_side(data) is not None for data in sets)):
        raise SemsearchError("--loss distil needs translations from or into English, and no --dense or --pooling.")

    def usual(data: Examples) -> Loss:
        return "distil" if can_distil and _english_side(data) is not None else _FITTING[data.shape][0]

    return [usual(data) if settings.loss == "auto" else settings.loss for data in sets]


def _english_side(data: Examples) -> int | None:
    """If a set's pairs are translations between English and other languages, return which of their texts is English."""
    if data.shape != "pairs" or not data.is_symmetric:
        return None
    sample = data.rows[:: 1 + len(data.rows) // _LANGUAGE_SAMPLE]
    shares = [detect_languages([row.texts[side] for row in sample]).count("en") / len(sample) for side in (0, 1)]
    return int(np.argmax(shares)) if min(shares) < 0.1 and max(shares) > 0.5 else None


def teacher_vectors(sets: Sequence[Examples], learner: Learner) -> dict[tuple[str, ...], np.ndarray]:
    """Return, for each translation pair, the base's vector of its English text."""
    pairs = {
        row.texts[:2]: row.texts[side]
        for data in sets
        if (side := _english_side(data)) is not None
        for row in data.rows
    }
    return dict(zip(pairs, learner.encode(list(pairs.values())).astype(np.float16), strict=True))


def refuse_unreachable_margin(settings: Settings, learner: Learner) -> None:
    if (settings.margin or 0) > 2 and (settings.distance == "cosine" or learner.is_normalised):
        cause = "cosine distances" if settings.distance == "cosine" else f"distances under {learner.name}'s Normalize"
        raise SemsearchError(f"A margin of {settings.margin:g} can never be met: {cause} are at most 2. Lower it.")


@dataclass(frozen=True, slots=True)
class BatchLoss:
    learner: Learner
    positives: Positives
    settings: Settings
    spread: float
    teacher: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)
    _made: dict[Loss, Any] = field(default_factory=dict, init=False)

    @property
    def scale(self) -> float:
        return self.settings.scale or round(20 / self.spread)

    def margin(self, loss: Loss) -> float:
        return round(_MARGINS[loss] * self.spread, 2) if self.settings.margin is None else self.settings.margin

    def __call__(self, loss: Loss, data: Examples, rows: list[Example]) -> Any:
        anchors = [row.anchor for row in rows]
        others = [row.partner for row in rows] + [text for row in rows for text in row.negatives]
        vectors = self.learner.embed([(t, data.roles[0]) for t in anchors] + [(t, data.roles[1]) for t in others])
        left, right = vectors[: len(rows)], vectors[len(rows) :]
        with torch.autocast(vectors.device.type, enabled=False):  # Half precision is too coarse for scaled cosines.
            if data.has_values:
                values = to_device([row.value for row in rows], vectors.device, np.float32)
                if loss not in self._made:  # A new one would check its labels again, which waits for the GPU.
                    self._made[loss] = self._of_values(loss)
                return self._made[loss].compute_loss_from_embeddings([left, right], values)
            ignored = self.positives.false_negatives(anchors, others)
            if loss == "triplet":
                return self._triplet(rows, left, right, ignored)
            forwards = self._ranking(left, right, ignored)
            if not data.is_symmetric:
                return forwards
            back = self.positives.false_negatives(others[: len(rows)], anchors)
            both_ways = (forwards + self._ranking(right[: len(rows)], left, back)) / 2
            return both_ways + self._distilling(rows, left, right[: len(rows)]) if loss == "distil" else both_ways

    def _distilling(self, rows: list[Example], left: Any, right: Any) -> Any:
        """Pull both texts of a pair towards where the base had the English one."""
        targets = to_device(np.array([self.teacher[row.texts[:2]] for row in rows]), left.device, np.float32)
        loss = losses.EmbedDistillLoss(None, distance_metric="cosine")
        return _DISTIL_WEIGHT * loss.compute_loss_from_embeddings([left, right], [targets, targets])

    def _of_values(self, loss: Loss) -> Any:
        if loss == "contrastive":
            distance = getattr(losses.SiameseDistanceMetric, self.settings.distance.upper(), None)
            distance = distance or losses.SiameseDistanceMetric.COSINE_DISTANCE
            return losses.ContrastiveLoss(None, distance, self.margin(loss))
        return losses.CoSENTLoss(None, self.scale) if loss == "cosent" else losses.CosineSimilarityLoss(None)

    def _ranking(self, anchors: Any, candidates: Any, ignored: np.ndarray) -> Any:
        def similarity(left: Any, right: Any) -> Any:
            return _cosines(left, right, ignored)

        loss = losses.MultipleNegativesRankingLoss(None, self.scale, similarity)
        return loss.compute_loss_from_embeddings([anchors, candidates], None)

    def _triplet(self, rows: list[Example], anchors: Any, others: Any, ignored: np.ndarray) -> Any:
        """Each negative makes a triplet. A row with none takes the closest text of the batch that is not its own."""
        ignored = ignored | np.eye(len(anchors), len(others), dtype=bool)
        owners = [place for place, row in enumerate(rows) for _ in row.negatives]
        lacking = [place for place, row in enumerate(rows) if not row.negatives and not ignored[place].all()]
        if not (owners or lacking):
            return 0 * anchors.sum()
        rivals = _cosines(anchors, others, ignored).argmax(1)[to_device(lacking, anchors.device)]
        places, negatives = (
            to_device(owners + lacking, anchors.device),
            torch.cat([others[len(rows) :], others[rivals]]),
        )
        distance = getattr(losses.TripletDistanceMetric, self.settings.distance.upper())
        loss = losses.TripletLoss(None, distance, self.margin("triplet"))
        return loss.compute_loss_from_embeddings([anchors[places], others[places], negatives], None)


def _cosines(left: Any, right: Any, ignored: np.ndarray) -> Any:
    return cos_sim(left, right).masked_fill(to_device(ignored, left.device, bool), -torch.inf)
