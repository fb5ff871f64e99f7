"""Write the table of questions, and go on where an earlier run stopped."""

import heapq
import logging
import time
import zlib
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semsearch.choices import Device
from semsearch.devices import Hardware
from semsearch.endpoint import ENDPOINT_PREFIX, RejectedInputError, RequestError
from semsearch.errors import SemsearchError
from semsearch.files import PathLike
from semsearch.index import Index, IndexedPassage, opened
from semsearch.progress import progress_bar
from semsearch.questions.generators import ask_endpoint, ask_local_model
from semsearch.questions.prompt import Reply, prompt_for, questions_in
from semsearch.sources import TABLES, cell_text, check_targets, read_tables, write_table

log = logging.getLogger(__name__)

_COLUMNS = ("id", "question", "start")
_SHORTEST_PASSAGE = 20  # In bytes.
_FAILURES_IN_A_ROW = 8


@dataclass(frozen=True, slots=True)
class QuestionReport:
    """What a run of `write_questions` did. The last four count what it dropped."""

    passages: int
    """How many it asked about."""
    questions: int
    earlier: int
    """The questions that the table held already."""
    empty: int
    refused: int
    copied: int
    failed: int


def write_questions(
    index: Index | PathLike,
    generator: PathLike,
    out: PathLike,
    *,
    per_passage: int = 1,
    max_passages: int | None = None,
    concurrency: int = 4,
    timeout: float = 120,
    device: Device = "auto",
    trust_remote_code: bool = False,
) -> QuestionReport:
    """Write a table of `id`, `question` and `start`. Passages that it already has a question for are not asked about.

    `generator` is `openai:NAME`, or a Hugging Face name or folder. `max_passages` takes a sample, the same each time.
    """
    if min(per_passage, concurrency, 1 if max_passages is None else max_passages) < 1 or not 0 < timeout < 10**6:
        raise SemsearchError("per_passage, max_passages, concurrency and timeout must be more than 0, and finite.")
    check_targets([(out, TABLES)], [index], force=True)
    rows, name = _earlier_rows(Path(out).expanduser()), str(generator)
    earlier, done = len(rows), {(cell_text(row.get("id")), cell_text(row.get("start"))) for row in rows}
    with opened(index) as own:
        passages = [each for each in _sample(own, max_passages) if (each.id, str(each.start)) not in done]
    prompts, counts = ((each, prompt_for(each, per_passage)) for each in passages), Counter[str]()
    if passages and name.startswith(ENDPOINT_PREFIX):
        replies = ask_endpoint(name.removeprefix(ENDPOINT_PREFIX), prompts, concurrency, timeout)
        counts = _collect(replies, len(passages), per_passage, rows, out)
    elif passages:
        replies = ask_local_model(name, prompts, per_passage, Hardware(device), trust_remote_code)
        counts = _collect(replies, len(passages), per_passage, rows, out)
    else:
        log.info("%s already has questions about these passages. For a fresh set, name another file.", out)
    if not rows:
        summary = ", ".join(f"{count:,} {kind}" for kind, count in (+counts).items())
        raise SemsearchError(
            f"{name} wrote no usable question ({summary}). Try a larger model, or one that reasons less."
        )
    dropped = (counts[kind] for kind in ("empty", "refused", "copied", "failed"))
    return QuestionReport(len(passages), len(rows) - earlier, earlier, *dropped)


def _earlier_rows(path: Path) -> list[dict[str, Any]]:
    tables = read_tables(path) if path.exists() and path.stat().st_size else []
    if any(tuple(table.columns) != _COLUMNS for table in tables) or len(tables) > 1:
        raise SemsearchError(f"{path} exists, and is not a table of {', '.join(_COLUMNS)}. Name another file.")
    return [row for table in tables for row in table.rows]


def _sample(index: Index, most: int | None) -> list[IndexedPassage]:
    """A larger sample holds every smaller one."""
    passages = (each for each in index.passages() if len(each.text.encode()) >= _SHORTEST_PASSAGE)
    found = (
        heapq.nsmallest(most, passages, lambda own: zlib.crc32(f"{own.start} {own.id}".encode()))
        if most
        else list(passages)
    )
    if not found:
        raise SemsearchError(f"The index at {index.path} has no passage to ask about. Run `semsearch index` first.")
    return found


def _collect(
    replies: Generator[tuple[IndexedPassage, Reply | RequestError], None, None],
    total: int,
    per_passage: int,
    rows: list[dict[str, Any]],
    out: PathLike,
) -> Counter[str]:
    """Add each reply's questions to the rows. They are saved as often as takes a twentieth of the time."""
    dropped, saved, save_at, failures = Counter[str](), len(rows), 0.0, 0
    try:
        with closing(replies), progress_bar("Asking", total, "passage") as bar:
            for passage, reply in replies:
                bar.update()
                is_working = isinstance(reply, Reply) or (isinstance(reply, RejectedInputError) and rows)
                failures = 0 if is_working else failures + 1
                if isinstance(reply, Reply):
                    found = questions_in(reply, passage, per_passage, dropped)
                    rows += ({"id": passage.id, "question": text, "start": passage.start} for text in found)
                elif failures == _FAILURES_IN_A_ROW or (failures == total and not rows):
                    raise SemsearchError(f"{reply} Run this again to go on.")
                else:
                    dropped["failed"] += 1
                    log.warning("%s: %s", passage.id, reply)
                if len(rows) > saved and (started := time.monotonic()) > save_at:
                    write_table(out, rows)
                    saved, save_at = len(rows), time.monotonic() + 20 * (time.monotonic() - started)
    finally:
        if len(rows) > saved:
            write_table(out, rows)
    return dropped
