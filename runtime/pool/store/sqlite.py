"""A pool in one SQLite file."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import PoolError
from ...threads.deadlines import seconds_left
from . import schema
from .database import CannotWriteError, Condition, MissingPoolError, Transaction, check_version
from .fork_gate import gate

_APPLICATION_ID = 0x4D544348
_WAIT_SECONDS = 30  # for another writer
_FLUSH_SECONDS = 0.2  # for readers, after a write
SCRUB_SECONDS = 5.0  # for readers, after an erasure
# The terms are split already, so the index only has to split at spaces.
_SEARCH = [
    "CREATE VIRTUAL TABLE search USING fts5(terms, content=documents, content_rowid=key, tokenize=ascii)",
    "CREATE TRIGGER unindex AFTER DELETE ON documents BEGIN "
    "INSERT INTO search (search, rowid, terms) VALUES ('delete', old.key, old.terms); END",
]
_DIALECT = {
    "key": "INTEGER PRIMARY KEY",
    "vector": "BLOB",
    "bytewise_text": "TEXT",
    "drop_trigger": "DROP TRIGGER IF EXISTS refuse_old_writers",
}


class SqliteTransaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def run(self, sql: str, *values: Any) -> list[Any]:
        bound = [json.dumps(value) if isinstance(value, list | tuple) else value for value in values]
        return self._connection.execute(sql.replace("IN ?", "IN (SELECT value FROM json_each(?))"), bound).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            self.run_many(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        if table == "documents":  # several times quicker than a trigger
            self.run_many("INSERT INTO search (rowid, terms) VALUES (?, ?)", [(row[0], row[-1]) for row in rows])

    def holding(self, terms: Sequence[str]) -> Condition:
        query = " AND ".join(f'"{term}"*' for term in terms)
        return "documents.key IN (SELECT rowid FROM search WHERE search MATCH ?)", [query]

    def create_tables(self) -> None:
        for statement in (*schema.creation(_DIALECT), *_SEARCH):
            self._connection.execute(statement)
        self.upgrade_tables(1)

    def upgrade_tables(self, version: int) -> None:
        for statement in schema.upgrade(version, _DIALECT):
            self._connection.execute(statement)

    def pack(self, vector: np.ndarray) -> bytes:
        return vector.astype("<f2").tobytes()

    def index_vectors(self, model: int, size: int) -> None:
        """Each process indexes them in its memory."""

    def search(self, terms: Sequence[str], condition: str, values: Sequence[Any], limit: int) -> list[Any]:
        query = " OR ".join(f'"{term}"' for term in terms)  # quoted, or NOT would be an operator
        if not condition:  # then only the best need be looked up
            best = "SELECT rowid, bm25(search) AS cost FROM search WHERE search MATCH ? ORDER BY cost, rowid LIMIT ?"
            sql = f"SELECT reply, terms, key, kind FROM ({best}) best JOIN documents ON key = best.rowid"
            return self.run(f"{sql} ORDER BY cost, key", query, limit)
        return self.run(
            "SELECT reply, documents.terms, key, kind FROM search JOIN documents ON key = search.rowid "
            f"WHERE search MATCH ? AND {condition} ORDER BY bm25(search), key LIMIT ?",
            *(query, *values, limit),
        )


class SqliteStore:
    """SQLite finds a file's log by name, and would apply it to any file that is moved to that name.

    So the log is emptied after each write, and a store stops once its name leads to another file.
    """

    searches_vectors = False

    def __init__(self, path: Path, create: bool) -> None:
        self.name, self.path = str(path), path.resolve()
        self._idle: list[sqlite3.Connection] = []
        self._closed = self._must_flush = False
        if not create and not path.exists():
            raise MissingPoolError(self.name)
        # The last connection to close deletes the log and its index, also those left by a file that was replaced.
        with gate.holding_forks(), self._errors(), closing(self._connect("rwc" if create else "rw")) as connection:
            self._file = self._identify()
            with suppress(sqlite3.Error):
                connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        gate.stores.add(self)
        try:
            self._check_or_create(create)
        except BaseException:
            self.close()
            raise

    def is_replaced(self) -> bool:
        """Whether the file has been deleted, or another has been moved to its name."""
        return self._identify() != self._file

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        with self._connection() as connection:
            with connection:
                if write:
                    with _waiting(connection, seconds_left(_WAIT_SECONDS)):
                        connection.execute("BEGIN IMMEDIATE")
                else:
                    connection.execute("BEGIN")
                yield SqliteTransaction(connection)
                if write:
                    self._check_file()
            if write or self._must_flush:
                self._flush(connection, _FLUSH_SECONDS if write else 0)

    def scrub(self) -> None:
        try:
            with self._connection() as connection:
                if self._flush(connection, SCRUB_SECONDS):  # or else each try would add a whole copy to the log
                    connection.execute("INSERT INTO search (search) VALUES ('optimize')")
                    connection.execute("VACUUM")  # secure_delete misses the copies that rebalancing a page leaves
                    if self._flush(connection, SCRUB_SECONDS):
                        return
            cause = "a reader, such as an export, has them open"
        except PoolError as error:
            cause = str(error)
        raise PoolError(
            f"the text is out of the pool, but still in the files of {self.name} ({cause}); repeat the erasure later"
        )

    def close(self) -> None:
        self._closed = True
        with suppress(PoolError), gate.holding_forks():
            self.disconnect()

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                with closing(self._idle.pop()) as connection:
                    if self._must_flush:
                        self._flush(connection, 0)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with gate.holding_forks(), self._errors():
            self._check_file()
            if self._closed:
                raise PoolError("this Pool is closed; open it again")
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect("rw")
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("PRAGMA cache_size = -32768")
            try:
                yield connection
            finally:
                self._idle.append(connection)
                if self._closed:
                    self.disconnect()

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode={mode}"
        return sqlite3.connect(uri, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def _flush(self, connection: sqlite3.Connection, seconds: float) -> bool:
        """Move the log into the file. If a reader prevents it, returns False, and later transactions try again."""
        self._must_flush = True
        with suppress(sqlite3.Error), _waiting(connection, seconds):
            self._must_flush = is_busy = bool(connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
            return not is_busy
        return False

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _check_file(self) -> None:
        if self.is_replaced():
            raise PoolError(f"{self.name} was replaced or deleted while in use, and nothing was stored; try again")

    def _check_or_create(self, create: bool) -> None:
        with self._connection() as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                if not create:
                    raise MissingPoolError(self.name)
                connection.execute("PRAGMA journal_mode = WAL")  # readers and the writer do not wait for each other
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                        SqliteTransaction(connection).create_tables()
                        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._flush(connection, _FLUSH_SECONDS)
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise PoolError(f"{self.name} is not a reply pool; choose another file")
            check_version(SqliteTransaction(connection), self.name)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            cause, code = f"cannot use the pool {self.name}: {error}", getattr(error, "sqlite_errorname", "")
            if code.startswith("SQLITE_BUSY"):
                raise CannotWriteError(f"{cause}; wait for the other writer, then try again") from error
            if code.startswith("SQLITE_READONLY"):
                raise CannotWriteError(f"{cause}; make the file and its folder writable") from error
            if code == "SQLITE_FULL":
                raise CannotWriteError(f"{cause}; free some space") from error
            raise PoolError(f"{cause}; check that it is a whole pool, in a writable folder") from error


@contextmanager
def _waiting(connection: sqlite3.Connection, seconds: float) -> Iterator[None]:
    """Within the block, a statement waits this long for a lock."""
    connection.execute(f"PRAGMA busy_timeout = {int(1000 * min(seconds, _WAIT_SECONDS))}")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA busy_timeout = {1000 * _WAIT_SECONDS}")
