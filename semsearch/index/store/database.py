"""Connections to an index's SQLite file, and its transactions."""

import itertools
import json
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from semsearch.errors import SemsearchError, first_line
from semsearch.index.store.state import State
from semsearch.sequences import first_few
from semsearch.sources import INDEX_FILE

FORMAT_VERSION = 2
IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Matches a JSON array given as one argument, which unlike a row of placeholders has no length limit."""
ROWS_A_STATEMENT = 64
Connection = sqlite3.Connection
"""Code outside this folder passes a connection around, and never runs SQL on it."""
DISK_ERRORS = (OSError, sqlite3.OperationalError)
APPLICATION_ID = int.from_bytes(b"sems")
_USUAL_CACHE = "PRAGMA cache_size = -16000"  # A hybrid search looks up 200 passages, each on a page of its own.
_BUSY_SECONDS = 60
_LOANS = 500  # Until it is closed, a connection keeps a reference for every blob that it has opened.
_QUICKLY_VERIFIED = 30_000_000
_NO_ROOM = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StorageError(SemsearchError):
    """The index's files cannot be read or written. The request itself was not at fault."""


class GarbledError(Exception):
    """A value in SQLite is not what was written, which SQLite itself does not notice."""


class GarbledVectorError(GarbledError):
    """The stored vectors of these passages are no longer of length one."""

    def __init__(self, passages: list[int], documents: list[str]) -> None:
        self.passages, self.documents = passages, documents


class Database:
    """Lends out connections, one to a thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / INDEX_FILE
        self.identity: int | None = None
        """Changes when the index is deleted and another is put in its place."""
        self._idle: list[tuple[int, Connection]] = []
        self._loans = itertools.count(1)
        self._closed = self._is_verified = False
        with self.connection():
            pass

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Lend a connection. A transaction that is still open when it comes back is rolled back."""
        if self._closed:
            raise SemsearchError(f"The index at {self.folder} is closed. Open it again with Index.open.")
        try:
            identity, db, is_frozen = self._borrow()
            try:
                if identity != self.identity:
                    self._check_format(db)
                    self.identity, self._is_verified = identity, False
                yield db
            finally:
                db.rollback()
                # A frozen connection would never see a later commit.
                is_spent = is_frozen or self._closed or next(self._loans) % _LOANS == 0
                db.close() if is_spent else self._idle.append((identity, db))
        except GarbledVectorError as error:
            raise self.garbled(error) from error
        except (GarbledError, UnicodeDecodeError, json.JSONDecodeError) as error:
            raise self.damaged("a stored value is garbled") from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            if code in _DAMAGED or str(error).startswith(("Could not decode", "cannot open value")):
                raise self.damaged(first_line(error)[:100]) from error
            if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                raise storage_error(self.folder, error) from error
            raise

    @contextmanager
    def reading(self) -> Iterator[tuple[Connection, State]]:
        """Lend a connection that sees the latest commit and no later one, with that commit's state."""
        with self.connection() as db:
            db.execute("BEGIN")
            yield db, State.read(db)

    def state(self) -> State:
        with self.connection() as db:
            return State.read(db)

    def verify(self, db: Connection, check: str = "integrity_check") -> None:
        if (verdict := db.execute(f"PRAGMA {check}(1)").fetchone()[0]) != "ok":
            raise self.damaged(verdict.splitlines()[-1])

    def verify_once(self, db: Connection) -> None:
        """Check a small database before its first write. Damage in a large one shows when it is read."""
        if not self._is_verified and self._path.stat().st_size <= _QUICKLY_VERIFIED:
            self.verify(db, "quick_check")
        self._is_verified = True

    def damaged(self, cause: str) -> StorageError:
        return StorageError(
            f"{self._path} is damaged ({cause}), and has been left as it is. "
            "Restore it from a backup, or index the sources again into another folder."
        )

    def garbled(self, error: GarbledVectorError) -> StorageError:
        return StorageError(
            f"In {self._path}, the vectors of these documents are damaged: {first_few(error.documents)}. "
            "Add them again, or remove them."
        )

    def copy_to(self, folder: Path) -> None:
        """Copy the latest commit, while others may go on writing."""
        with self.connection() as db, closing(sqlite3.connect(folder / INDEX_FILE)) as copy:
            db.backup(copy)
        (folder / INDEX_FILE).chmod(self._path.stat().st_mode | stat.S_IWUSR)

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop()[1].close()

    def _borrow(self) -> tuple[int, Connection, bool]:
        try:
            identity = self._path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError) as error:
            raise StorageError(
                f"There is no index at {self.folder}. Make one with `semsearch index FOLDER`, "
                "or name another with --index."
            ) from error
        except OSError as error:
            raise storage_error(self.folder, error) from error
        with suppress(IndexError):
            while (idle := self._idle.pop())[0] != identity:
                idle[1].close()
            return *idle, False
        return identity, *_connect(self._path)

    def _check_format(self, db: Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise self.damaged("it is not a semsearch database")
        if (version := stored_format(db)) > FORMAT_VERSION:
            raise StorageError(
                f"The index at {self.folder} has format {version}, and this semsearch reads up to "
                f"{FORMAT_VERSION}. Upgrade semsearch."
            )


def stored_format(db: Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def insert_rows(db: Connection, into: str, values: str, rows: Iterator[tuple[Any, ...]], then: str = "") -> int:
    """Insert many rows a statement, and count them. `executemany` would hand over the GIL for each row."""
    count = 0
    while some := list(itertools.islice(rows, ROWS_A_STATEMENT)):
        if len(some) < ROWS_A_STATEMENT:  # A statement for each other count would be cached, with its last values.
            return count + db.executemany(f"INSERT {into} VALUES {values} {then}", some).rowcount
        statement = f"INSERT {into} VALUES {', '.join([values] * len(some))} {then}"
        count += db.execute(statement, [*itertools.chain(*some)]).rowcount
    return count


@contextmanager
def transaction(db: Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def large_cache(db: Connection) -> Iterator[None]:
    """Enlarge SQLite's cache while writing, since the keys of new vectors fall all over their B-tree."""
    db.execute("PRAGMA cache_size = -64000")
    try:
        yield
    finally:
        db.execute(_USUAL_CACHE)


def give_back_space(db: Connection) -> None:
    """Shrink the file and empty its log, as far as that needs no waiting for a reader."""
    db.executescript(
        "PRAGMA incremental_vacuum; PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE); "
        f"PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}"
    )


def storage_error(folder: Path, error: Exception) -> StorageError:
    return StorageError(
        f"Cannot use the index at {folder}: {first_line(error)}. Check its permissions and the free "
        "disk space; what was committed is safe."
    )


def _connect(path: Path) -> tuple[Connection, bool]:
    """Return a connection, and whether it is frozen.

    WAL mode needs files beside the database even to read it. On a read-only or full disk the database is therefore
    opened as immutable, and that connection sees no later commit.
    """
    try:
        return _open(path, "mode=rw"), False
    except sqlite3.OperationalError as error:
        log = Path(f"{path}-wal")
        if error.sqlite_errorcode & 0xFF not in _NO_ROOM or (log.exists() and log.stat().st_size):
            raise
        return _open(path, "immutable=1"), True


def _uri(path: PurePath) -> str:
    """Return a file URI. SQLite accepts no host in one, so the host of a Windows share goes into the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _open(path: Path, how: str) -> Connection:
    address = f"{_uri(path)}?{how}"
    db = sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        db.executescript(
            f"PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; {_USUAL_CACHE}; PRAGMA schema_version"
        )
    except sqlite3.Error:
        db.close()
        raise
    return db
