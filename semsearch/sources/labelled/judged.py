"""Read questions together with the ids of the documents that answer them."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from semsearch.document import valid_unicode
from semsearch.errors import SemsearchError
from semsearch.files import existing_path
from semsearch.sequences import first_few
from semsearch.sources.tables.read import HUB_PREFIX, Data, cell_text, read_tables, tables_in_memory

log = logging.getLogger(__name__)

_QUESTION_COLUMNS = ("question", "query")


class NoQuestionsError(SemsearchError):
    """A table has no question whose answer is in the index."""


class Question(NamedTuple):
    text: str
    id: str
    start: int | None = None
    """The offset of the passage that it asks about."""
    passage: str = ""
    """In a mark, the text of that passage."""


def read_questions(data: Data, is_known: Callable[[str], object]) -> list[Question]:
    """Read a table of `question` and `id`, or the hits that a marks file calls right. Unknown ids are left out."""
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else "the questions"
    questions = list(dict.fromkeys(_questions(data, name)))
    unknown = dict.fromkeys(id for id in dict.fromkeys(own.id for own in questions) if not is_known(id))
    if not (known := [own for own in questions if own.id not in unknown]):
        cause = f"The index has none of the ids in {name}, such as {first_few(list(unknown))}" if unknown else None
        raise NoQuestionsError(
            f"{cause}. An id is what `semsearch query` shows, and begins with its source's name."
            if cause
            else f"There is no question with a right answer in {name}."
        )
    if unknown:
        log.warning("%s: left out the ids that the index does not have: %s.", name, first_few(list(unknown)))
    return known


def answers_by_question(questions: list[Question]) -> dict[str, dict[str, float]]:
    """Return the ids that answer each question, each with the grade 1."""
    grades: dict[str, dict[str, float]] = defaultdict(dict)
    for question in questions:
        grades[question.text][question.id] = 1
    return dict(grades)


def _questions(data: Data, name: str) -> Iterator[Question]:
    if isinstance(data, str | os.PathLike):
        tables = read_tables(name if name.startswith(HUB_PREFIX) else existing_path(name))
    else:
        tables = tables_in_memory(data, name)
    for table in [table for table in tables if table.find(*_QUESTION_COLUMNS)] or tables:
        text_column, id_column = table.find(*_QUESTION_COLUMNS) or table.require("question"), table.require("id")
        start_column, blank = table.find("start"), []
        for number, row in enumerate(table.rows, 1):
            if row.get("negative") and not row.get("positive"):  # A hit that was marked wrong.
                continue
            text, id, start = (cell_text(row.get(own or "")) for own in (text_column, id_column, start_column))
            if (start := start.removesuffix(".0")) and not start.isdecimal():
                raise SemsearchError(f"The start in row {number} of {name} is {start!r}, not an offset. Correct it.")
            if text and id:
                yield Question(
                    valid_unicode(text),
                    valid_unicode(id),
                    int(start) if start else None,
                    cell_text(row.get("positive")),
                )
            else:
                blank.append(number)
        if blank:
            log.warning("%s: left out the rows with no question or no id: %s.", name, first_few(blank))
