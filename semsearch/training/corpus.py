"""A retrieval set as examples: pairs to learn from, and a corpus small enough to search again and again."""

import logging
import tempfile
from dataclasses import replace

import numpy as np

from semsearch.errors import SemsearchError
from semsearch.evaluation.beir import Retrieval
from semsearch.evaluation.examples import Example, Examples
from semsearch.index.index import Index
from semsearch.sources.document import Document, valid_unicode
from semsearch.sources.rows import Columns, table_rows
from semsearch.sources.tables import read_tables

log = logging.getLogger(__name__)

_SMALL_CORPUS = 500
_RIVALS = 5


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
    """Keep the relevant documents, and each query's best rivals by keyword, which favours neither model."""
    if len(data.corpus) <= _SMALL_CORPUS:
        return data
    queries = list(dict.fromkeys(row.anchor for row in data.rows))
    with tempfile.TemporaryDirectory() as folder, Index.create(folder, dimension=1) as index:
        index.add((Document(str(n), text) for n, text in enumerate(data.corpus)), np.ones((len(data.corpus), 1)))
        results = index.search_many(queries, max(_RIVALS, _SMALL_CORPUS // len(queries)), mode="keyword")
    corpus = dict.fromkeys([*(row.partner for row in data.rows), *(hit.text for hits in results for hit in hits)])
    log.info("%s: judged among %s of the corpus's documents.", data.name, f"{len(corpus):,}")
    return replace(data, corpus=list(corpus))
