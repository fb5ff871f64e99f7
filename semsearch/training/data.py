"""Decide what a run learns from, and what it is judged on."""

import logging
import random
from collections.abc import Sequence
from dataclasses import replace

from semsearch.errors import SemsearchError
from semsearch.evaluation.beir import Retrieval
from semsearch.evaluation.columns import Hints
from semsearch.evaluation.examples import Example, Examples, text_key
from semsearch.evaluation.splits import open_data
from semsearch.sources.tables import Data
from semsearch.training.corpus import retrieval_examples, with_small_corpus
from semsearch.training.holdout import hold_out
from semsearch.training.settings import Settings

log = logging.getLogger(__name__)


def divide(
    data: Sequence[Data], judged_on: Sequence[Data], hints: Hints, settings: Settings
) -> tuple[list[Examples], list[Examples]]:
    """Return the sets to train on, and those to judge by: the given ones, else dev splits, else held-out rows."""
    sources = open_data(data, hints)
    if not sources:
        raise SemsearchError("There is nothing to train on. Name a table or a BEIR folder.")
    sets = [_sample(_examples(source.read("train")), settings) for source in sources]
    if judged_on:
        judges = [_examples(source.read("dev", "test")) for source in open_data(judged_on, hints)]
    else:
        judges = [_sample(_examples(s.splits["dev"]()), settings) for s in sources if "dev" in s.splits]
        if places := [place for place, source in enumerate(sources) if "dev" not in source.splits]:
            rest, aside = hold_out([sets[place] for place in places], settings.seed)
            judges += aside
            for place, kept in zip(places, rest, strict=True):
                sets[place] = kept
    seen = {_pair(row) for judge in judges for row in judge.rows}
    return [_without(each, seen) for each in sets], [with_small_corpus(judge) for judge in judges]


def _examples(data: Examples | Retrieval) -> Examples:
    return retrieval_examples(data) if isinstance(data, Retrieval) else data


def _sample(data: Examples, settings: Settings) -> Examples:
    if settings.max_rows is None or len(data.rows) <= settings.max_rows:
        return data
    return replace(data, rows=random.Random(settings.seed).sample(data.rows, settings.max_rows))


def _without(data: Examples, seen: set[frozenset[str]]) -> Examples:
    """A model that is judged on rows that it has learnt by heart proves nothing."""
    rows = [row for row in data.rows if _pair(row) not in seen]
    if len(rows) < 2:
        raise SemsearchError(
            f"The rows of {data.name} are also those that training would be judged on, which would prove nothing. "
            "Give --eval other examples, or leave it out to have some rows held out."
        )
    if len(rows) < len(data.rows):
        log.warning("%s: left out %d rows that training is judged on.", data.name, len(data.rows) - len(rows))
    return replace(data, rows=rows)


def _pair(row: Example) -> frozenset[str]:
    return frozenset((text_key(row.anchor), text_key(row.partner)))
