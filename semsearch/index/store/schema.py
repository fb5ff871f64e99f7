"""Create a database, and migrate its tables from one format to the next."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from semsearch.index.store.database import APPLICATION_ID, Connection
from semsearch.index.store.documents import read_passage_texts
from semsearch.index.store.fields import create_fields, insert_fields, stored_owners
from semsearch.index.store.state import State
from semsearch.sequences import in_groups
from semsearch.sources import INDEX_FILE
from semsearch.text import detect_languages


def create_database(folder: Path, state: State) -> None:
    """Build the file under another name, so that there is either a whole index or none."""
    draft = folder / f"{INDEX_FILE}.new"
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db:
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        create_tables(db)
        with db:
            state.write(db)
        db.execute("PRAGMA journal_mode = WAL")
    draft.rename(folder / INDEX_FILE)


@contextmanager
def empty_database() -> Iterator[Connection]:
    """Lend a database in memory with the tables of a new index."""
    with closing(sqlite3.connect(":memory:")) as db:
        create_tables(db)
        State(0).write(db)
        yield db


def create_tables(db: Connection) -> None:
    """Bring the tables to the current format. Each step commits whole or not at all."""
    import sqlite_utils  # It is slow to import, and needed nowhere else.

    migrations = sqlite_utils.Migrations("semsearch")
    for step in (format_1, format_2):
        migrations()(step)
    migrations.apply(sqlite_utils.Database(db, execute_plugins=False))


def format_1(db: Any) -> None:
    db.create_table("state", {"value": str})
    db.create_table("sources", {"name": str, "location": str, "options": str, "skipped": str}, pk="name")
    db.create_table("files", {"source": str, "name": str, "stamp": str}, pk=("source", "name"))
    documents = db.create_table(
        "documents",
        # The text comes last, so that reading the other columns does not walk through it.
        {"number": int, "id": str, "source": str, "file": str, "path": str, "digest": bytes, "sketch": bytes}
        | {"metadata": str, "layout": str, "text": str},
        pk="number",
    )
    documents.create_index(["id"], unique=True)
    documents.create_index(["source", "file"])
    # `value` has no type, so that integers too large for a float stay exact.
    db.execute("CREATE TABLE fields (document INTEGER, name TEXT, text TEXT, value)")
    db.table("fields").create_index(["document"])
    db.table("fields").create_index(["name", "text", "value", "document"])
    passages = db.create_table(
        "passages",
        {"number": int, "document": int, "vector": int, "start": int, "end": int, "byte_start": int}
        | {"byte_end": int, "line": int, "page": int, "language": str, "heading": str, "context": str},
        pk="number",
    )
    passages.create_index(["document"])
    passages.create_index(["vector"])
    vectors = db.create_table("vectors", {"number": int, "key": bytes, "data": bytes}, pk="number")
    vectors.create_index(["key"], unique=True)
    db.create_table("spare_vectors", {"number": int}, pk="number")
    db.create_table("deleted_passages", {"number": int}, pk="number")
    db.execute("PRAGMA user_version = 1")


def format_2(db: Any) -> None:
    db.execute("DROP TABLE fields")
    create_fields(db.conn)
    insert_fields(db.conn, stored_owners(db.conn))
    db.create_table("unsettled", {"source": str, "documents": int}, pk="source")
    languages = [
        pair
        for some in in_groups(read_passage_texts(db.conn), lambda _: 1, 1000)
        for pair in zip(detect_languages([text for _, (text, *_) in some]), (number for number, _ in some), strict=True)
    ]
    db.conn.executemany("UPDATE passages SET language = ? WHERE number = ?", languages)
    db.execute("PRAGMA user_version = 2")
