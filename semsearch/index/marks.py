"""Keep people's marks on hits, as rows that `train` and `eval` read."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from semsearch.encoding import Model
from semsearch.errors import SemsearchError
from semsearch.files import drafted
from semsearch.index import store
from semsearch.index.store import Connection, Database
from semsearch.sources import FEEDBACK_SUFFIX, INDEX_FILE, read_text


def feedback_file(index: Path) -> Path:
    return index.with_name(index.name + FEEDBACK_SUFFIX)


def marked_model(data: Iterable[object]) -> Model | None:
    """If one of these is a file of marks that lies beside its index, return that index's model."""
    for name in (os.fspath(each) for each in data if isinstance(each, str | os.PathLike)):
        index = Path(name.removesuffix(FEEDBACK_SUFFIX)).expanduser().resolve()
        if name.endswith(FEEDBACK_SUFFIX) and (index / INDEX_FILE).exists():
            with closing(Database(index)) as database:
                return database.state().bound_model(index)
    return None


def save_mark(index: Path, query: str, id: str, passage: str, is_right: bool | None) -> None:
    """Replace any earlier mark of this passage for this query. None takes it back."""
    query = query.strip()
    with _editing(index) as lines:
        lines[:] = (line for line in lines if _subject(_row(line)) != (query, passage))
        if is_right is not None:
            row = {"query": query, "positive" if is_right else "negative": passage, "id": id}
            lines.append(json.dumps(row | {"time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}, ensure_ascii=False))


def read_marks(index: Path) -> dict[tuple[str, str], bool]:
    """Return whether each marked passage is right, by its query and its text. A file that cannot be read has none."""
    with suppress(OSError, SemsearchError):
        status = (path := feedback_file(index)).stat()
        return _marks(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    return {}


@lru_cache(maxsize=8)
def _marks(path: Path, _version: tuple[int, ...]) -> dict[tuple[str, str], bool]:
    return {subject: "positive" in row for row in map(_row, _lines(path)) if (subject := _subject(row))}


def count_orphans(index: Path, db: Connection) -> int:
    """Count the marks on ids that the index no longer has. A file that cannot be read has none."""
    with suppress(OSError, SemsearchError):
        return len(_orphans(_lines(feedback_file(index)), db))
    return 0


def clear_orphans(index: Path, db: Connection) -> None:
    """Drop the marks on documents that are gone. A mark stays if its passage is still in another document."""
    if feedback_file(index).exists():
        with _editing(index) as lines:
            gone = _orphans(lines, db)
            for text in store.document_texts(db) if gone else ():
                gone = {line: passage for line, passage in gone.items() if passage not in text}
            lines[:] = (line for line in lines if line not in gone)


def _orphans(lines: list[str], db: Connection) -> dict[str, str]:
    """Return the lines of the marks on unknown ids, each with its passage."""
    rows = {line: row for line in lines if isinstance((row := _row(line)).get("id"), str)}
    known = store.find_documents(db, (row["id"] for row in rows.values()))
    return {line: str(row.get("positive", row.get("negative"))) for line, row in rows.items() if row["id"] not in known}


@contextmanager
def _editing(index: Path) -> Iterator[list[str]]:
    from filelock import FileLock

    path = feedback_file(index)
    try:
        with FileLock(path.with_name(f".{path.name}.lock")):
            yield (lines := _lines(path))
            with drafted(path.resolve()) as draft:
                draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", errors="backslashreplace")
                if path.exists():
                    draft.chmod(path.stat().st_mode)
    except OSError as error:
        raise store.storage_error(path, error) from error


def _lines(path: Path) -> list[str]:
    return list(filter(str.strip, read_text(path).split("\n"))) if path.exists() else []


def _row(line: str) -> dict[str, Any]:
    """Parse a line. One that is not a JSON object gives an empty row, and so is never changed."""
    try:
        row = json.loads(line)
    except ValueError:
        return {}
    return row if isinstance(row, dict) else {}


def _subject(row: dict[str, Any]) -> tuple[str, str] | None:
    """Return the query and the passage of a mark, or None if the row is something else."""
    match row.get("query"), [row[side] for side in ("positive", "negative") if side in row]:
        case str(query), [str(passage)]:
            return query, passage
    return None
