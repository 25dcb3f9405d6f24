"""What the pool needs of a database. The tables, and nearly all of the SQL, are the same in SQLite and PostgreSQL."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from matcher.runtime.errors import PoolError
from matcher.runtime.pool.schema import FORMAT_VERSION

# The kinds of document: a reply's own text, a question given with it, and a message that it answered in a chat.
OWN, QUESTION, ANSWERED = "own", "question", "answered"
# A message that must not get the reply, and messages for which an agent took it or turned it down.
COUNTEREXAMPLE, ACCEPTED, REJECTED = "counterexample", "accepted", "rejected"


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

    def holding(self, terms: Sequence[str]) -> tuple[str, list[Any]]:
        """A condition on `documents`, and its values: each of the terms begins one of the document's."""

    def upgrade_tables(self) -> None:
        """Change the tables of format 1 to those of format 2."""

    def search(self, terms: Sequence[str], condition: str, values: Sequence[Any], limit: int) -> list[Any]:
        """(reply, terms, key, kind) of the `documents` that best match any of the terms, and meet any condition."""


@dataclass(frozen=True)
class Filter:
    """Which replies may be given. A reply needs one tag of each group."""

    tags: tuple[tuple[str, ...], ...] = ()
    excluded: tuple[int, ...] = ()

    def sql(self, column: str) -> tuple[str, list[Any]]:
        tagged = f"EXISTS (SELECT 1 FROM tags WHERE tags.reply = {column} AND tag IN ?)"
        return " AND ".join([f"NOT ({column} IN ?)", *[tagged] * len(self.tags)]), [self.excluded, *self.tags]


class Store(Protocol):
    name: str  # safe to show: it holds no password

    def transaction(self, *, write: bool = False) -> AbstractContextManager[Transaction]:
        """One consistent state. Writers take turns, wait no longer than their deadline, and commit all or nothing."""

    def pack(self, vector: np.ndarray) -> Any: ...

    def index_vectors(self, db: Transaction, model: int, size: int) -> None: ...

    def scrub(self) -> None:
        """Remove what deletions have left behind in the files. Raises `PoolError` if some of it stays."""

    def close(self) -> None: ...


def settings(db: Transaction) -> dict[str, int]:
    return dict(db.run("SELECT name, value FROM settings"))


def find_model(db: Transaction, fingerprint: str) -> tuple[int, str | None] | None:
    """A model's key and stored calibration, or None if the pool is not indexed for it."""
    if settings(db)["format_version"] < FORMAT_VERSION:
        return None
    return next(iter(db.run("SELECT key, calibration FROM models WHERE name = ?", fingerprint)), None)


def check_version(db: Transaction, name: str) -> None:
    if (version := settings(db)["format_version"]) > FORMAT_VERSION:
        raise PoolError(
            f"{name} has pool format {version}, and this release reads up to {FORMAT_VERSION}; upgrade reply-matcher"
        )
