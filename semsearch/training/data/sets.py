"""Decide which rows a run learns from, in which batches, and which rows it is judged on."""

import logging
import math
import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semsearch.choices import Mix
from semsearch.document import Document, valid_unicode
from semsearch.errors import SemsearchError
from semsearch.index import Index
from semsearch.sources import (
    ColumnHints,
    Columns,
    Data,
    Example,
    Examples,
    Retrieval,
    open_data,
    read_tables,
    table_rows,
    text_key,
)
from semsearch.training.data.holdout import hold_out
from semsearch.training.settings import Settings

log = logging.getLogger(__name__)

_SMALL_CORPUS = 500
_RIVALS = 5


def divide(
    data: Sequence[Data], judged_on: Sequence[Data], hints: ColumnHints, settings: Settings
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
    """Drop the rows that training is judged on."""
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


def retrieval_examples(data: Retrieval) -> Examples:
    rows = table_rows(read_tables(data.corpus), Columns())
    texts = {row.id: valid_unicode(row.extract.text) for row in rows if row.extract.text}
    judged = [(query, id, grade) for query, grades in data.grades.items() for id, grade in grades.items()]
    pairs = [Example(valid_unicode(data.queries[q]), texts[id], grade) for q, id, grade in judged if id in texts]
    log.info("%s: %s pairs of a query and its document.", data.name, f"{len(pairs):,}")
    if len(pairs) < len(judged):
        log.warning("%s: left out %d whose document is missing or empty.", data.name, len(judged) - len(pairs))
    if len(pairs) < 2:
        raise SemsearchError(f"{data.name} has fewer than two usable pairs. Check the ids in its qrels.")
    return Examples(data.name, "retrieval", pairs, corpus=list(dict.fromkeys(texts.values())))


def with_small_corpus(data: Examples) -> Examples:
    """Cut a retrieval set's corpus to its relevant documents and each query's best keyword matches.

    Embedding the whole corpus at each evaluation would take too long, and BM25 favours neither model.
    """
    if len(data.corpus) <= _SMALL_CORPUS:
        return data
    queries = list(dict.fromkeys(row.anchor for row in data.rows))
    with tempfile.TemporaryDirectory() as folder, Index.create(folder, dimension=1) as index:
        index.add((Document(str(n), text) for n, text in enumerate(data.corpus)), np.ones((len(data.corpus), 1)))
        results = index.search_many(queries, max(_RIVALS, _SMALL_CORPUS // len(queries)), mode="keyword")
    corpus = dict.fromkeys([*(row.partner for row in data.rows), *(hit.text for hits in results for hit in hits)])
    log.info("%s: judged among %s of the corpus's documents.", data.name, f"{len(corpus):,}")
    return replace(data, corpus=list(corpus))


class Batch(NamedTuple):
    data: int
    """The position of its data set. A batch draws from one set, and so has one loss."""
    rows: np.ndarray


def schedule(sizes: Sequence[int], batch_size: int, epochs: float, mix: Mix, seed: int) -> list[Batch]:
    """Lay out every batch in advance, so that all processes, and a resumed run, agree on them.

    An epoch uses every row once. With `in-turn`, the smaller sets repeat to keep up with the largest.
    """
    rng = np.random.default_rng(seed)

    def one_pass(data: int) -> list[Batch]:
        parts = np.array_split(rng.permutation(sizes[data]), math.ceil(sizes[data] / batch_size))
        return [Batch(data, rows) for rows in parts]

    batches: list[Batch] = []
    for _ in range(math.ceil(epochs)):
        passes = [one_pass(data) for data in range(len(sizes))]
        if mix == "proportional":
            epoch = [batch for own in passes for batch in own]
            batches += [epoch[place] for place in rng.permutation(len(epoch))]
        else:
            turns = max(map(len, passes))
            for data, own in enumerate(passes):
                while len(own) < turns:
                    own += one_pass(data)
            batches += [own[turn] for turn in range(turns) for own in passes]
    return batches[: math.ceil(len(batches) * epochs / math.ceil(epochs))]
