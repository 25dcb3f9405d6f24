"""What replacing or removing replies would undo of someone's work.

A reply's base is what it was when a file last gave it. An edit is lost if it made the reply differ from the base, and
the new version does not have it. So a file that already holds the edits, as a fresh export does, meets no conflict.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...errors import ConflictError
from ...results import PoolEntry
from ..entries import FIELDS, NewReply, as_edit, canonical
from ..scope import Scope
from ..store import History, Lookup
from ..store.history import reply_state

IMPORT, SYNC = "import", "sync"  # the commands that load files
_EXAMPLES = {"questions": "question", "counterexamples": "counterexample"}
_MOST_NAMED = 8
_LONGEST_QUOTE = 80


class Edit(NamedTuple):
    """`before` is None for a new reply, and `after` for one that is removed."""

    id: str
    before: PoolEntry | None
    after: NewReply | None

    @property
    def fields(self) -> list[str]:
        """Those that differ."""
        if self.before is None or self.after is None:
            return list(FIELDS)
        return [
            name for name in FIELDS if canonical(getattr(self.before, name)) != canonical(getattr(self.after, name))
        ]

    @property
    def is_up_to_date(self) -> bool:
        """Whether the new version names the reply's last revision, so that its author has seen every edit."""
        return self.before is not None and self.after is not None and self.after.revision == self.before.revision


def as_edits(lookup: Lookup, replies: Sequence[NewReply], scope: Scope) -> list[Edit]:
    """Each reply beside the stored one with its id. Of two with one id, the later counts."""
    given = {reply.id: reply for reply in replies}
    stored = {entry.id: entry for entry in lookup.entries(list(given))}
    min_chats, edits = lookup.min_chats(list(stored)), []
    for id, reply in given.items():
        entry = stored.get(id)
        if entry is None:  # that includes text from feedback, which this approves
            edits.append(Edit(id, None, as_edit(reply, 0, ())))
            continue
        reply = as_edit(reply, min_chats[id], entry.blanks)
        if scope.matches(entry.metadata) or (min_chats[id] and not entry.metadata):
            # A filter shows only its own values, so those of the tenants that share the reply stay.
            own = {
                key: value for key, value in reply.metadata.items() if key in entry.metadata or key not in scope.filter
            }
            reply = replace(
                reply, metadata=own | {key: entry.metadata[key] for key in own.keys() & scope.filter.keys()}
            )
        edits.append(Edit(id, entry, reply))
    return edits


def lost_edits(lookup: Lookup, edits: Sequence[Edit], from_file: bool) -> Iterator[str]:
    """A file undoes any work that was done by other means. A program's add undoes only the edits of single fields."""
    history = History(lookup)
    if from_file:
        removed = history.removed_by_hand([edit.id for edit in edits if edit.before is None], (IMPORT, SYNC))
        yield from (f"{id}: it was removed at revision {number}, and would come back" for id, number in removed.items())
    replacing = [edit for edit in edits if edit.before and edit.fields and not edit.is_up_to_date]
    standings = lookup.standings([edit.id for edit in replacing])
    given_at = {id: standing.loaded if from_file else standing.added for id, standing in standings.items()}
    given_at = {id: revision for id, revision in given_at.items() if revision < standings[id].edited}
    known = [id for id, revision in given_at.items() if revision >= history.oldest]
    bases = {}
    for step in history.steps_since(min(given_at.values(), default=0), known):
        if step.revision > given_at[step.thing.reply]:
            bases[step.thing.reply] = step.before
    for id, before, after in replacing:
        if id in given_at and before is not None:
            losses = _losses(bases.get(id), reply_state(before), reply_state(after) if after else None)
            yield from (f"{id}: {loss}" for loss in losses)


def crossed_tenants(edits: Sequence[Edit], scope: Scope, keys: set[str] | None = None) -> Iterator[str]:
    """Without a tenant key, other metadata under one id may be another tenant's reply.

    `keys` are those that could name a tenant; by default, any.
    """
    for edit in edits if scope.tenant_key is None else ():
        id, before, after = edit
        if before is None or after is None:
            continue
        old, new = before.metadata, after.metadata
        changed = {key for key in old.keys() | new.keys() if canonical(old.get(key)) != canonical(new.get(key))}
        only_adds_keys = changed.isdisjoint(old) and edit.fields == ["metadata"]
        if changed & (changed if keys is None else keys) and not only_adds_keys:
            yield f"{id}: it has the metadata {quoted(old)}, and another with {quoted(new)} would replace it"
        elif set(edit.fields) - {"metadata"} and scope.placed(old) not in (old, None) and scope.matches(old):
            yield f"{id}: it is shared by {quoted(old)}, and would change for all of them"


def refuse(losses: Sequence[str], force: bool) -> None:
    """Raises `ConflictError`, which names the losses, if there are any and the change is not forced."""
    if losses and not force:
        more = [f"and {len(losses) - _MOST_NAMED:,} more"] if losses[_MOST_NAMED:] else []
        raise ConflictError(
            "nothing was stored, since this would undo or replace others' work; to go ahead, add --force (force=True):"
            + "".join(f"\n  {loss}" for loss in (*losses[:_MOST_NAMED], *more))
        )


def quoted(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"


def _losses(base: Mapping[str, Any] | None, now: Mapping[str, Any], new: Mapping[str, Any] | None) -> Iterator[str]:
    """Without a base, all that the reply has may be someone's work."""
    if new is None:
        if canonical(base) != canonical(now):
            cause = "was edited in the pool" if base else "is not known to come from a file"
            yield f"it {cause}, and would be removed: {quoted(now['text'])}"
        return
    for name in FIELDS:
        old = base[name] if base else None
        if name in _EXAMPLES:
            had, has, will_have = set(old or ()), set(now[name]), set(new[name])
            for text in sorted(has - had - will_have):
                yield f"the {_EXAMPLES[name]} {quoted(text)} would be lost"
            for text in sorted((had - has) & will_have):
                yield f"the {_EXAMPLES[name]} {quoted(text)} was taken out, and would come back"
        elif canonical(now[name]) not in (canonical(old), canonical(new[name])) and (base or now[name]):
            yield f"the {name} {quoted(now[name])} would be replaced by {quoted(new[name])}"
