"""Make a new, empty index."""

import sqlite3
from pathlib import Path

from semsearch.drafts import flush_to_disk
from semsearch.encoding.encoder import Encoder
from semsearch.errors import SemsearchError
from semsearch.index.binding import bind
from semsearch.index.database import create_database, storage_error
from semsearch.index.folder import has_lost_database, holds_other_files, writer_lock
from semsearch.index.keywords import write_keywords
from semsearch.index.state import State
from semsearch.sources.walk import INDEX_FILE


def is_index(folder: Path) -> bool:
    return (folder / INDEX_FILE).exists()


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and not is_index(folder) and (not folder.is_dir() or holds_other_files(folder)):
        raise SemsearchError(f"{folder} exists and is not an index. Name a new or empty folder with --index.")
    if has_lost_database(folder) and not is_index(folder):
        raise SemsearchError(f"{folder} has lost its {INDEX_FILE}. Restore it, or delete the folder to start again.")


def create_index(folder: Path, encoder: Encoder | None, dimension: int) -> bool:
    """Return False if another process has made one there in the meantime."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with writer_lock(folder):
            if is_index(folder):
                return False
            state = State(dimension)
            if encoder:
                bind(state, encoder, folder)
            write_keywords(None, folder, state)
            create_database(folder, state)
            flush_to_disk(folder / INDEX_FILE)
    except (OSError, sqlite3.OperationalError) as error:
        raise storage_error(folder, error) from error
    return True
