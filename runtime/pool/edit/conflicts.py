"""What replacing or removing replies would undo of someone's work.

A reply's base is what it was when the same kind of source last gave it. An edit is lost if it made the reply differ
from the base, and the new version does not have it. So a file that already holds the edits meets no conflict.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...errors import ConflictError, StaleError
from ...results import PoolEntry
from ..approval import says_approval
from ..entries import FIELDS, NewReply, Source, as_edit, canonical, differing
from ..scope import Scope
from ..store import History, Lookup
from ..store.history import reply_state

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
        return differing(reply_state(self.before), reply_state(self.after))

    @property
    def based_on(self) -> int | None:
        """The revision that the new version was read at, if it says so."""
        revision = self.after.revision if self.after else None
        return revision if isinstance(revision, int) and revision else None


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
            # Under a filter, its keys have only its own values. The stored ones also name those who share the reply.
            others = {key: value for key, value in reply.metadata.items() if key not in scope.filter}
            filtered = {key: value for key, value in entry.metadata.items() if key in scope.filter}
            reply = replace(reply, metadata=filtered | others)
        edits.append(Edit(id, entry, reply))
    return edits


def lost_edits(lookup: Lookup, edits: Sequence[Edit], source: Source) -> Iterator[str]:
    """The work that these edits would undo, and that their source cannot know of."""
    if source != Source.PROGRAM:
        removed = lookup.erased.among("removed", (edit.id for edit in edits if edit.before is None))
        yield from (f"{id}: it was removed in the pool, and would come back" for id in sorted(removed))
    replacing = {edit.id: edit for edit in edits if edit.before and edit.fields}
    known_at = {}  # by id, the last revision that the source knows, if the reply was edited since
    for id, stored in lookup.bookkeeping(list(replacing)).items():
        based_on = replacing[id].based_on
        revision = based_on if based_on and based_on <= stored.edited else stored.given_at(source)
        if revision < stored.edited:
            known_at[id] = revision
    history, bases = History(lookup), {}
    recorded = [id for id, revision in known_at.items() if revision >= history.oldest]
    for step in history.steps_since(min(known_at.values(), default=0), recorded):
        if step.revision > known_at[step.thing.reply]:
            bases[step.thing.reply] = step.before
    for id, revision in known_at.items():
        _, before, after = replacing[id]
        assert before is not None
        losses = list(_losses(bases.get(id), reply_state(before), reply_state(after) if after else None))
        if not losses and 0 < revision < history.oldest:
            losses = ["it was edited before the history begins, and would change"]
        yield from (f"{id}: {loss}" for loss in losses)


def crossed_tenants(edits: Sequence[Edit], scope: Scope, keys: Collection[str] | None = None) -> Iterator[str]:
    """Without a tenant key, other metadata under one id may be another tenant's reply.

    The keys of a filter name the tenant. Without one, any of `keys` might; by default, any key at all.
    """
    for edit in edits if scope.tenant_key is None else ():
        id, before, after = edit
        if before is None or after is None:
            continue
        old, new = before.metadata, after.metadata
        changed = set(differing(old, new))
        suspects = scope.where or ({key for key in changed if not says_approval(key)} if keys is None else keys)
        only_adds_keys = changed.isdisjoint(old) and edit.fields == ["metadata"]
        is_shared = scope.matches(old) and scope.placed(old) != old
        if changed.intersection(suspects) and not only_adds_keys:
            yield f"{id}: it has the metadata {quoted(old)}, so one with {quoted(new)} may be another tenant's"
        elif is_shared and edit.fields:
            yield f"{id}: it is shared by {quoted(old)}, and would change for all of them"


def check_not_shared(chosen: Lookup, entries: Sequence[PoolEntry]) -> None:
    """Raises `ConflictError` if a change under this lookup's filter would reach others."""
    for entry in entries:
        if chosen.is_shared(entry):
            raise ConflictError(
                f"others than {quoted(chosen.scope.filter)} have the reply {entry.id!r} too; leave out that filter "
                "to change it for all, or give the pool a tenant key"
            )


def check_not_stale(entry: PoolEntry, read_at: int | None, newest: int) -> None:
    """Raises `StaleError` if the reply has changed since the revision at which the caller read it."""
    if read_at is not None and not entry.revision <= read_at <= newest:
        raise StaleError(
            f"the reply {entry.id!r} was last changed at revision {entry.revision}, and this edit is of revision "
            f"{read_at}; read it again, and repeat the edit"
        )


def refuse(losses: Sequence[str], force: bool) -> None:
    """Raises `ConflictError`, which names the losses, if there are any and the change is not forced."""
    if losses and not force:
        more = [f"and {len(losses) - _MOST_NAMED:,} more"] if losses[_MOST_NAMED:] else []
        raise ConflictError(
            "nothing was stored, since this may undo or replace others' work; to go ahead, add --force (force=True):"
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
