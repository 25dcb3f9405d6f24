"""Reading a pool's history, backwards from what the pool holds now."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from ...results import PoolEntry
from ..entries import FIELDS, Calibration, Judgement, NewReply
from .database import Condition, settings
from .journal import CALIBRATION, FEEDBACK, REPLY, USE, State, Thing, undone
from .lookup import Lookup


class Step(NamedTuple):
    """What one revision did to one thing."""

    revision: int
    thing: Thing
    before: State
    after: State


def reply_state(reply: PoolEntry | NewReply) -> dict[str, Any]:
    fields = {name: getattr(reply, name) for name in FIELDS}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}


def verdict_thing(tenant: str, judgement: Judgement) -> Thing:
    return Thing(tenant, FEEDBACK, judgement.reply, judgement.id, judgement.chat)


def calibration_thing(tenant: str, calibration: Calibration) -> Thing:
    return Thing(tenant, CALIBRATION, "", calibration.name)


class History:
    """That of the lookup's tenant, or of the whole pool."""

    def __init__(self, lookup: Lookup) -> None:
        self._db, self._lookup, tenant = lookup.db, lookup, lookup.scope.tenant
        chosen: Condition = ("tenant = ?", [tenant]) if tenant else ("1 = 1", [])
        self._chosen, self._values = chosen
        stored = settings(lookup.db)
        self.newest = stored["revision"]
        self.oldest = stored.get("oldest_revision", self.newest)  # that can be restored; an older format has no history

    def revisions(self, limit: int) -> list[tuple[int, int, str]]:
        """(number, time in seconds, command) of the newest revisions that changed something here."""
        changed = f"EXISTS (SELECT 1 FROM changes WHERE revision = number AND {self._chosen})"
        sql = f"SELECT number, seconds, command FROM revisions WHERE {changed} ORDER BY 1 DESC LIMIT ?"
        return self._run(sql, *self._values, limit)

    def steps_since(self, revision: int, replies: Sequence[str] | None = None) -> Iterator[Step]:
        """The changes after a revision, newest first. With `replies`, only those of their own fields."""
        chosen, values = self._chosen, self._values
        if replies is not None:
            chosen, values = f"{chosen} AND reply IN ? AND kind = ?", [*values, replies, REPLY]
        sql = f"SELECT revision, undo, tenant, kind, reply, name, chat FROM changes WHERE revision > ? AND {chosen}"
        rows = self._run(f"{sql} ORDER BY revision DESC, tenant, reply, kind DESC, name", revision, *values)
        states = self._present([Thing(*row[2:]) for row in rows])
        for number, undo, *fields in rows:
            thing = Thing(*fields)
            after = None if thing.kind == USE else states.get(thing)
            states[thing] = undone(thing.kind, after, json.loads(undo))
            yield Step(number, thing, states[thing], after)

    def feedback_named(self, names: Sequence[str]) -> list[tuple[str, str | None]]:
        """As `Lookup.feedback_named`, of the feedback that any revision holds."""
        sql = f"SELECT name, chat FROM changes WHERE {self._chosen} AND kind = ? AND (name IN ? OR chat IN ?)"
        return self._run(sql, *self._values, FEEDBACK, names, names)

    def feedback_ids(self) -> list[str]:
        sql = f"SELECT DISTINCT name FROM changes WHERE {self._chosen} AND kind = ?"
        return [id for (id,) in self._run(sql, *self._values, FEEDBACK)]

    def _run(self, sql: str, *values: Any) -> list[Any]:
        return self._db.run(sql, *values) if self.oldest < self.newest else []

    def _present(self, things: Sequence[Thing]) -> dict[Thing, State]:
        by_tenant = defaultdict(list)
        for thing in things:
            by_tenant[thing.tenant].append(thing)
        states: dict[Thing, State] = {}
        for tenant, own in by_tenant.items():
            lookup = self._lookup.of_tenant(tenant)
            for entry in lookup.canned_entries([thing.reply for thing in own if thing.kind == REPLY]):
                states[Thing(tenant, REPLY, entry.id)] = reply_state(entry)
            for judgement in lookup.judgements([thing.name for thing in own if thing.kind == FEEDBACK]):
                states[verdict_thing(tenant, judgement)] = judgement._asdict()
            for calibration in lookup.calibrations():
                states[calibration_thing(tenant, calibration)] = asdict(calibration)
        return states
