"""Keep people's marks on hits, as rows that `train` and `eval` read."""

import json
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from semsearch.drafts import drafted
from semsearch.index.database import storage_error
from semsearch.sources.files import read_text
from semsearch.sources.walk import FEEDBACK_SUFFIX


def feedback_file(index: Path) -> Path:
    return index.with_name(index.name + FEEDBACK_SUFFIX)


def mark(index: Path, query: str, id: str, passage: str, is_right: bool | None) -> None:
    """Replace any earlier mark of this passage for this query. None takes it back."""
    path, query = feedback_file(index), query.strip()
    try:
        with FileLock(path.with_name(f".{path.name}.lock")):
            lines = read_text(path).split("\n") if path.exists() else []
            lines = [line for line in lines if line.strip() and not _is_about(line, query, passage)]
            if is_right is not None:
                row = {"query": query, "positive" if is_right else "negative": passage, "id": id}
                lines.append(json.dumps(row | {"time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}, ensure_ascii=False))
            with drafted(path.resolve()) as draft:
                draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", errors="backslashreplace")
                if path.exists():
                    draft.chmod(path.stat().st_mode)
    except OSError as error:
        raise storage_error(path, error) from error


def _is_about(line: str, query: str, passage: str) -> bool:
    """A line that someone has written by hand stays as it is, whatever it holds."""
    try:
        row = json.loads(line)
    except ValueError:
        return False
    if not (isinstance(row, dict) and row.get("query") == query):
        return False
    return [row[side] for side in ("positive", "negative") if side in row] == [passage]
