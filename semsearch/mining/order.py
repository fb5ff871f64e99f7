"""Tell a change of word order that changes who does what from one that only moves a phrase."""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

_ARTICLES = ("the", "a", "an")
_JOINERS = frozenset("and or und oder y o et ou e en i lub oraz и или و یا 和 或 与 と や".split())


class _Phrase(NamedTuple):
    """Words that both texts have in a row, and where they start in each."""

    left: int
    right: int
    words: list[str]


def moved(left: list[str], right: list[str], small: frozenset[str], names: frozenset[str]) -> str | None:
    """Return a phrase or two whose new places may matter, if there are any.

    A phrase may move to either end of the text, or along with its preposition, and the two members of a list may
    trade places. Phrases may not swap around a third.
    """
    skipped = _ARTICLES if "the" in small or "of" in small else ()
    left, right = (["", *(word for word in words if word not in skipped), ""] for words in (left, right))
    phrases, listed = _shared_phrases(left, right), set()
    for first, last in combinations(phrases, 2):
        if first.right < last.right:
            continue
        between = left[first.left + len(first.words) : last.left], right[last.right + len(last.words) : first.right]
        same_before = left[first.left - 1] == right[last.right - 1]
        same_after = left[last.left + len(last.words)] == right[first.right + len(first.words)]
        is_exchange = same_before and same_after and between[0] == between[1]
        content = [not small.issuperset(phrase.words) for phrase in (first, last)]
        if not all(content):  # from Paris to London; to Paris from London
            matters = not any(content) and is_exchange and bool(between[0])
        elif is_exchange and between[0] and _JOINERS.issuperset(between[0]):
            matters = False
            listed |= {first.left, last.left}
        elif (
            not any(between) and sorted(left) == sorted(right) and (small | names).isdisjoint(first.words + last.words)
        ):
            matters = True  # milk chocolate; chocolate milk. But the River Thames is the Thames River.
        else:
            matters = not set(between[0]).isdisjoint(between[1]) or not (same_before or same_after)
        if matters:
            return f"{' '.join(first.words)} / {' '.join(last.words)}"
    for at, there, words in _displaced([p for p in phrases if not small.issuperset(p.words) and p.left not in listed]):
        is_at_an_end = "" in (left[at - 1], right[there - 1], left[at + len(words)], right[there + len(words)])
        if not (is_at_an_end or words[0] in small or {left[at - 1], right[there - 1]} <= small):
            return " ".join(words)
    return None


def _displaced(phrases: list[_Phrase]) -> list[_Phrase]:
    """Return the phrases that are not among the most words that have kept their order."""
    chains: list[tuple[int, list[_Phrase]]] = []
    for phrase in phrases:
        size, chain = max((each for each in chains if each[1][-1].right < phrase.right), default=(0, []))
        chains.append((size + len(phrase.words), [*chain, phrase]))
    staying = max(chains, default=(0, []))[1]
    return [phrase for phrase in phrases if phrase not in staying]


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
