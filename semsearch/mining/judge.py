"""Ask an entailment model whether two texts say the same."""

import json
import os
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from semsearch.encoding.devices import Hardware
from semsearch.encoding.models import Model
from semsearch.encoding.reranker import Reranker
from semsearch.errors import SemsearchError

Claim = tuple[str, str]
"""Two texts of which each is to follow from the other."""
_ENTAILED = 0.35  # Chosen on dev pairs. The rest of the probability is shared between two other answers.


class Judge:
    """The model is loaded for the first claim, and no claim is judged twice."""

    def __init__(self, model: str | os.PathLike[str], hardware: Hardware, trust_remote_code: bool) -> None:
        self._name, self._hardware, self._trust_remote_code = model, hardware, trust_remote_code
        self.verdicts: dict[Claim, bool] = {}

    def consider(self, claims: Iterable[Claim]) -> None:
        """Add to `verdicts`. Most claims that fail do so in the direction from the shorter text, which goes first."""
        new = [claim for claim in dict.fromkeys(claims) if claim not in self.verdicts]
        holding = new
        for longer_first in (False, True):
            pairs = [
                tuple(sorted(claim, key=lambda text: (len(text), text), reverse=longer_first)) for claim in holding
            ]
            holding = [claim for claim, holds in zip(holding, self._entails(pairs), strict=True) if holds]
        self.verdicts |= dict.fromkeys(new, False) | dict.fromkeys(holding, True)

    def _entails(self, pairs: list[tuple[str, ...]]) -> np.ndarray:
        if not pairs:
            return np.empty(0, bool)
        logits = self._model.whole_logits(pairs)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds[:, self._entailment] / odds.sum(axis=1) > _ENTAILED)

    @cached_property
    def _model(self) -> Reranker:
        self._entailment  # noqa: B018 (a model of another kind is refused before it is exported)
        return Reranker(self._name, self._hardware, self._trust_remote_code)

    @cached_property
    def _entailment(self) -> int:
        labels = json.loads((Model.resolve(self._name).files() / "config.json").read_bytes()).get("id2label", {})
        if not (places := [int(place) for place, label in labels.items() if label.lower() == "entailment"]):
            raise SemsearchError(f"{self._name} has no label 'entailment'. --judge takes a model for inference (NLI).")
        return places[0]
