"""Make training pairs out of a passage: short crops of it as queries, and what is left of it as their answer."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import regex

from semsearch.index import IndexedPassage
from semsearch.sources import Example
from semsearch.text import UNSPACED

_WORD = regex.compile(
    rf"(?:[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}]{{1,2}}|{UNSPACED}{{1,5}}|[^\s{UNSPACED}]{{1,24}})\s*", regex.V1
)
_CROPS, _CROP_WORDS, _VIEW_WORDS = 3, (6, 18), 90
_HEADING_SHARE = 0.5  # How often the heading takes the place of one crop.
_CUT_SHARE = 0.7  # How often a crop is taken out of the passage. If it never were, the model would only match words.
_START_SHARE = 0.6
_QUESTION_WEIGHT, _MOST_QUESTIONS = 2, 3
FEWEST_WORDS = 8


@dataclass(slots=True)
class Lesson:
    """A passage to learn from."""

    id: str
    text: str
    """With its heading in front."""
    heading: str
    questions: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, passage: IndexedPassage) -> "Lesson":
        heading, text = passage.heading or "", passage.text.strip()
        if heading and 0 <= (at := text.find(heading)) < 10:  # It may follow a few marks, as in Markdown.
            return cls(passage.id, text[at:], heading)
        return cls(passage.id, f"{heading}\n{text}".lstrip(), heading)

    @property
    def words(self) -> list[str]:
        """Each with the space after it. In scripts without spaces, a few characters stand in for a word."""
        return list(_WORD.findall(self.text))


def draw_pairs(lesson: Lesson, rng: random.Random) -> list[Example]:
    """Return a passage's queries for one step. They all have the same partner, which is therefore run once."""
    words = lesson.words
    spans = [_span(len(words), rng.randint(*_CROP_WORDS), rng) for _ in range(_CROPS)]
    if lesson.heading and rng.random() < _HEADING_SHARE:
        spans[-1] = range(len(_WORD.findall(lesson.heading)))
    cut = {at for span in spans if rng.random() < _CUT_SHARE for at in span}
    rest = [word for at, word in enumerate(words) if at not in cut]
    rest = rest if len(rest) > 2 * FEWEST_WORDS else words
    start = 0 if rng.random() < _START_SHARE else rng.randrange(max(1, len(rest) - _VIEW_WORDS + 1))
    questions = rng.sample(lesson.questions, min(len(lesson.questions), _MOST_QUESTIONS)) * _QUESTION_WEIGHT
    view = _joined(rest[start : start + _VIEW_WORDS])
    return [Example(query, view) for query in (*(_joined(words[own.start : own.stop]) for own in spans), *questions)]


def held_out_crop(lesson: Lesson, rng: random.Random) -> tuple[str, str]:
    """Return a crop, and the whole passage without it."""
    words = lesson.words
    span = _span(len(words), _CROP_WORDS[1], rng)
    return _joined(words[span.start : span.stop]), _joined([*words[: span.start], *words[span.stop :]])


def _span(count: int, length: int, rng: random.Random) -> range:
    """A crop takes at most half of a passage."""
    length = max(1, min(length, count // 2))
    start = rng.randrange(max(1, count - length + 1))
    return range(start, start + length)


def _joined(words: Sequence[str]) -> str:
    return "".join(words).strip()
