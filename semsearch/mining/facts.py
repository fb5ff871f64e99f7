"""Find the differences that an entailment model overlooks: in digits, units, symbols, names and word order."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from semsearch.mining.order import moved
from semsearch.mining.wording import Wording, small_words

_UNIT_LETTERS = 4
_MIXED_CASE = re.compile("[a-z][A-Z][a-z]{0,2}").fullmatch  # As in mW and kBps.
_CLOCK = ("am", "pm", "a", "p", "st", "nd", "rd", "th")  # After a number, these mean the same in either case.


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
    """The one check that holds between two languages."""
    difference = _difference(*(filter(None, map(_number, side.words)) for side in (left, right)))
    return difference and f"the numbers differ: {difference}"


def _number(word: str) -> str | None:
    if not word[-1].isdigit():
        return None
    return word.replace(",", "") if all(len(group.partition(".")[0]) == 3 for group in word.split(",")[1:]) else word


def _symbols(text: Wording) -> Iterator[str]:
    return (word for word in text.words if word == "!=" or (len(word) == 1 and not word.isalnum()))


def _different_units(left: Wording, right: Wording) -> str | None:
    """A short word after a number is its unit. There, and in symbols such as Co and CO, the letter case counts."""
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
    """Find a name in another's place. A capital marks one, and so does another script than the text's own."""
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
    """Japanese writes its own words in two scripts, and foreign names in a third."""
    return unicodedata.name(word[0], "").partition(" ")[0].replace("HIRAGANA", "CJK") if word[0].isalpha() else ""


def _difference(left: Iterable[str], right: Iterable[str]) -> str | None:
    if (one := Counter(left)) == (other := Counter(right)):
        return None
    return " / ".join(", ".join(sorted(side)[:4]) or "none" for side in (one - other, other - one))
