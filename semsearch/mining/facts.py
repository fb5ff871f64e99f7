"""Find where two texts that embed alike say different things: numbers, negation, names and word order."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from semsearch.mining import lexicon
from semsearch.mining.order import swapped
from semsearch.mining.wording import Wording, is_content


def disagreement(left: Wording, right: Wording, language: str) -> str | None:
    """Return what differs, in words for the user, or None if these checks find nothing."""
    for what, facts in (("numbers", _numbers), ("negation", _negations), ("symbols", _symbols)):
        if difference := _difference(*(Counter(facts(side.words, language)) for side in (left, right))):
            return f"the {what} differ{'s' * (what == 'negation')}: {difference}"
    own = own_words(left, right), own_words(right, left)
    if opposite := _opposites(*own):
        return f"the negation differs: {opposite}"
    names = Counter(_names(left, right, language)), Counter(_names(right, left, language))
    # A capital on the first word shows a name only if it has taken another word's place.
    if not all(any(is_content(word, language) for word in side) for side in own):
        for found, side in zip(names, (left, right), strict=True):
            found.pop(side.written[0] if side.written[0].istitle() else "", None)
    if difference := _difference(*names):
        return f"the names differ: {difference}"
    if phrases := swapped(left.words, right.words, language):
        return f"the word order differs: {phrases}"
    if difference := _moved_facts(left.words, right.words, language):
        return difference
    for groups in lexicon.CHOICES:
        for one, other in (groups, groups[::-1]):
            if (ours := one.intersection(own[0])) and (theirs := other.intersection(own[1])):
                return f"a key word differs: {min(ours)} / {min(theirs)}"
    contrasts = [Counter(word for word in side if word in lexicon.CONTRASTS) for side in own]
    if all(contrasts):
        return f"a key word differs: {_difference(*contrasts)}"
    return None


def different_numbers(left: Wording, right: Wording) -> str | None:
    """The one check that holds between two languages."""
    difference = _difference(*(Counter(word for word in side.words if word[-1].isdigit()) for side in (left, right)))
    return difference and f"the numbers differ: {difference}"


def own_words(text: Wording, other: Wording) -> list[str]:
    """List the words that only the first text has. A plural is the same word."""
    theirs = {word.removesuffix("s") for word in other.words}
    return [word for word in text.words if word.removesuffix("s") not in theirs]


def _number(word: str) -> str | None:
    if word[-1].isdigit():
        groups = word.split(",")[1:]
        return word.replace(",", "") if all(len(group.partition(".")[0]) == 3 for group in groups) else word
    return lexicon.NUMBERS.get(word) or (word if lexicon.OTHER_NUMBER.match(word) else None)


def _numbers(words: list[str], language: str) -> Iterator[str]:
    return filter(None, map(_number, words))


def _is_negation(word: str, language: str) -> bool:
    if word in lexicon.NEGATIONS:
        return (word, language) not in (("no", "pt"), ("mai", "fr"), ("pas", "nl"))
    return bool(lexicon.NEGATING_FORM.search(word))


def _negations(words: list[str], language: str) -> Iterator[str]:
    return ("a negation" for word in words if _is_negation(word, language))


def _symbols(words: list[str], language: str) -> Iterator[str]:
    return (word for word in words if word == "!=" or (len(word) == 1 and not word.isalnum()))


def _opposites(left: list[str], right: list[str]) -> str | None:
    for words, others in ((left, set(right)), (right, set(left))):
        for word in words:
            for prefix in lexicon.NEGATING_PREFIXES:
                if (
                    word.startswith(prefix)
                    and len(stem := word.removeprefix(prefix)) > 1 + word.isascii()
                    and stem in others
                ):
                    return f"{stem} / {word}"
    return None


def _names(text: Wording, other: Wording, language: str) -> Iterator[str]:
    """A capital marks a name, and so does Latin script or katakana among Chinese, Japanese or Persian."""
    own = set(own_words(text, other))
    for place, (written, word) in enumerate(zip(text.written, text.words, strict=True)):
        is_foreign = language in lexicon.CASELESS and (word.isascii() or "ァ" <= word[0] <= "ヺ")
        is_label = written.isupper() and written != "I" and place > 0  # Plan A, the US.
        if word in own and (is_label or is_foreign or (written != written.lower() and is_content(word, language))):
            yield written


def _moved_facts(left: list[str], right: list[str], language: str) -> str | None:
    """The same numbers and negations may belong to other things: 10 MB and 10 GB."""
    own = set(left) - set(right), set(right) - set(left)

    def units(words: list[str], unshared: set[str]) -> dict[str | None, str]:
        pairs = pairwise(words)
        return {
            _number(a): b for a, b in pairs if _number(a) and b in unshared and (b == "am" or is_content(b, language))
        }

    first, second = units(left, own[0]), units(right, own[1])
    for number in first.keys() & second.keys():
        if first[number].removesuffix("s") != second[number].removesuffix("s"):
            return f"the numbers differ: {number} {first[number]} / {number} {second[number]}"

    def negated(words: list[str]) -> list[str]:
        shared = [
            w for w in words if _is_negation(w, language) or (w in left and w in right and is_content(w, language))
        ]
        return [
            b
            for a, b in zip(shared, [*shared[1:], ""], strict=False)
            if _is_negation(a, language) and not _is_negation(b, language)
        ]

    return (
        "the negation differs: it applies to other words" if sorted(negated(left)) != sorted(negated(right)) else None
    )


def _difference(left: Counter[str], right: Counter[str]) -> str | None:
    if left == right:
        return None
    return " / ".join(", ".join(list(side)[:4]) or "none" for side in (left - right, right - left))
