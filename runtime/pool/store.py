"""What the pool needs of a database. The tables, and nearly all of the SQL, are the same in SQLite and PostgreSQL."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from matcher.runtime.errors import PoolError

FORMAT_VERSION = 1

# Keys come from the `next_key` setting, and are never used twice. A reply's `min_chats` is how many chats must have
# used it for it to stay; 0 marks one added by hand. `uses` also counts replies that are not stored, by their digest.
SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
CREATE TABLE models (
    key {key}, fingerprint TEXT NOT NULL UNIQUE, path TEXT NOT NULL, indexed BIGINT NOT NULL, calibration TEXT
);
CREATE TABLE replies (
    key {key}, id TEXT NOT NULL UNIQUE, text TEXT NOT NULL, digest TEXT NOT NULL, metadata TEXT NOT NULL,
    min_chats INTEGER NOT NULL, count BIGINT NOT NULL, revision BIGINT NOT NULL
);
CREATE INDEX replies_digest ON replies (digest);
CREATE INDEX replies_count ON replies (count, min_chats);
CREATE INDEX replies_revision ON replies (revision);
CREATE TABLE removed (key {key}, revision BIGINT NOT NULL);
CREATE INDEX removed_revision ON removed (revision);
CREATE TABLE tags (reply BIGINT NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (reply, tag));
CREATE INDEX tags_tag ON tags (tag, reply);
CREATE TABLE uses (id TEXT NOT NULL, chat TEXT NOT NULL, times BIGINT NOT NULL, PRIMARY KEY (id, chat));
CREATE INDEX uses_chat ON uses (chat);
CREATE TABLE documents (
    key {key}, reply BIGINT NOT NULL, kind TEXT NOT NULL, chat TEXT, text TEXT NOT NULL, terms TEXT NOT NULL
);
CREATE INDEX documents_reply ON documents (reply);
CREATE INDEX documents_chat ON documents (chat);
CREATE TABLE terms (term TEXT PRIMARY KEY, documents BIGINT NOT NULL);
CREATE TABLE vectors (
    reply BIGINT NOT NULL, model BIGINT NOT NULL, question INTEGER NOT NULL, vector {vector} NOT NULL
);
CREATE INDEX vectors_reply ON vectors (reply, model);
INSERT INTO settings VALUES ('format_version', {version}), ('revision', 0), ('next_key', 1), ('documents', 0)
"""

# The kinds of document: a reply's own text, a question given with it, and a message that it answered in a chat.
OWN, QUESTION, ANSWERED = "own", "question", "answered"


class Transaction(Protocol):
    def run(self, sql: str, *values: Any) -> list[Any]:
        """`?` is a value, and `IN ?` a list of values."""

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def search(self, terms: Sequence[str], allowed: "Filter", limit: int) -> list[Any]:
        """(reply, terms) of the documents that best match any of the terms."""


@dataclass(frozen=True)
class Filter:
    """Which replies may be given. A reply needs one tag of each group."""

    tags: tuple[tuple[str, ...], ...] = ()
    excluded: tuple[int, ...] = ()

    def sql(self, column: str) -> tuple[str, list[Any]]:
        tagged = f"EXISTS (SELECT 1 FROM tags WHERE tags.reply = {column} AND tag IN ?)"
        return " AND ".join([f"NOT ({column} IN ?)", *[tagged] * len(self.tags)]), [self.excluded, *self.tags]


@dataclass(frozen=True)
class Priors:
    """How often each reply is expected, before the conversation is known."""

    total: float
    floor: float  # the count that a reply added by hand is given at least, so that it can win without a history
    has_history: bool  # whether chats have used the replies once each, on average

    @classmethod
    def read(cls, db: Transaction) -> "Priors":
        rows = db.run("SELECT count, min_chats, count(*) FROM replies GROUP BY count, min_chats")
        counts, min_chats, replies = np.array(rows, float).reshape(-1, 3).T
        # The count of the reply that a typical turn gets.
        floor = float(np.exp((replies * counts) @ np.log(np.maximum(counts, 1)) / max(replies @ counts, 1)))
        total = max(1.0, float(replies @ np.where(min_chats == 0, np.maximum(counts, floor), counts)))
        return cls(total, floor, bool(replies @ counts >= replies.sum()))

    def log_share(self, counts: np.ndarray, min_chats: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(counts, np.where(min_chats == 0, self.floor, 1)) / self.total).astype(np.float32)


@dataclass(frozen=True)
class View:
    """What a reader keeps between requests, for one revision of the pool."""

    revision: int
    model: int | None
    documents: int
    priors: Priors
    weights: Sequence[float]


class VectorIndex(Protocol):
    def refresh(self, db: Transaction, view: View) -> None: ...

    def nearest(self, db: Transaction, view: View, vector: np.ndarray, allowed: Filter, limit: int) -> list[int]:
        """The replies with the highest vector score plus log share, best first."""

    def similar_questions(
        self, db: Transaction, view: View, topic: np.ndarray, allowed: Filter, limit: int
    ) -> dict[int, float]:
        """Replies by the cosine of their closest example question."""


class Store(Protocol):
    name: str  # safe to show: it holds no password

    def transaction(self, *, write: bool = False) -> AbstractContextManager[Transaction]:
        """One consistent state. Writers take turns, and commit all or nothing."""

    def pack(self, vector: np.ndarray) -> Any: ...

    def index_vectors(self, db: Transaction, model: int, size: int) -> None: ...

    def scrub(self) -> None:
        """Remove what deletions have left behind in the files."""

    def close(self) -> None: ...


def settings(db: Transaction) -> dict[str, int]:
    return dict(db.run("SELECT name, value FROM settings"))


def check_version(db: Transaction, name: str) -> None:
    if (version := settings(db)["format_version"]) > FORMAT_VERSION:
        raise PoolError(
            f"{name} has pool format {version}, and this release reads up to {FORMAT_VERSION}; upgrade reply-matcher"
        )
