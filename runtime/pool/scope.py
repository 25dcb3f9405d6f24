"""The pool as requests with one `where` see it, at one revision. What they read is kept until the pool changes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from matcher.runtime.pool import tenants
from matcher.runtime.pool.choice import Weights
from matcher.runtime.pool.store import Filter, Transaction
from matcher.runtime.pool.tenants import Condition, Tags

T = TypeVar("T")

_KEPT_CHARACTERS = 4_000_000  # of stored replies, for each scope
_ROW_CHARACTERS = 300  # what a row costs beside its text


class StoredReply(NamedTuple):
    key: int
    id: str
    text: str
    digest: str
    metadata: str  # as JSON
    blanks: str
    canned: bool
    count: int  # type: ignore[assignment]  # uses in the chats that the scope lets through


@dataclass(frozen=True)
class Narrowing:
    """Which replies of a scope one search may find."""

    among: Sequence[int] | None = None
    excluded: Sequence[int] = ()

    def __bool__(self) -> bool:
        return self.among is not None or bool(self.excluded)


EVERY_REPLY = Narrowing()


@dataclass(frozen=True)
class Priors:
    """How often each reply is expected, before the conversation is known."""

    total: float
    floor: float  # the count that a canned reply is given at least, so that it can win without a history
    has_history: bool  # whether chats have used the replies once each, on average

    @classmethod
    def of(cls, groups: Sequence[tuple[int, bool, int]]) -> "Priors":
        """Each group is a count, whether its replies are canned, and how many there are."""
        counts, canned, replies = np.array(groups, float).reshape(-1, 3).T
        # The count of the reply that a typical turn gets.
        floor = float(np.exp((replies * counts) @ np.log(np.maximum(counts, 1)) / max(replies @ counts, 1)))
        total = max(1.0, float(replies @ np.where(canned, np.maximum(counts, floor), counts)))
        return cls(total, floor, bool(replies @ counts >= replies.sum()))

    def log_share(self, counts: np.ndarray, canned: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(counts, np.where(canned, self.floor, 1)) / self.total).astype(np.float32)


class Scope:
    """Each method takes a transaction that sees this scope's revision. Threads can share one."""

    def __init__(self, tags: Tags, model: int | None, documents: int, weights: Weights) -> None:
        self.tags, self.model, self.documents, self.weights = tags, model, documents, weights
        self._kept: dict[Hashable, Any] = {}
        self._replies: dict[int, StoredReply] = {}
        self._characters = 0

    def kept(self, name: Hashable, compute: Callable[[], T]) -> T:
        """A value that is computed once for this scope."""
        if name not in self._kept:
            self._kept[name] = compute()
        return self._kept[name]

    def sql(self, column: str, narrowing: Narrowing = EVERY_REPLY) -> Condition:
        """A condition on a column of reply keys."""
        condition, values = Filter(self.tags, tuple(narrowing.excluded)).sql(column)
        if narrowing.among is None:
            return condition, values
        return f"{condition} AND {column} IN ?", [*values, narrowing.among]

    def has_documents(self, db: Transaction, *kinds: str) -> bool:
        """Whether the replies have any questions, counterexamples or feedback of these kinds."""
        condition, values = self.sql("documents.reply")
        indexed = "kind <> 'own' AND kind <> 'answered'"  # spelled as the partial index is, or it would not be used
        sql = f"SELECT 1 FROM documents WHERE kind IN ? AND {indexed} AND {condition} LIMIT 1"
        return self.kept(kinds, lambda: bool(db.run(sql, kinds, *values)))

    def has_uses(self, db: Transaction) -> bool:
        """Whether any chat has used any of the replies."""

        def look() -> bool:
            used = bool(db.run("SELECT 1 FROM replies WHERE count > 0 LIMIT 1"))
            return used and (not self.tags or any(self.counts(db).values()))

        return self.kept("has uses", look)

    def counts(self, db: Transaction) -> dict[int, int]:
        """Every reply that the tags let through, with its count. A scope without tags does not need it."""
        return self.kept("counts", lambda: tenants.counts(db, self.tags))

    def priors(self, db: Transaction) -> Priors:
        def read() -> Priors:
            if not self.tags:
                rows = db.run("SELECT count, min_chats, count(*) FROM replies GROUP BY count, min_chats")
                return Priors.of([(count, not min_chats, replies) for count, min_chats, replies in rows])
            counts = self.counts(db)
            rows = db.run("SELECT key, min_chats FROM replies WHERE key IN ?", list(counts))
            return Priors.of([(counts[key], not min_chats, 1) for key, min_chats in rows])

        return self.kept("priors", read)

    def replies(self, db: Transaction, keys: Sequence[int]) -> list[StoredReply]:
        """Those of the replies that exist and that the tags let through, in the order given.

        Every reply that a request returns comes through here, so an index that is newer or older leaks nothing.
        """
        if self._characters > _KEPT_CHARACTERS:
            self._replies, self._characters = {}, 0
        known = self._replies
        if missing := [key for key in keys if key not in known]:
            sql = "SELECT key, id, text, digest, metadata, blanks, min_chats, count FROM replies WHERE key IN ?"
            counts = tenants.counts(db, self.tags, missing) if self.tags else None
            for key, id, text, digest, metadata, blanks, min_chats, count in db.run(sql, missing):
                if counts is None or key in counts:
                    uses = count if counts is None else counts[key]
                    known[key] = StoredReply(key, id, text, digest, metadata, blanks, not min_chats, uses)
                    self._characters += len(text) + len(metadata) + _ROW_CHARACTERS
        return [known[key] for key in keys if key in known]
