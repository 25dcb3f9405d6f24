"""Conversations that a server has recorded. They bear on no reply, so storing one makes no new revision."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ...text.messages import Turn
from ..entries import digest
from ..scope import Scope
from .database import Store
from .lookup import Lookup, reading
from .schema import FORMAT_VERSION

_PAGE = 2000
_COLUMNS = "id, chat, customer, seconds, expires, filter, turns, reply, probability, threshold, revision"


class Recording(NamedTuple):
    """A masked conversation, and what the pool decided."""

    id: str
    chat: str | None  # digests, since a caller may name either by an address
    customer: str | None
    seconds: int  # since 1970, as `expires` is
    expires: int
    where: dict[str, Any]
    turns: tuple[Turn, ...]
    reply: str | None  # the id of the first that was given
    probability: float | None
    threshold: float  # that a canned reply had to reach
    revision: int


class Recordings:
    """Those of the lookup's tenant and filter."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._db, self._tenant = lookup, lookup.db, lookup.scope.tenant
        self._filter = Scope(None, lookup.scope.filter)

    def page(self, before: int | None = None) -> tuple[list[Recording], int | None]:
        """Some that have not expired, newest first; and the `before` of the next page, or None after the last."""
        if self._lookup.format_version < FORMAT_VERSION:
            return [], None
        rows = self._db.run(
            f"SELECT number, {_COLUMNS} FROM recordings WHERE tenant = ? AND number < ? AND expires > ? "
            "ORDER BY number DESC LIMIT ?",
            *(self._tenant, before or 2**62, int(time.time()), _PAGE),
        )
        found = [one for one in (_read(row[1:]) for row in rows) if self._filter.matches(one.where)]
        return found, rows[-1][0] if len(rows) == _PAGE else None

    def all(self) -> Iterator[Recording]:
        found, before = self.page()
        yield from found
        while before:
            found, before = self.page(before)
            yield from found

    def numbered(self, numbers: Sequence[int]) -> dict[int, Recording]:
        """For `marks.py`: those of them that have not expired, by their numbers."""
        sql = f"SELECT number, {_COLUMNS} FROM recordings WHERE tenant = ? AND number IN ? AND expires > ?"
        found = {row[0]: _read(row[1:]) for row in self._db.run(sql, self._tenant, numbers, int(time.time()))}
        return {number: one for number, one in found.items() if self._filter.matches(one.where)}

    def count(self) -> int:
        """Of the whole tenant."""
        sql = "SELECT count(*) FROM recordings WHERE tenant = ? AND expires > ?"
        return self._db.run(sql, self._tenant, int(time.time()))[0][0]

    def add(self, recordings: Sequence[Recording], most: int) -> None:
        """Store them, oldest first, and delete all but the tenant's `most` newest."""
        sql = "SELECT coalesce(max(number), 0) FROM recordings WHERE tenant = ?"
        ((last,),) = self._db.run(sql, self._tenant)
        rows = [
            (self._tenant, number, *one[:5], json.dumps(one.where), json.dumps(one.turns), *one[7:])
            for number, one in enumerate(recordings, last + 1)
        ]
        self._db.insert("recordings", rows)
        self._db.run("DELETE FROM recordings WHERE tenant = ? AND number <= ?", self._tenant, last + len(rows) - most)

    def delete_expired(self) -> None:
        """Of all tenants."""
        self._db.run("DELETE FROM recordings WHERE expires <= ?", int(time.time()))

    def erase(self, ids: Sequence[str]) -> set[str]:
        """Delete those with these ids, or of such chats or customers. Returns the ids that named any."""
        by_digest = {digest(id): id for id in ids}
        select = f"SELECT {_COLUMNS} FROM recordings WHERE tenant = ? AND"
        rows = self._db.run(f"{select} id IN ?", self._tenant, ids)
        for column in ("chat", "customer"):
            rows += self._db.run(f"{select} {column} IN ?", self._tenant, list(by_digest))
        found = [one for one in map(_read, rows) if self._filter.matches(one.where)]
        self._delete([one.id for one in found])
        names = {name for one in found for name in (one.id, one.chat, one.customer)}
        return {id for hashed, id in by_digest.items() if id in names or hashed in names}

    def erase_all(self) -> int:
        self.delete_expired()
        ids = [one.id for one in self.all()]
        self._delete(ids)
        return len(ids)

    def rewrite(self, change: Callable[[list[Sequence[Turn]]], Sequence[Sequence[Turn]]]) -> None:
        """Replace their turns. `change` gets many conversations at a time."""
        self.delete_expired()
        before: int | None = 0
        while before is not None:
            found, before = self.page(before)
            pairs = zip(found, change([one.turns for one in found]), strict=True)
            rows = [(json.dumps(turns), self._tenant, one.id) for one, turns in pairs if tuple(turns) != one.turns]
            self._db.run_many("UPDATE recordings SET turns = ? WHERE tenant = ? AND id = ?", rows)

    def move_to_tenants(self, tenant_of: Callable[[Recording], str | None]) -> None:
        """For a pool that gets a tenant key. Those for which `tenant_of` gives None are deleted."""
        moves = [(tenant, one.id) for one in self.all() if (tenant := tenant_of(one))]
        self._db.run_many("UPDATE recordings SET tenant = ? WHERE tenant = '' AND id = ?", moves)
        self._db.run("DELETE FROM recordings WHERE tenant = ''")

    def _delete(self, ids: Sequence[str]) -> None:
        self._db.run("DELETE FROM recordings WHERE tenant = ? AND id IN ?", self._tenant, ids)


def all_recordings(store: Store, where: dict[str, Any]) -> Iterator[Recording]:
    """Newest first. Each page has a transaction of its own, so that a slow caller holds none open."""
    before: int | None = 0
    while before is not None:
        with reading(store) as lookup:
            found, before = Recordings(lookup.where(where)).page(before)
        yield from found


def _read(row: Sequence[Any]) -> Recording:
    turns = tuple(Turn(*turn) for turn in json.loads(row[6]))
    return Recording._make([*row[:5], json.loads(row[5]), turns, *row[7:]])
