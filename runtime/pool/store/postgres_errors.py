"""PostgreSQL's errors, each with its own remedy."""

import psycopg

from ...errors import PoolError
from .database import CannotWriteError

# By SQLSTATE. After these, the pool can usually still be read.
_CANNOT_WRITE = {
    "25006": "this database is read-only, so send changes to the primary",
    "42501": "the role needs USAGE and CREATE on the schema matcher and must own its tables; to read, USAGE and SELECT",
    "55P03": "another transaction holds the pool, and nothing was stored; wait for it, then try again",
    "40P01": "nothing was stored; try again",
    "53100": "free some space",
}
_BY_STATE = {
    "57014": "raise the role's statement_timeout, or load less at once",
    "40001": "try again; on a replica, turn hot_standby_feedback on",
}
# An error on connecting has no SQLSTATE, and those about the extension share theirs with others.
_BY_WORDS = {
    "create extension": "have an administrator run CREATE EXTENSION vector",
    'extension "vector"': "install pgvector 0.8 or later on the server",
    "halfvec": "update pgvector to 0.8 or later, then run ALTER EXTENSION vector UPDATE",
    "hnsw.iterative_scan": "update pgvector to 0.8 or later",
    "permission denied for database": "have an administrator run CREATE SCHEMA matcher AUTHORIZATION <this role>",
    "authentication failed": "check the role and its password",
    "no password supplied": "give the password in the address, or in PGPASSWORD",
    "pg_hba.conf": "let this host and role in, or connect with sslmode=require",
    "FATAL:  database": "check the database's name, or create it",
    "too many": "raise the limit on connections, or put PgBouncer in front",
}


def pool_error(error: psycopg.Error, name: str, password: str | None) -> PoolError:
    """The error to show for the pool of this name. It holds neither the password nor a stored row."""
    cause, state = str(error).partition("\n")[0], error.sqlstate or ""  # later lines may quote a row
    remedies = [
        *(remedy for words, remedy in _BY_WORDS.items() if words in cause),
        (_CANNOT_WRITE | _BY_STATE).get(state),
        "check that the database is up" if isinstance(error, psycopg.OperationalError) else None,
        "check that the schema matcher holds a whole pool, and nothing else",
    ]
    shown = cause.replace(password, "***") if password else cause
    kind = CannotWriteError if state in _CANNOT_WRITE else PoolError
    return kind(f"cannot use the pool {name}: {shown}; {next(filter(None, remedies))}")
