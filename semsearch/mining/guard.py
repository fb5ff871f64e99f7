"""Decide whether a close pair is safe to treat as one text."""

from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np
import regex
import Stemmer

from semsearch.mining.facts import different_numbers, disagreement, own_words
from semsearch.mining.lexicon import CASELESS, LANGUAGES
from semsearch.mining.space import Space
from semsearch.mining.wording import Wording, is_content, wording

TRANSLATION = "it is a translation"
_LONG_WORDS = 80
_CONTEXT = 8
_LANGUAGE_DOUBT = 4  # Log-likelihood by which a checked language may trail the best guess, as it does in short texts.
_SENTENCE_END = regex.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n\s*\n")
_SHORT_WORDS = 12
# How far apart replaced words may be, as a share of the distance between unrelated texts. With no capitals to
# show names, they must be synonyms. In a short text, each word carries more of the meaning.
_APART_IF_CASELESS, _APART_IF_SHORT, _APART = 0.15, 0.22, 0.65


class Guard:
    """When in doubt it objects: a pair sent to review costs a look, and a wrong removal loses a fact."""

    def __init__(self, space: Space, threshold: float) -> None:
        self._space, self._threshold = space, threshold
        self._cosine = lru_cache(maxsize=100_000)(self._measure)

    def objection(self, left: str, right: str, translations: bool = False) -> str | None:
        one, other = wording(left), wording(right)
        if one.words == other.words:
            return None if one.words else "the symbols differ"
        if (overlap := _overlap(one, other)) < 0.5 and _is_translation(left, right):
            return different_numbers(one, other) if translations else TRANSLATION
        if (language := _checked_language(left, right)) is None:
            return "the wording differs, in a language whose facts cannot be checked"
        if overlap < 0.25:
            return "the two share too few words to be checked"
        if max(len(one.words), len(other.words)) > _LONG_WORDS:
            return self._long_objection(left, right, language)
        return disagreement(one, other, language) or self._replacement(one, other, language)

    def _long_objection(self, left: str, right: str, language: str) -> str | None:
        """A long text's vector hides a changed sentence, so each change is judged by itself."""
        texts = [[wording(part) for part in _SENTENCE_END.split(text) if part.strip()] for text in (left, right)]
        keys = [[tuple(sentence.words) for sentence in text] for text in texts]
        for kind, *bounds in SequenceMatcher(None, keys[0], keys[1]).get_opcodes():
            if kind == "equal":
                continue
            one, other = _trimmed(_joined(texts[0][slice(*bounds[:2])]), _joined(texts[1][slice(*bounds[2:])]))
            if one.words == other.words:
                continue
            shown = " / ".join(" ".join(side.written[:12]) or "nothing" for side in (one, other))
            if not (one.words and other.words) or max(len(one.words), len(other.words)) > 4 * _LONG_WORDS:
                return f"a passage differs: {shown}"
            if reason := disagreement(one, other, language) or self._replacement(one, other, language):
                return reason
            if self._cosine(_text(one.written), _text(other.written)) < self._threshold:
                return f"a passage differs: {shown}"
        return None

    def _replacement(self, one: Wording, other: Wording, language: str) -> str | None:
        """Where a few words replace others, the rest makes the texts look alike. The words must be alike too."""
        own = [_replaced(one, other, language), _replaced(other, one, language)]
        if not all(own) or (language not in CASELESS and len(own[0]) + len(own[1]) > 2):
            return None
        is_short = len(one.words) <= _SHORT_WORDS and len(one.words) == len(other.words)
        apart = _APART_IF_CASELESS if language in CASELESS else _APART_IF_SHORT if is_short else _APART
        texts = [_text(words) for words in own]
        if any(self._space.encoder.unknown_shares(texts)) or self._cosine(*texts) < 1 - apart * self._space.spread:
            return f"a key word differs: {' / '.join(texts)}"
        return None

    def _measure(self, left: str, right: str) -> float:
        return float(np.dot(*self._space.exact([left, right])))


def _replaced(text: Wording, other: Wording, language: str) -> list[str]:
    """List the words with a meaning of their own that the other text lacks, in any form."""
    words = [word for word in own_words(text, other) if is_content(word, language)]
    if language in CASELESS or not words:
        return words
    stemmer = Stemmer.Stemmer(language, 0)
    stems = set(stemmer.stemWords(other.words))
    return [word for word in words if stemmer.stemWord(word) not in stems]


def _overlap(one: Wording, other: Wording) -> float:
    words = set(one.words), set(other.words)
    return 2 * len(words[0] & words[1]) / (len(words[0]) + len(words[1]))


@lru_cache(maxsize=256)
def _likelihoods(text: str) -> dict[str, float]:
    import py3langid

    return dict(py3langid.rank(text[:1000].lower() if text.isupper() else text[:1000]))


def _checked_language(left: str, right: str) -> str | None:
    one, other = _likelihoods(left), _likelihoods(right)
    likelihoods = {name: (one[name] + other[name]) / 2 for name in one}
    language = max(LANGUAGES, key=likelihoods.__getitem__)
    return language if likelihoods[language] > max(likelihoods.values()) - _LANGUAGE_DOUBT else None


def _is_translation(left: str, right: str) -> bool:
    """Whether two languages explain the pair far better than any one does."""
    one, other = _likelihoods(left), _likelihoods(right)
    return max(one.values()) + max(other.values()) - max(one[name] + other[name] for name in one) > 2 * _LANGUAGE_DOUBT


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

    start = shared(one.words, other.words)
    end = -shared(one.words[start:][::-1], other.words[start:][::-1]) or None
    return Wording(one.written[start:end], one.words[start:end]), Wording(
        other.written[start:end], other.words[start:end]
    )


def _text(words: list[str]) -> str:
    return str(regex.sub(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}]) (?!\p{Latin})", "", " ".join(words)))
