"""A pool in one SQLite file."""

import json
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from matcher.runtime.errors import PoolError
from matcher.runtime.pool.schema import FORMAT_1, FORMAT_2, OLD_WRITER_MESSAGE
from matcher.runtime.pool.store import MissingPoolError, Transaction, check_version

_APPLICATION_ID = 0x4D544348
_WAIT_SECONDS = 30
# The terms are split already, so the index only has to split at spaces.
_SEARCH = [
    "CREATE VIRTUAL TABLE search USING fts5(terms, content=documents, content_rowid=key, tokenize=ascii)",
    "CREATE TRIGGER unindex AFTER DELETE ON documents BEGIN "
    "INSERT INTO search (search, rowid, terms) VALUES ('delete', old.key, old.terms); END",
]
_REFUSE_OLD_WRITERS = (
    "CREATE TRIGGER refuse_old_writers BEFORE UPDATE ON settings "
    "WHEN old.name = 'format_version' AND new.value = old.value "
    f"BEGIN SELECT RAISE(ABORT, '{OLD_WRITER_MESSAGE}'); END"
)
_TYPES = {"key": "INTEGER PRIMARY KEY", "vector": "BLOB", "bytewise_text": "TEXT"}


class _Transaction:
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

    def holding(self, terms: Sequence[str]) -> tuple[str, list[Any]]:
        query = " AND ".join(f'"{term}"*' for term in terms)
        return "documents.key IN (SELECT rowid FROM search WHERE search MATCH ?)", [query]

    def upgrade_tables(self) -> None:
        for statement in (*FORMAT_2.format(**_TYPES).split(";"), _REFUSE_OLD_WRITERS):
            self._connection.execute(statement)

    def search(self, terms: Sequence[str], condition: str, values: Sequence[Any], limit: int) -> list[Any]:
        query = " OR ".join(f'"{term}"' for term in terms)  # quoted, or NOT would be an operator
        return self.run(
            "SELECT reply, documents.terms, key, kind FROM search JOIN documents ON key = search.rowid "
            f"WHERE search MATCH ? AND {condition} ORDER BY bm25(search), key LIMIT ?",
            *(query, *values, limit),
        )


class SqliteStore:
    def __init__(self, path: Path, create: bool) -> None:
        self.name, self._path = str(path), path.resolve()
        self._idle: list[sqlite3.Connection] = []
        self._closed = False
        if not create and not path.exists():
            raise MissingPoolError(self.name)
        _stores.add(self)
        with self._connection(may_create=create) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                if not create:
                    raise MissingPoolError(self.name)
                self._create(connection)
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise PoolError(f"{path} is not a reply pool; choose another file")
            check_version(_Transaction(connection), self.name)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield _Transaction(connection)

    def pack(self, vector: np.ndarray) -> bytes:
        return vector.astype("<f2").tobytes()

    def index_vectors(self, db: Transaction, model: int, size: int) -> None:
        """Readers index them in memory."""

    def scrub(self) -> None:
        with self._connection() as connection:
            connection.execute("INSERT INTO search (search) VALUES ('optimize')")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _connection(self, may_create: bool = False) -> Iterator[sqlite3.Connection]:
        if self._closed:
            raise PoolError("this Pool is closed; open it again")
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                uri = f"{self._path.as_uri()}?mode={'rwc' if may_create else 'rw'}"
                connection = sqlite3.connect(
                    uri, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
                )
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("PRAGMA cache_size = -32768")
            try:
                yield connection
            finally:
                self._idle.append(connection)
        except sqlite3.Error as error:
            busy = "locked" in str(error)
            remedy = "wait for the other writer" if busy else "check that it is a whole pool, in a writable folder"
            raise PoolError(f"cannot use the pool {self.name}: {error}; {remedy}") from error

    def _create(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA journal_mode = WAL")  # readers and the writer do not wait for each other
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                schema = FORMAT_1.format(**_TYPES)
                for statement in (*schema.split(";"), *_SEARCH, f"PRAGMA application_id = {_APPLICATION_ID}"):
                    connection.execute(statement)
                _Transaction(connection).upgrade_tables()


_stores: weakref.WeakSet[SqliteStore] = weakref.WeakSet()


def _disconnect_all() -> None:
    """A connection that crosses a fork believes it holds locks which the child does not have."""
    for store in list(_stores):
        store.disconnect()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_disconnect_all)
