"""Find the differences that an entailment model overlooks: in digits, units, symbols, names and word order."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from semsearch.mining.facts.wording import Wording, small_words
from semsearch.text import script_of

_UNIT_LETTERS = 4
_MIXED_CASE = re.compile("[a-z][A-Z][a-z]{0,2}").fullmatch  # As in mW and kBps.
_CLOCK = ("am", "pm", "a", "p", "st", "nd", "rd", "th")  # After a number, these mean the same in either case.

_ARTICLES = ("the", "a", "an")
_JOINERS = frozenset("and or und oder y o et ou e en i lub oraz и или و یا 和 或 与 と や".split())


def disagreement(left: Wording, right: Wording) -> str | None:
    """Return what differs, in words for the user, or None if these checks find nothing."""
    if reason := different_numbers(left, right) or _different_units(left, right):
        return reason
    if difference := _difference(*([*_symbols(side), *side.marks] for side in (left, right))):
        return f"the symbols differ: {difference}"
    if left.words == right.words:
        return None
    small = small_words(left, right)
    if names := _different_names(left, right, small):
        return f"the names differ: {names}"
    capitalised = set(left.written[1:]) & set(right.written[1:]) - set(left.words)
    phrases = moved(left.words, right.words, small, frozenset(map(str.casefold, capitalised)))
    return phrases and f"the word order differs: {phrases}"


def different_numbers(left: Wording, right: Wording) -> str | None:
    """Return how the numbers differ, if they do. This is the one check that also holds across languages."""
    difference = _difference(*(filter(None, map(_number, side.words)) for side in (left, right)))
    return difference and f"the numbers differ: {difference}"


def _number(word: str) -> str | None:
    if not word[-1].isdigit():
        return None
    return word.replace(",", "") if all(len(group.partition(".")[0]) == 3 for group in word.split(",")[1:]) else word


def _symbols(text: Wording) -> Iterator[str]:
    return (word for word in text.words if word == "!=" or (len(word) == 1 and not word.isalnum()))


def _different_units(left: Wording, right: Wording) -> str | None:
    """Return how the units differ: the short words after numbers. Case counts there, and in symbols like Co and CO."""
    small = small_words(left, right)
    one, other = (_units(side, small) for side in (left, right))
    for number in sorted(one.keys() & other.keys()):
        if difference := _difference(*({f"{number} {unit}" for unit in side[number]} for side in (one, other))):
            return f"the units differ: {difference}"
    spellings = [dict(zip(side.words, side.written, strict=True)) for side in (left, right)]
    differing = [(a, b) for word, a in spellings[0].items() if (b := spellings[1].get(word, a)) != a]
    symbols = [pair for pair in differing if not any(map(str.islower, pair)) or any(map(_MIXED_CASE, pair))]
    is_wholesale = any(len(a) > _UNIT_LETTERS and a[1:] != b[1:] for a, b in differing) or len(symbols) > 2
    return "the letter case differs: {} / {}".format(*symbols[0]) if symbols and not is_wholesale else None


def _units(text: Wording, small: frozenset[str]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for number, unit in pairwise(text.written):
        word = unit.casefold()
        if (key := _number(number)) and unit.isalpha() and len(unit) < _UNIT_LETTERS and word not in small - {"m", "s"}:
            found.setdefault(key, set()).add(word if word in _CLOCK else unit)
    return found


def _different_names(left: Wording, right: Wording, small: frozenset[str]) -> str | None:
    """Return the names that replace each other. A name has a capital, or is in another script than the text."""
    own = _own_words(left, right), _own_words(right, left)
    script = Counter(map(_script, (*left.words, *right.words))).most_common(1)[0][0]

    def is_name(word: str) -> bool:
        is_label = word.isupper() and word != "I"  # Plan A, the US.
        return is_label or (word != word.lower() and word.casefold() not in small) or _script(word) not in (script, "")

    names = [list(filter(is_name, words)) for words in own]
    return _difference(*names) if all(names) else None


def _own_words(text: Wording, other: Wording) -> list[str]:
    """List the words that only the first text has, as written. A plural is the same word."""
    theirs = {word.removesuffix("s") for word in other.words}
    return [word for word in text.written if word.casefold().removesuffix("s") not in theirs]


def _script(word: str) -> str:
    """Return a word's script. Hiragana counts as CJK, so that only Katakana marks a name in Japanese."""
    return script_of(word[0]).replace("hiragana", "cjk") if word[0].isalpha() else ""


def _difference(left: Iterable[str], right: Iterable[str]) -> str | None:
    if (one := Counter(left)) == (other := Counter(right)):
        return None
    return " / ".join(", ".join(sorted(side)[:4]) or "none" for side in (one - other, other - one))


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
