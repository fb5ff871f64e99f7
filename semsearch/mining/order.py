"""Tell a change of word order that changes who does what from one that only moves a phrase."""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from semsearch.mining.lexicon import JOINERS
from semsearch.mining.wording import is_content

_ARTICLES = ("the", "a", "an")


class _Phrase(NamedTuple):
    """Words that both texts have in a row, and where they start in each."""

    left: int
    right: int
    words: list[str]


def swapped(left: list[str], right: list[str], language: str) -> str | None:
    """Return two phrases whose exchange may matter, if there are any.

    Neighbours may trade places, as in `in 2009 he left` and `he left in 2009`, and so may the members
    of a list. Phrases that swap around a third, or amid other moves, may not.
    """
    left, right = (["", *(w for w in words if language != "en" or w not in _ARTICLES), ""] for words in (left, right))
    for first, last in combinations(_shared_phrases(left, right), 2):
        if first.right > last.right and _matters(first, last, left, right, language):
            return f"{' '.join(first.words)} / {' '.join(last.words)}"
    return None


def _matters(first: _Phrase, last: _Phrase, left: list[str], right: list[str], language: str) -> bool:
    between = left[first.left + len(first.words) : last.left], right[last.right + len(last.words) : first.right]
    pivots = set(between[0]).intersection(between[1])
    same_before = left[first.left - 1] == right[last.right - 1]
    same_after = left[last.left + len(last.words)] == right[first.right + len(first.words)]
    content = [[is_content(word, language) for word in phrase.words] for phrase in (first, last)]
    if not all(map(any, content)):  # from Paris to London; to Paris from London
        return not any(map(any, content)) and same_before and same_after and bool(pivots) and between[0] == between[1]
    if pivots:
        return not pivots <= JOINERS
    if not any(between) and all(map(all, content)) and sorted(left) == sorted(right):  # milk chocolate; chocolate milk
        return True
    return not (same_before or same_after)


def _shared_phrases(left: list[str], right: list[str]) -> list[_Phrase]:
    """Cover the texts with their shared phrases, the longest first. Both begin and end with an empty word."""
    places = defaultdict(list)
    for there, word in enumerate(right[1:-1], 1):
        places[word].append(there)
    lengths: dict[tuple[int, int], int] = {}
    for at in range(len(left) - 2, 0, -1):
        for there in places[left[at]]:
            lengths[at, there] = 1 + lengths.get((at + 1, there + 1), 0)
    phrases, taken = [], (set[int](), set[int]())
    for at, there in sorted(lengths, key=lambda start: (-lengths[start], abs(start[0] - start[1]))):
        size = 0
        while size < lengths[at, there] and at + size not in taken[0] and there + size not in taken[1]:
            taken[0].add(at + size)
            taken[1].add(there + size)
            size += 1
        if size:
            phrases.append(_Phrase(at, there, left[at : at + size]))
    return sorted(phrases)
