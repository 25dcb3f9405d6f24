"""Writing a pool's history. Each change is stored as what would undo it, so history grows only with the edits."""

import json
import time
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from ...text.messages import Turn
from ..entries import canonical, differing, without_quotes
from .database import Transaction

# The kinds of thing that have a history. A use is kept only so that a removed reply can get it back.
REPLY, FEEDBACK, CALIBRATION, USE = "reply", "feedback", "calibration", "use"
_SPLICED = ("questions", "counterexamples")
_UNDOS = "SELECT revision, kind, reply, name, undo FROM changes WHERE tenant = ? AND kind IN ? AND undo <> 'null'"
_SET_UNDO = "UPDATE changes SET undo = ? WHERE tenant = ? AND revision = ? AND kind = ? AND reply = ? AND name = ?"

State = Mapping[str, Any] | None  # None while the thing does not exist


class Thing(NamedTuple):
    tenant: str
    kind: str
    reply: str  # the id of the reply that it is, or belongs to
    name: str = ""  # the id of the feedback or of the chat, or which calibration it is
    chat: str | None = None  # in which feedback was given


class Journal:
    """The changes of one transaction."""

    def __init__(self, db: Transaction, revision: int, command: str) -> None:
        self._db, self._revision, self._command = db, revision, command
        self._changes: dict[Thing, tuple[State, State]] = {}

    def note(self, thing: Thing, before: State, after: State) -> None:
        first, _ = self._changes.get(thing, (before, after))
        self._changes[thing] = first, after

    def finish(self) -> None:
        changed = {thing: pair for thing, pair in self._changes.items() if canonical(pair[0]) != canonical(pair[1])}
        if changed:
            self._db.insert("revisions", [(self._revision, int(time.time()), self._command)])
            rows = [(self._revision, *thing, json.dumps(_undo(thing.kind, *pair))) for thing, pair in changed.items()]
            self._db.insert("changes", rows)

    def forget_chats(self, tenant: str, ids: Sequence[str]) -> None:
        """Take the uses of these chats, and the feedback with these ids, out of every revision."""
        self._db.run("DELETE FROM changes WHERE tenant = ? AND name IN ? AND kind IN ?", tenant, ids, [FEEDBACK, USE])

    def forget_verdicts(self, tenant: str, verdicts: Sequence[tuple[str, str]]) -> None:
        """Each is the id of some feedback, and of the reply that it judged."""
        sql = "DELETE FROM changes WHERE tenant = ? AND kind = ? AND name = ? AND reply = ?"
        self._db.run_many(sql, [(tenant, FEEDBACK, id, reply) for id, reply in verdicts])
        unwanted = {(tenant, FEEDBACK, reply, id) for id, reply in verdicts}
        self._changes = {thing: pair for thing, pair in self._changes.items() if thing[:4] not in unwanted}

    def forget_replies(self, tenant: str, ids: Sequence[str]) -> set[str]:
        """Take removed replies out of every revision. Returns those that any held."""
        chosen = "FROM changes WHERE tenant = ? AND reply IN ?"
        held = {id for (id,) in self._db.run(f"SELECT DISTINCT reply {chosen}", tenant, ids)}
        self._db.run(f"DELETE {chosen}", tenant, ids)
        unwanted = {(tenant, id) for id in ids}
        self._changes = {one: pair for one, pair in self._changes.items() if (one.tenant, one.reply) not in unwanted}
        return held

    def forget_uses(self, tenant: str) -> None:
        """Of removed replies, in all revisions."""
        self._db.run("DELETE FROM changes WHERE tenant = ? AND kind = ?", tenant, USE)

    def rewrite_feedback(self, tenant: str, rewrite: Callable[[list[list[Turn]]], Sequence[Sequence[Turn]]]) -> None:
        """Change the turns of the feedback that only the revisions hold."""
        rows = self._db.run(_UNDOS, tenant, [FEEDBACK])
        states = [json.loads(row[-1]) for row in rows]
        chats = rewrite([[Turn(*turn) for turn in state["turns"]] for state in states])
        undos = [json.dumps(state | {"turns": turns}) for state, turns in zip(states, chats, strict=True)]
        self._db.run_many(_SET_UNDO, [(undo, tenant, *row[:-1]) for undo, row in zip(undos, rows, strict=True)])

    def forget_quotes(self, tenant: str, quotes: Container[str]) -> None:
        """Take these texts out of the turns that the revisions hold."""
        changed = []
        for *row, undo in self._db.run(_UNDOS, tenant, [FEEDBACK, USE]):
            state = json.loads(undo)
            if "turns" in state:
                state["turns"] = without_quotes(state["turns"], quotes)
            else:
                state["answered"] = [text for text in state["answered"] if text.strip() not in quotes]
            changed += [(json.dumps(state), tenant, *row)] if json.dumps(state) != undo else []
        self._db.run_many(_SET_UNDO, changed)

    def prune(self, oldest: int) -> None:
        """Make this the oldest revision that can be restored."""
        self._db.run("DELETE FROM changes WHERE revision <= ?", oldest)
        self._db.run("DELETE FROM revisions WHERE number <= ?", oldest)
        self._db.run("UPDATE settings SET value = ? WHERE name = 'oldest_revision' AND value < ?", oldest, oldest)
        if oldest == self._revision:
            self._changes.clear()


def undone(kind: str, state: State, undo: State) -> State:
    """A thing as it was before a change."""
    if kind != REPLY or state is None or undo is None:
        return undo
    before = {**state, **undo}
    for name in undo.keys() & _SPLICED:
        start, end, items = undo[name]
        before[name] = [*state[name][:start], *items, *state[name][end:]]
    return before


def _undo(kind: str, before: State, after: State) -> State:
    """Of an edited reply, only the fields that differ, and of a long list only the part that does."""
    if kind != REPLY or before is None or after is None:
        return before
    changed = differing(before, after)
    return {name: _splice(before[name], after[name]) if name in _SPLICED else before[name] for name in changed}


def _splice(before: Sequence[str], after: Sequence[str]) -> tuple[int, int, Sequence[str]]:
    """The start and the end of a run in `after`, and what `before` has in its place."""

    def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
        return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))

    start = shared_start(before, after)
    tail = shared_start(before[start:][::-1], after[start:][::-1])
    return start, len(after) - tail, before[start : len(before) - tail]
