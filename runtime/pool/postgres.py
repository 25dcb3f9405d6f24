"""A pool in PostgreSQL with pgvector, for many replicas or millions of replies."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from pgvector import HalfVector
from pgvector.psycopg import register_vector
from psycopg.conninfo import conninfo_to_dict

from matcher.runtime.errors import PoolError
from matcher.runtime.pool.hnsw import create_indexes
from matcher.runtime.pool.schema import FORMAT_1, FORMAT_2, OLD_WRITER_MESSAGE
from matcher.runtime.pool.store import MissingPoolError, Transaction, check_version
from matcher.runtime.threads.forks import reset_after_fork

_NAMESPACE = "matcher"
_WRITER_LOCK = 0x4D544348
_CONNECTIONS = 8
_REACH = 100  # replies taken by vector, and again by count, before the two are joined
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
        self._connection.execute(f"{FORMAT_2.format(**_TYPES)}; {_REFUSE_OLD_WRITERS}")

    def search(self, terms: Sequence[str], condition: str, values: Sequence[Any], limit: int) -> list[Any]:
        query = " | ".join(f"'{term}'" for term in terms)
        # ts_rank knows nothing of rarity, so each shared term counts by its own.
        return self.run(
            "WITH rare AS MATERIALIZED (SELECT term, 1 / ln(documents + 2) AS weight FROM terms WHERE term IN ?) "
            "SELECT reply, terms, key, kind FROM documents, string_to_array(terms, ' ') held "
            f"WHERE {_TERMS} @@ ?::tsquery AND {condition} "
            "ORDER BY (SELECT sum(weight) FROM rare WHERE term = ANY(held)) / (cardinality(held) + 20) DESC, key "
            "LIMIT ?",
            *(terms, query, *values, limit),
        )


def _translate(sql: str) -> str:
    return sql.replace("IN ?", "= ANY(?)").replace("?", "%s")


class PostgresStore:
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
        with self._errors(), psycopg.connect(**self._settings) as connection:
            db = _Transaction(connection)
            exists = f"SELECT 1 FROM pg_tables WHERE schemaname = '{_NAMESPACE}' AND tablename = 'settings'"
            if not db.run(exists):
                if not create:
                    raise MissingPoolError(self.name)
                db.run("SELECT pg_advisory_xact_lock(?)", _WRITER_LOCK)
                if not db.run(exists):
                    _create(connection)
        with self.transaction() as reader:
            check_version(reader, self.name)

    def after_fork(self) -> None:
        self._inherited.append(self._idle)  # closing them would end the parent's sessions
        self._idle = []
        self._slots = threading.BoundedSemaphore(_CONNECTIONS)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        if self._closed:
            raise PoolError("this Pool is closed; open it again")
        begin = (
            f"BEGIN; SELECT pg_advisory_xact_lock({_WRITER_LOCK})" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ"
        )
        with self._slots, self._errors():
            connection = self._begin(begin)
            try:
                yield _Transaction(connection)
                connection.execute("COMMIT")
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)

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

    def _begin(self, statement: str) -> psycopg.Connection[Any]:
        """An idle connection may have died with a restart of the server, which only using it shows."""
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                break
            try:
                connection.execute(statement)
                return connection
            except psycopg.OperationalError:
                connection.close()
        connection = psycopg.connect(**self._settings, autocommit=True, prepare_threshold=None)
        register_vector(connection)
        connection.execute(
            f"SET search_path = {_NAMESPACE}, public; SET hnsw.iterative_scan = relaxed_order; SET jit = off"
        )
        connection.execute(statement)
        return connection

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0]  # later lines may quote a row
            if password := self._settings.get("password"):
                cause = cause.replace(password, "***")
            raise PoolError(f"cannot use the pool {self.name}: {cause}; check that the database is up") from None


def _create(connection: psycopg.Connection[Any]) -> None:
    connection.execute(
        f"CREATE EXTENSION IF NOT EXISTS vector; CREATE SCHEMA IF NOT EXISTS {_NAMESPACE}; "
        f"SET LOCAL search_path = {_NAMESPACE}, public; "
        + FORMAT_1.format(**_TYPES)
        + f"; CREATE INDEX documents_terms ON documents USING gin ({_TERMS})"
    )
    _Transaction(connection).upgrade_tables()
