"""Find out what it would take for a close pair to count as one text."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np
import regex

from semsearch.mining.facts import different_numbers, disagreement
from semsearch.mining.judge import Claim, Judge
from semsearch.mining.wording import Wording, wording

TRANSLATION = "it is a translation"
_LONG_WORDS = 80
_CONTEXT = 8
_TWO_LANGUAGES = 8  # Log-likelihood by which two languages must explain a pair better than any one does.
_SENTENCE_END = regex.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n\s*\n")


def conditions(left: str, right: str, translations: bool = False) -> str | list[Claim]:
    """Return why the two are not the same, or else what the judge must confirm. Equal words need no judge."""
    one, other = wording(left), wording(right)
    if not (one.words and other.words):
        return "the symbols differ"
    if _overlap(one, other) < 0.5 and _is_translation(left, right):
        return different_numbers(one, other) or [(left, right)] if translations else TRANSLATION
    if max(len(one.words), len(other.words)) > _LONG_WORDS:
        return _long_conditions(left, right)
    return disagreement(one, other) or ([] if one.words == other.words else [(left, right)])


def objections(pairs: Sequence[Claim], judge: Judge, translations: bool = False) -> list[str | None]:
    """Say of each pair why it may not count as one text, or None. Removal needs evidence, so doubt is a reason."""
    needs = [conditions(*pair, translations) for pair in pairs]
    judge.consider(claim for own in needs if not isinstance(own, str) for claim in own)
    return [own if isinstance(own, str) else doubt(own, judge) for own in needs]


def doubt(claims: list[Claim], judge: Judge) -> str | None:
    """Name the words of the first claim that the judge has turned down."""
    if not (failed := next((claim for claim in claims if judge.verdicts.get(claim) is False), None)):
        return None
    one, other = map(wording, failed)
    own = [[w for w in a.written if w.casefold() not in b.words] for a, b in ((one, other), (other, one))]
    return "the meaning may differ" + f": {_shown(*own)}" * any(own)


def _long_conditions(left: str, right: str) -> str | list[Claim]:
    """A model overlooks one changed sentence among many, so each change is judged by itself."""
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


@lru_cache(maxsize=200_000)
def _likelihoods(text: str) -> np.ndarray:
    """Return how far each language trails the likeliest, in a byte."""
    import py3langid

    scores = np.array([score for _, score in sorted(py3langid.rank(text.lower() if text.isupper() else text))])
    return np.asarray(np.ceil(scores.max() - scores).clip(max=127), np.uint8)


def _is_translation(left: str, right: str) -> bool:
    return bool((_likelihoods(left[:1000]) + _likelihoods(right[:1000])).min() > _TWO_LANGUAGES)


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
