"""What people have noted on recorded conversations. A mark holds no text, and is deleted with its recording."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...threads.deadlines import before_commit
from . import schema
from .database import Store, settings
from .lookup import Lookup
from .recordings import Recording, Recordings

# The kinds of mark: kept out of the gaps; in the sample that is being judged; in an earlier sample.
_DISMISSED, _DRAWN, _RETIRED = "dismissed", "drawn", "retired"


class Verdict(NamedTuple):
    """What someone made of the pool's answer to a conversation."""

    verdict: str
    reply: str  # its id
    said: str  # a digest of its text
    probability: float


class Marks:
    """Those of the lookup's tenant. Writing needs a lookup from `marking`."""

    def __init__(self, lookup: Lookup) -> None:
        self._db, self._tenant, self._recordings = lookup.db, lookup.scope.tenant, Recordings(lookup)

    def recordings(self, ids: Sequence[str]) -> list[Recording]:
        return list(self._recordings.numbered(self._numbers(ids)).values())

    def dismissed(self) -> list[Recording]:
        return [recording for recording, _ in self._marked(_DISMISSED)]

    def dismiss(self, ids: Sequence[str]) -> None:
        self._add(_DISMISSED, list(self._recordings.numbered(self._numbers(ids))))

    def bring_back(self, ids: Sequence[str]) -> None:
        sql = "DELETE FROM marks WHERE tenant = ? AND kind = ? AND number IN ?"
        self._db.run(sql, self._tenant, _DISMISSED, self._numbers(ids))

    def sample(self) -> list[tuple[Recording, Verdict | None]]:
        """In the order that they were drawn."""
        return self._marked(_DRAWN)

    def draw(self, count: int) -> int:
        """Add some at random to the sample. None is ever drawn twice. Returns how many there were to add."""
        rows = self._db.run(
            "SELECT number FROM recordings WHERE tenant = ? AND expires > ? AND NOT EXISTS (SELECT 1 FROM marks "
            "WHERE marks.tenant = recordings.tenant AND marks.number = recordings.number AND kind <> ?) "
            "ORDER BY random() LIMIT ?",
            *(self._tenant, int(time.time()), _DISMISSED, count),
        )
        self._add(_DRAWN, [number for (number,) in rows])
        return len(rows)

    def judge(self, id: str, verdict: Verdict | None) -> None:
        """Note a verdict on a conversation of the sample, or take it back."""
        self._db.run(
            "UPDATE marks SET verdict = ?, reply = ?, said = ?, probability = ? "
            "WHERE tenant = ? AND kind = ? AND number IN ?",
            *(verdict or [None] * len(Verdict._fields)),
            *(self._tenant, _DRAWN, self._numbers([id])),
        )

    def retire_sample(self) -> None:
        """End the sample. What was drawn after its last verdict was hardly seen, and can be drawn again."""
        own = "tenant = ? AND kind = ?"
        sql = f"SELECT coalesce(max(place), 0) FROM marks WHERE {own} AND verdict IS NOT NULL"
        ((last,),) = self._db.run(sql, self._tenant, _DRAWN)
        self._db.run(f"DELETE FROM marks WHERE {own} AND place > ?", self._tenant, _DRAWN, last)
        self._db.run(f"UPDATE marks SET kind = ? WHERE {own}", _RETIRED, self._tenant, _DRAWN)

    def _numbers(self, ids: Sequence[str]) -> list[int]:
        rows = self._db.run("SELECT number FROM recordings WHERE tenant = ? AND id IN ?", self._tenant, ids)
        return [number for (number,) in rows]

    def _add(self, kind: str, numbers: Sequence[int]) -> None:
        ((last,),) = self._db.run("SELECT coalesce(max(place), 0) FROM marks WHERE tenant = ?", self._tenant)
        self._db.run_many(
            "INSERT INTO marks (tenant, number, kind, place) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(self._tenant, number, kind, place) for place, number in enumerate(numbers, last + 1)],
        )

    def _marked(self, kind: str) -> list[tuple[Recording, Verdict | None]]:
        if "has_marks" not in settings(self._db):
            return []
        columns = ", ".join(Verdict._fields)
        sql = f"SELECT number, {columns} FROM marks WHERE tenant = ? AND kind = ? ORDER BY place"
        rows = self._db.run(sql, self._tenant, kind)
        verdicts = {number: Verdict(*rest) if rest[0] else None for number, *rest in rows}
        found = self._recordings.numbered(list(verdicts))
        return [(found[number], verdict) for number, verdict in verdicts.items() if number in found]


@contextmanager
def marking(store: Store, where: Mapping[str, Any]) -> Iterator[Marks]:
    """A write transaction that makes no revision, since marks bear on no reply."""
    with store.transaction(write=True) as db:
        if "has_marks" not in settings(db):
            for statement in schema.MARKS.split(";"):
                db.run(statement)
        yield Marks(Lookup(db).where(where))
        before_commit()
