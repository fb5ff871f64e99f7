"""Decide whether two close texts say the same: by rules first, and then by an entailment model, the judge."""

import json
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import cached_property

import numpy as np
import regex

from semsearch.devices import Hardware
from semsearch.encoding import Model, Reranker
from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.mining.facts.rules import different_numbers, disagreement
from semsearch.mining.facts.wording import Wording, wording
from semsearch.text import differ_in_language

Claim = tuple[str, str]
"""Two texts that are claimed to follow from each other."""
_ENTAILED = 0.35  # The lowest probability of entailment, among three classes. Chosen on dev pairs.

TRANSLATION = "it is a translation"
_LONG_WORDS = 80
_CONTEXT = 8
_SENTENCE_END = regex.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n\s*\n")


class Judge:
    """An entailment model with a cache of its verdicts. It is loaded for the first claim."""

    def __init__(self, model: PathLike, hardware: Hardware, trust_remote_code: bool) -> None:
        self._name, self._hardware, self._trust_remote_code = model, hardware, trust_remote_code
        self.verdicts: dict[Claim, bool] = {}

    def consider(self, claims: Iterable[Claim]) -> None:
        """Judge new claims. The direction from the shorter text goes first, as most claims that fail do so there."""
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


def required_claims(left: str, right: str, translations: bool = False) -> str | list[Claim]:
    """Return why two texts differ, or else the claims that the judge must confirm. Equal words need none."""
    one, other = wording(left), wording(right)
    if not (one.words and other.words):
        return "the symbols differ"
    if _overlap(one, other) < 0.5 and differ_in_language(left, right):
        return different_numbers(one, other) or [(left, right)] if translations else TRANSLATION
    if max(len(one.words), len(other.words)) > _LONG_WORDS:
        return _long_conditions(left, right)
    return disagreement(one, other) or ([] if one.words == other.words else [(left, right)])


def objections(pairs: Sequence[Claim], judge: Judge, translations: bool = False) -> list[str | None]:
    """Return for each pair the reason why its texts may differ, or None if they say the same."""
    needs = [required_claims(*pair, translations) for pair in pairs]
    judge.consider(claim for own in needs if not isinstance(own, str) for claim in own)
    return [own if isinstance(own, str) else failed_claim(own, judge) for own in needs]


def failed_claim(claims: list[Claim], judge: Judge) -> str | None:
    """If the judge has rejected one of the claims, return a reason that names its differing words."""
    if not (failed := next((claim for claim in claims if judge.verdicts.get(claim) is False), None)):
        return None
    one, other = map(wording, failed)
    own = [[w for w in a.written if w.casefold() not in b.words] for a, b in ((one, other), (other, one))]
    return "the meaning may differ" + f": {_shown(*own)}" * any(own)


def _long_conditions(left: str, right: str) -> str | list[Claim]:
    """Compare long texts by their changed sentences, since a model overlooks one change among many sentences."""
    texts = [[wording(part) for part in _SENTENCE_END.split(text) if part.strip()] for text in (left, right)]
    if difference := disagreement(*(Wording([], [], wording(text).marks) for text in (left, right))):
        return difference
    keys, claims = [[tuple(sentence.words) for sentence in text] for text in texts], []
    for kind, *bounds in SequenceMatcher(None, keys[0], keys[1]).get_opcodes():
        sides = texts[0][slice(*bounds[:2])], texts[1][slice(*bounds[2:])]
        for one, other in zip(*sides, strict=True) if kind == "equal" else [_trimmed(*map(_joined, sides))]:
            if one == other:
                continue
            if not (one.words and other.words) or max(len(one.words), len(other.words)) > 2 * _LONG_WORDS:
                return f"a passage differs: {_shown(one.written, other.written)}"
            if reason := disagreement(one, other):
                return reason
            claims += [(_text(one.written), _text(other.written))] * (one.words != other.words)
    return claims


def _overlap(one: Wording, other: Wording) -> float:
    words = set(one.words), set(other.words)
    return 2 * len(words[0] & words[1]) / (len(words[0]) + len(words[1]))


def _shown(one: list[str], other: list[str]) -> str:
    return " / ".join(_text(side[:12]) or "nothing" for side in (one, other))


def _joined(sentences: list[Wording]) -> Wording:
    return Wording(
        [word for each in sentences for word in each.written], [word for each in sentences for word in each.words]
    )


def _trimmed(one: Wording, other: Wording) -> tuple[Wording, Wording]:
    """Drop the words with which both begin and end, but for a few."""

    def shared(left: list[str], right: list[str]) -> int:
        count = next(
            (at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), min(len(left), len(right))
        )
        return max(0, count - _CONTEXT)

    start = shared(one.written, other.written)
    end = -shared(one.written[start:][::-1], other.written[start:][::-1]) or None
    return Wording(one.written[start:end], one.words[start:end]), Wording(
        other.written[start:end], other.words[start:end]
    )


def _text(words: list[str]) -> str:
    return str(regex.sub(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}]) (?!\p{Latin})", "", " ".join(words)))
