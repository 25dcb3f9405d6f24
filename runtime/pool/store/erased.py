"""What a pool remembers of what was erased, so that it does not come back: digests, and no text."""

from collections.abc import Iterable
from typing import Literal

from ..entries import digest
from .database import Transaction

Kind = Literal[
    "chat",  # the id of a chat or of feedback
    "unknown",  # an id that was erased before the pool had it, whose recording may have been on its way
    "said",  # the digest of what a chat said
    "reply",  # the id of a reply that no file may bring back
    "removed",  # the id of a canned reply that a file may bring back only by force
    "text",  # the digest of a text that is not to be mined again
    "quote",  # the digest of a text that is not to be kept as a turn of a chat or of feedback
]


class Erased:
    """One tenant's. What was erased before the pool had tenants holds for all of them."""

    def __init__(self, db: Transaction, tenant: str, has_table: bool) -> None:
        self._db, self._tenant, self._tenants = db, tenant, [tenant, ""]
        self._has_table, self._expected = has_table, set[str]()
        # Most pools have erased nothing, and need no digests worked out.
        self.is_empty = not has_table or not db.run("SELECT 1 FROM erased WHERE tenant IN ? LIMIT 1", self._tenants)

    def among(self, kind: Kind, values: Iterable[str]) -> set[str]:
        """Those of the values that were erased."""
        marks = self._marks(kind, values)
        if not marks:
            return set()
        sql = "SELECT mark FROM erased WHERE tenant IN ? AND mark IN ?"
        stored = self._db.run(sql, self._tenants, list(marks)) if self._has_table else []
        return {marks[mark] for mark in self._expected.intersection(marks).union(mark for (mark,) in stored)}

    def expect(self, marks: Iterable[str]) -> None:
        """Let `among` count the marks of an export too, before they are stored."""
        self._expected.update(marks)
        self.is_empty = self.is_empty and not self._expected

    def add(self, kind: Kind, values: Iterable[str]) -> None:
        self.add_marks(digest(f"{kind} {value}") for value in values)

    def discard(self, kind: Kind, values: Iterable[str]) -> None:
        sql = "DELETE FROM erased WHERE tenant = ? AND mark IN ?"
        self._db.run(sql, self._tenant, list(self._marks(kind, values)))

    def marks(self) -> list[str]:
        """As an export holds them."""
        rows = [] if self.is_empty else self._db.run("SELECT mark FROM erased WHERE tenant IN ?", self._tenants)
        return sorted({mark for (mark,) in rows})

    def add_marks(self, marks: Iterable[str]) -> None:
        sql = "INSERT INTO erased VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._db.run_many(sql, [(self._tenant, mark) for mark in marks])
        self.is_empty = False

    def _marks(self, kind: Kind, values: Iterable[str]) -> dict[str, str]:
        return {} if self.is_empty else {digest(f"{kind} {value}"): value for value in values}
