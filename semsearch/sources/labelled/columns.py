"""Find which columns of a table hold what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from semsearch.errors import SemsearchError
from semsearch.sequences import listed
from semsearch.sources.tables.grid import column_key
from semsearch.sources.tables.read import Table, cell_text
from semsearch.sources.tables.rows import shares_of_words

_SIDE = "(sentence|sent|text|question|q|s)"
_LEFT = re.compile(f"{_SIDE}[1a]|left|source|src")
_RIGHT = re.compile(f"{_SIDE}[2b]|right|target|tgt|translation|paraphrase")
_VAGUE = re.compile("source|src|target|tgt")
_ANCHOR = re.compile("anchor|query|question|premise")
_POSITIVE = re.compile("pos|positives?|entailment")
_ANSWER = re.compile("answers?|response|passage|document|hypothesis")
_NEGATIVE = re.compile(r"(hard)?(neg|negative|contradiction)s?\d*")
_SCORE = re.compile("(similarity|relatedness)(score)?|scores?|sim")
_LABEL = re.compile("labels?|(is)?(duplicate|paraphrase|match|similar|relevant)")
_LANGUAGE = re.compile("[a-z]{2,3}|english")
_ID = re.compile(r"(?i:(.*[\W_])?(q|p|doc|pair)?(id|idx|index)[\W_]?\d*|unnamed.*)|.*[a-z]I[dD]")
_VERDICT = re.compile("label|score|rating|grade|correct|relevan|verdict", re.IGNORECASE)
_SMALL_NUMBER = re.compile(r"-?\d{1,3}([.,]\d+)?")
_YES_OR_NO = {"yes", "no", "y", "n", "true", "false"}
_FEW_VALUES = 5


@dataclass(frozen=True, slots=True)
class ColumnHints:
    """What the user has said about the columns."""

    anchor: str | None = None
    positive: str | None = None
    negative: Sequence[str] = ()
    score: str | None = None
    label: str | None = None
    positive_label: str | None = None


@dataclass(frozen=True, slots=True)
class ColumnRoles:
    """The columns that hold each part of an example."""

    anchor: str
    partner: str
    negatives: list[str]
    score: str | None
    label: str | None
    is_symmetric: bool

    @property
    def names(self) -> list[str]:
        return [self.anchor, self.partner, *self.negatives, *filter(None, [self.score, self.label])]


class ColumnsError(SemsearchError):
    """A table's columns or labels are unclear. `advice` names options of `train` and `eval`, and `cause` does not."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}. {advice}." if advice else cause)
        self.cause = cause


def find_columns(table: Table, hints: ColumnHints) -> ColumnRoles:
    """Assign the columns by the user's options, then by their usual names, then by elimination."""
    negatives = [table.require(name) for name in listed(hints.negative)]
    anchor, partner, score, label = (
        table.require(name) if name else None for name in (hints.anchor, hints.positive, hints.score, hints.label)
    )
    free = [name for name in table.columns if name not in (anchor, partner, score, label, *negatives)]

    def take(option: str, *patterns: re.Pattern[str]) -> str | None:
        for pattern in patterns:
            if len(names := _matching(free, pattern)) > 1:
                raise _ambiguous(table, f"{' and '.join(names)} could each be meant", f"Choose one with {option} COL")
            if names:
                free.remove(names[0])
                return names[0]
        return None

    # Beside texts, `source` may say where a row came from, and `target` whether it matches.
    vague = [n for n in _matching(free, _VAGUE) if len(_values(table, n)) <= min(_FEW_VALUES, len(table.rows) / 2)]
    free = [name for name in free if name not in vague]
    anchor = anchor or take("--anchor", _ANCHOR, _LEFT)
    partner = partner or take("--positive", _POSITIVE, _RIGHT, _ANSWER)
    if not (negatives or score or label):
        negatives = _matching(free, _NEGATIVE)
    if not (negatives or score or label):
        score, label = take("--score", _SCORE), take("--label", _LABEL)
    if sum(map(bool, (negatives, score, label))) > 1:
        both = " and ".join(filter(None, [*negatives[:1], score, label]))
        raise _ambiguous(table, f"{both} could each judge a pair", "Give one of --score, --label and --negative")
    others = [name for name in (*free, *vague) if name not in negatives and not _is_id(table, name)]
    if missing := [anchor, partner].count(None):
        texts = [name for name, share in shares_of_words(table, others).items() if share > 0.5]
        if len(texts) > missing:
            texts = [name for name in texts if len(_values(table, name)) > _FEW_VALUES]
        if anchor and negatives and not texts:
            raise _ambiguous(table, "none holds a right answer", "Add some as `positive`, or mark some hits as right")
        if len(texts) != missing:
            raise _ambiguous(
                table, "its two texts cannot be told by name", "Name them with --anchor COL --positive COL"
            )
        others = [name for name in others if name not in texts]
        anchor, partner = anchor or texts.pop(0), partner or texts.pop(0)
    assert anchor and partner
    if not (negatives or score or label or hints.positive or _matching([partner], _POSITIVE)):
        _refuse_unread_verdicts(table, others, partner)
    has_sides = _matching([anchor], _LEFT) or len(_matching([anchor, partner], _LANGUAGE)) == 2
    asks = _matching([anchor], _ANCHOR) or _matching([partner], _ANSWER)
    return ColumnRoles(anchor, partner, negatives, score, label, bool(has_sides or ((score or label) and not asks)))


def _refuse_unread_verdicts(table: Table, others: list[str], partner: str) -> None:
    """Refuse to treat every row as a match while some unused column looks like a score or a label."""
    for name in others:
        values = _values(table, name)
        is_verdict = _VERDICT.search(name) or {value.casefold() for value in values} <= _YES_OR_NO
        # Beside a question and its answer, a column of a few words is more likely their topic.
        is_grade = len(values) <= _FEW_VALUES and not _matching([partner], _ANSWER)
        if len(values) > 1 and (is_verdict or is_grade or all(map(_SMALL_NUMBER.fullmatch, values))):
            raise _ambiguous(
                table,
                f"{name} may say how well the texts match",
                f"If so, give --score {name!r} or --label {name!r}; "
                f"if every row is a match, give --positive {partner!r}",
            )


def _is_id(table: Table, name: str) -> bool:
    if _ID.fullmatch(name):
        return True
    first = [cell_text(row.get(name)) for row in islice(table.rows, 20)]
    return any(first == [str(number) for number in range(start, start + len(first))] for start in (0, 1))


def _values(table: Table, name: str) -> set[str]:
    return {cell_text(row.get(name)) for row in table.rows} - {""}


def _matching(names: list[str], pattern: re.Pattern[str]) -> list[str]:
    return [name for name in names if pattern.fullmatch(column_key(name))]


def _ambiguous(table: Table, problem: str, advice: str) -> ColumnsError:
    return ColumnsError(f"{table.origin} has the columns {', '.join(table.columns)}, and {problem}", advice)
