"""A pool in PostgreSQL with pgvector, for many replicas or millions of replies."""

import math
import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from ...errors import PoolError
from ...threads.deadlines import seconds_left
from ...threads.forks import reset_after_fork
from . import schema
from .database import CannotWriteError, Condition, MissingPoolError, Transaction, check_version
from .hnsw_index import create_indexes, vector_literal
from .postgres_errors import pool_error

_NAMESPACE = "matcher"
_WRITER_LOCK = 0x4D544348
_CONNECTIONS = 8
_CONNECTION_WAIT_SECONDS = 0.25  # after which a request asks why it has no connection
_WAIT_SECONDS = 300  # for another writer, unless the edit has a deadline
_UPGRADE_WAIT_SECONDS = 5  # for readers, since all later ones queue up behind the upgrade
_TERMS = "array_to_tsvector(string_to_array(terms, ' '))"
_DIALECT = {
    "key": "BIGINT PRIMARY KEY",
    "vector": "halfvec",
    "bytewise_text": 'TEXT COLLATE "C"',
    "drop_trigger": "DROP FUNCTION IF EXISTS refuse_old_writers CASCADE",
}
_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10", "keepalives_interval": "2"}


class _Transaction:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def run(self, sql: str, *values: Any) -> list[Any]:
        bound = [list(value) if isinstance(value, tuple) else value for value in values]
        cursor = self._connection.execute(_translate(sql), bound)
        return cursor.fetchall() if cursor.description else []

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.cursor().executemany(_translate(sql), rows)

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def holding(self, terms: Sequence[str]) -> Condition:
        return f"{_TERMS} @@ ?::tsquery", [" & ".join(f"'{term}':*" for term in terms)]

    def upgrade_tables(self, version: int) -> None:
        # Readers begin with `settings`, so none can hold a later table and wait for an earlier one.
        locking = [f"SET LOCAL lock_timeout = '{_UPGRADE_WAIT_SECONDS}s'", "LOCK TABLE settings"]
        self._connection.execute(";".join(locking + schema.upgrade(version, _DIALECT)))

    def pack(self, vector: np.ndarray) -> str:
        return vector_literal(vector)

    def index_vectors(self, model: int, size: int) -> None:
        create_indexes(self, model, size)

    def search(self, terms: Sequence[str], condition: str, values: Sequence[Any], limit: int) -> list[Any]:
        query = " | ".join(f"'{term}'" for term in terms)
        # ts_rank knows nothing of rarity, so each shared term counts by its own.
        return self.run(
            "WITH rare AS MATERIALIZED (SELECT term, 1 / ln(documents + 2) AS weight FROM terms WHERE term IN ?) "
            "SELECT reply, terms, key, kind FROM documents, string_to_array(terms, ' ') held "
            f"WHERE {_TERMS} @@ ?::tsquery AND {condition or 'TRUE'} "
            "ORDER BY (SELECT sum(weight) FROM rare WHERE term = ANY(held)) / (cardinality(held) + 20) DESC, key "
            "LIMIT ?",
            *(terms, query, *values, limit),
        )


def _translate(sql: str) -> str:
    return sql.replace("IN ?", "= ANY(?)").replace("?", "%s")


class PostgresStore:
    """Nothing outlasts a transaction, no setting, lock or prepared statement, so a pooler can share connections."""

    searches_vectors = True

    def __init__(self, url: str, create: bool) -> None:
        try:
            self._settings: dict[str, Any] = _TIMEOUTS | conninfo_to_dict(url) | {"prepare_threshold": None}
        except psycopg.Error:
            # The parser's own message quotes the address, password and all.
            raise PoolError("the PostgreSQL address is malformed; write postgresql://user:password@host/name") from None
        if "@" in str(self._settings.get("host")) + str(self._settings.get("dbname")) or not re.fullmatch(
            r"[\d,]*", str(self._settings.get("port", ""))
        ):
            raise PoolError("the PostgreSQL address is malformed; percent-encode any @ or / in the password")
        self.name = "postgresql://{}/{}".format(*(self._settings.get(part, "") for part in ("host", "dbname")))
        with self._errors(), psycopg.connect(**self._settings) as connection:
            if not _exists(connection):
                if not create:
                    raise MissingPoolError(self.name)
                connection.execute(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
                if not _exists(connection):
                    _create(connection)
            self._local_settings = _local_settings(connection)
        self._closed = False
        self._inherited: list[ConnectionPool] = []
        self._make_connection_pool()
        reset_after_fork(self)
        with self.transaction() as lookup:
            check_version(lookup, self.name)

    def after_fork(self) -> None:
        """Closing the parent's connections would end its sessions, so a child only keeps them alive."""
        self._close_connections.detach()
        self._inherited.append(self._connections)
        self._make_connection_pool()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        if self._closed:
            raise PoolError("this Pool is closed; open it again")
        with self._errors(), ExitStack() as held:
            # Writers queue here, so that they take one connection between them and leave the rest to readers.
            if write:
                if not self._writing.acquire(timeout=seconds_left(_WAIT_SECONDS)):
                    raise CannotWriteError(f"another writer holds the pool {self.name}; wait for it, then try again")
                held.callback(self._writing.release)
            connection = self._begin("READ COMMITTED" if write else "REPEATABLE READ")
            held.callback(self._connections.putconn, connection)
            held.enter_context(connection)  # it commits, or rolls back
            if write:
                milliseconds = math.ceil(1000 * seconds_left(_WAIT_SECONDS))
                connection.execute(f"SET LOCAL lock_timeout = {milliseconds}")
                connection.execute(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
            yield _Transaction(connection)

    def scrub(self) -> None:
        """Autovacuum does it, in its own time."""

    def close(self) -> None:
        self._closed = True
        self._close_connections()

    def _make_connection_pool(self) -> None:
        # It opens at its first use, so a forked child that never asks starts no threads. It does not go on trying to
        # connect, with longer and longer pauses, so the first request after an outage is served.
        options = self._settings | {"autocommit": True}
        self._connections = ConnectionPool(
            kwargs=options, min_size=0, max_size=_CONNECTIONS, open=False, reconnect_timeout=0, num_workers=1
        )
        self._close_connections = weakref.finalize(self, self._connections.close)  # or its threads hold up the exit
        self._writing = threading.Lock()

    def _begin(self, isolation: str) -> psycopg.Connection[Any]:
        """Every idle connection may have died with a restart of the server, which only using it shows."""
        failures = 0
        while True:
            connection = self._take_connection()
            try:
                connection.execute(f"BEGIN ISOLATION LEVEL {isolation}; {self._local_settings}")
                return connection
            except BaseException as error:
                self._connections.putconn(connection)
                failures += 1
                if not isinstance(error, psycopg.OperationalError) or failures > _CONNECTIONS:
                    raise

    def _take_connection(self) -> psycopg.Connection[Any]:
        """Waits while all are in use. The pool connects in a thread of its own, and does not tell why that fails."""
        self._connections.open()
        while True:
            try:
                return self._connections.getconn(_CONNECTION_WAIT_SECONDS)
            except PoolTimeout:
                if self._connections.get_stats()["pool_size"] < _CONNECTIONS:
                    psycopg.connect(**self._settings).close()  # it raises the cause

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise pool_error(error, self.name, self._settings.get("password")) from None


def _exists(connection: psycopg.Connection[Any]) -> bool:
    sql = f"SELECT 1 FROM pg_tables WHERE schemaname = '{_NAMESPACE}' AND tablename = 'settings'"
    return connection.execute(sql).fetchone() is not None


def _vector_schema(connection: psycopg.Connection[Any]) -> str | None:
    """Where pgvector is installed, quoted for SQL. Hosted databases keep it in a schema such as `extensions`."""
    row = connection.execute("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'")
    return next((name for (name,) in row), None)


def _local_settings(connection: psycopg.Connection[Any]) -> str:
    """The statements with which every transaction begins."""
    schemas = [_NAMESPACE, _vector_schema(connection) or "public"]
    for name in schemas:
        # A schema that the role may not use is passed over in silence, and all in it would seem to be missing.
        if not _Transaction(connection).run("SELECT has_schema_privilege(?::regnamespace, 'USAGE')", name)[0][0]:
            raise PoolError(f"this PostgreSQL role may not use the schema {name}; grant it USAGE on that schema")
    path = ", ".join(schemas)
    return f"SET LOCAL search_path = {path}; SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL jit = off"


def _create(connection: psycopg.Connection[Any]) -> None:
    """`IF NOT EXISTS` would not do: it needs the right to create, even when there is nothing to create."""
    db = _Transaction(connection)
    if _vector_schema(connection) is None:
        db.run("CREATE EXTENSION vector")
    if not db.run("SELECT 1 FROM pg_namespace WHERE nspname = ?", _NAMESPACE):
        db.run(f"CREATE SCHEMA {_NAMESPACE}")
    connection.execute(
        f"{_local_settings(connection)}; {';'.join(schema.creation(_DIALECT))}; "
        f"CREATE INDEX documents_terms ON documents USING gin ({_TERMS})"
    )
    db.upgrade_tables(1)
