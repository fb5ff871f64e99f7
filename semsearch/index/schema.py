"""The tables of an index, as migrations. Only creating or upgrading one imports this: sqlite-utils is slow to."""

import sqlite3

from sqlite_utils import Database, Migrations

from semsearch.index.fields import create_fields, insert_fields, stored_owners

migrations = Migrations("semsearch")


def migrate(connection: sqlite3.Connection) -> None:
    migrations.apply(Database(connection, execute_plugins=False))


@migrations()
def format_1(db: Database) -> None:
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


@migrations()
def format_2(db: Database) -> None:
    db.execute("DROP TABLE fields")
    create_fields(db.conn)
    insert_fields(db.conn, stored_owners(db.conn))
    db.create_table("unsettled", {"source": str, "documents": int}, pk="source")
    db.execute("PRAGMA user_version = 2")
