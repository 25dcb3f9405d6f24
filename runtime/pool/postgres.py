"""A pool in PostgreSQL with pgvector, for many replicas or millions of replies."""

import math
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import psycopg
from pgvector import HalfVector
from pgvector.psycopg import register_vector
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from matcher.runtime.errors import PoolError
from matcher.runtime.pool.hnsw import create_indexes
from matcher.runtime.pool.postgres_errors import pool_error
from matcher.runtime.pool.schema import FORMAT_1, FORMAT_2, OLD_WRITER_MESSAGE
from matcher.runtime.pool.store import CannotWriteError, MissingPoolError, Transaction, check_version
from matcher.runtime.threads.deadlines import seconds_left
from matcher.runtime.threads.forks import reset_after_fork

_NAMESPACE = "matcher"
_WRITER_LOCK = 0x4D544348
_CONNECTIONS = 8
_WAIT_SECONDS = 300  # for another writer, unless the edit has a deadline
_UPGRADE_WAIT_SECONDS = 5  # for readers, since all later ones queue up behind the upgrade
_TERMS = "array_to_tsvector(string_to_array(terms, ' '))"
_TYPES = {"key": "BIGINT PRIMARY KEY", "vector": "halfvec", "bytewise_text": 'TEXT COLLATE "C"'}
_REFUSE_OLD_WRITERS = f"""
CREATE FUNCTION refuse_old_writers() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{OLD_WRITER_MESSAGE}'; END $$;
CREATE TRIGGER refuse_old_writers BEFORE UPDATE ON settings FOR EACH ROW
WHEN (old.name = 'format_version' AND new.value = old.value) EXECUTE FUNCTION refuse_old_writers()
"""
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

    def holding(self, terms: Sequence[str]) -> tuple[str, list[Any]]:
        return f"{_TERMS} @@ ?::tsquery", [" & ".join(f"'{term}':*" for term in terms)]

    def upgrade_tables(self) -> None:
        # Readers begin with `settings`, so none can hold a later table and wait for an earlier one.
        self._connection.execute(
            f"SET LOCAL lock_timeout = '{_UPGRADE_WAIT_SECONDS}s'; LOCK TABLE settings; "
            f"{FORMAT_2.format(**_TYPES)}; {_REFUSE_OLD_WRITERS}"
        )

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

    def __init__(self, url: str, create: bool) -> None:
        try:
            self._settings: dict[str, Any] = _TIMEOUTS | conninfo_to_dict(url)
        except psycopg.Error:
            # The parser's own message quotes the address, password and all.
            raise PoolError("the PostgreSQL address is malformed; write postgresql://user:password@host/name") from None
        if "@" in str(self._settings.get("host")) + str(self._settings.get("dbname")) or not re.fullmatch(
            r"[\d,]*", str(self._settings.get("port", ""))
        ):
            raise PoolError("the PostgreSQL address is malformed; percent-encode any @ or / in the password")
        self.name = "postgresql://{}/{}".format(*(self._settings.get(part, "") for part in ("host", "dbname")))
        self._closed = False
        self._idle: list[psycopg.Connection[Any]] = []
        self._inherited: list[object] = []
        self.after_fork()
        reset_after_fork(self)
        with self._errors(), psycopg.connect(**self._settings, prepare_threshold=None) as connection:
            if not _exists(connection):
                if not create:
                    raise MissingPoolError(self.name)
                connection.execute(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
                if not _exists(connection):
                    _create(connection)
            self._local_settings = _local_settings(connection)
        with self.transaction() as reader:
            check_version(reader, self.name)

    def after_fork(self) -> None:
        self._inherited.append(self._idle)  # closing them would end the parent's sessions
        self._idle = []
        self._slots = threading.BoundedSemaphore(_CONNECTIONS)
        self._writing = threading.Lock()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        if self._closed:
            raise PoolError("this Pool is closed; open it again")
        with ExitStack() as held, self._errors():
            # Writers queue here, so that they take one connection between them and leave the rest to readers.
            if write:
                if not self._writing.acquire(timeout=seconds_left(_WAIT_SECONDS)):
                    raise CannotWriteError(f"another writer holds the pool {self.name}; wait for it, then try again")
                held.callback(self._writing.release)
            held.enter_context(self._slots)
            connection = self._begin("READ COMMITTED" if write else "REPEATABLE READ")
            held.callback(self._release, connection)
            if write:
                milliseconds = math.ceil(1000 * seconds_left(_WAIT_SECONDS))
                connection.execute(f"SET LOCAL lock_timeout = {milliseconds}")
                connection.execute(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
            yield _Transaction(connection)
            connection.execute("COMMIT")

    def pack(self, vector: np.ndarray) -> HalfVector:
        return HalfVector(vector)

    def index_vectors(self, db: Transaction, model: int, size: int) -> None:
        create_indexes(db, model, size)

    def scrub(self) -> None:
        """Autovacuum does it, in its own time."""

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().close()

    def _begin(self, isolation: str) -> psycopg.Connection[Any]:
        """An idle connection may have died with a restart of the server, which only using it shows."""
        begin = f"BEGIN ISOLATION LEVEL {isolation}; {self._local_settings}"
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                break
            try:
                connection.execute(begin)
                return connection
            except psycopg.OperationalError:
                connection.close()
        connection = psycopg.connect(**self._settings, autocommit=True, prepare_threshold=None)
        try:
            connection.execute(begin)
            register_vector(connection)  # it finds the types through the search path
        except BaseException:
            connection.close()
            raise
        return connection

    def _release(self, connection: psycopg.Connection[Any]) -> None:
        """Roll back what was not committed, and keep the connection if it is sound."""
        if connection.info.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.Error):
                connection.execute("ROLLBACK")
        if connection.info.transaction_status == TransactionStatus.IDLE and not self._closed:
            self._idle.append(connection)
        else:
            connection.close()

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
    return next((schema for (schema,) in row), None)


def _local_settings(connection: psycopg.Connection[Any]) -> str:
    """The statements with which every transaction begins."""
    schemas = [_NAMESPACE, _vector_schema(connection) or "public"]
    for schema in schemas:
        # A schema that the role may not use is passed over in silence, and all in it would seem to be missing.
        if not _Transaction(connection).run("SELECT has_schema_privilege(?::regnamespace, 'USAGE')", schema)[0][0]:
            raise PoolError(f"this PostgreSQL role may not use the schema {schema}; grant it USAGE on that schema")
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
        f"{_local_settings(connection)}; {FORMAT_1.format(**_TYPES)}; "
        f"CREATE INDEX documents_terms ON documents USING gin ({_TERMS})"
    )
    db.upgrade_tables()
