"""What a database must offer. The SQL of the other files is written once, for SQLite and PostgreSQL alike."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from ...errors import PoolError
from .schema import FORMAT_VERSION

Condition = tuple[str, list[Any]]  # SQL, and the values for its question marks


class MissingPoolError(PoolError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no pool at {name}; make one with `matcher pool add`")


class CannotWriteError(PoolError):
    """The pool is read-only here, or another writer has held it for too long. Reading may still work."""


class Transaction(Protocol):
    def run(self, sql: str, *values: Any) -> list[Any]:
        """`?` is a value, and `IN ?` a list of values."""

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Each row has every column of the table."""

    def holding(self, terms: Sequence[str]) -> Condition:
        """A condition on `documents`: each of the terms begins one of the document's."""

    def search(self, terms: Sequence[str], condition: str, values: Sequence[Any], limit: int) -> list[Any]:
        """(reply, terms, key, kind) of the `documents` that best match any of the terms, and meet any condition."""

    def upgrade_tables(self, version: int) -> None:
        """Change the tables from this format to the current one."""

    def pack(self, vector: np.ndarray) -> Any:
        """A vector as a value of its column."""

    def index_vectors(self, model: int, size: int) -> None:
        """Build the database's own index of a model's vectors, if it has one and it is missing."""


class Store(Protocol):
    name: str  # safe to show: it holds no password
    searches_vectors: bool  # if not, each process keeps them in memory

    def transaction(self, *, write: bool = False) -> AbstractContextManager[Transaction]:
        """One consistent state. Writers take turns, wait no longer than their deadline, and commit all or nothing."""

    def scrub(self) -> None:
        """Remove what deletions have left behind in the files. Raises `PoolError` if some of it stays."""

    def close(self) -> None: ...


def settings(db: Transaction) -> dict[str, int]:
    return dict(db.run("SELECT name, value FROM settings"))


def find_model(db: Transaction, fingerprint: str) -> int | None:
    """A model's key, or None if the pool is not indexed for it."""
    return _newer_value(db, "SELECT key FROM models WHERE name = ?", fingerprint)


def tenant_key(db: Transaction) -> str | None:
    return option(db, "tenant_key")


def option(db: Transaction, name: str) -> str | None:
    return _newer_value(db, "SELECT value FROM options WHERE name = ?", name)


def _newer_value(db: Transaction, sql: str, name: str) -> Any:
    """None in a pool of an older format."""
    rows = db.run(sql, name) if settings(db)["format_version"] == FORMAT_VERSION else []
    return rows[0][0] if rows else None


def check_version(db: Transaction, name: str) -> None:
    version = settings(db)["format_version"]
    if version > FORMAT_VERSION:
        raise PoolError(
            f"{name} has pool format {version}, and this release reads up to {FORMAT_VERSION}; upgrade reply-matcher"
        )
