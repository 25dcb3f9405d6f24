"""Making a pool's canned replies equal to a file's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ...results import PoolEntry
from ..approval import says_approval
from ..entries import NewReply, canonical, read_reply
from ..scope import Scope
from ..store import Lookup, Writer
from . import conflicts, erasure, replies
from .admission import Skipped, admit
from .conflicts import Edit
from .contents import Contents
from .tenant_key import with_key_of

_FEW = 2  # replies, whose removal is never taken for the sign of a wrong file


@dataclass
class Changes:
    """What a sync does, by id. If it covers several tenants, each id follows its tenant and a slash."""

    added: list[str] = field(default_factory=list)
    changed: dict[str, list[str]] = field(default_factory=dict)  # with the fields that differ
    removed: list[str] = field(default_factory=list)
    unchanged: int = 0
    before: dict[str, dict[str, Any]] = field(default_factory=dict)  # the values of those fields
    after: dict[str, dict[str, Any]] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)  # by the reason
    lost: list[str] = field(default_factory=list)  # others' work, which only a forced sync undoes

    def note(self, name: str, edit: Edit, is_new: bool) -> None:
        fields = edit.fields
        if not fields and not is_new:
            self.unchanged += 1
            return
        if edit.after is None:
            self.removed.append(name)
        elif is_new:
            self.added.append(name)
        else:
            self.changed[name] = fields
        for values, reply in ((self.before, edit.before), (self.after, edit.after)):
            if reply:
                values[name] = {key: getattr(reply, key) for key in fields}


class Edits(NamedTuple):
    given: list[Edit]  # by the file
    dropped: list[Edit]


def plan(whole: Lookup, contents: Contents, where: Mapping[str, Any]) -> tuple[Changes, dict[str, Edits]]:
    """What `sync` would do, and each tenant's edits. A mined reply is edited if the file names it, and never removed.

    Nothing is removed if a bad row was skipped, since that row may hold it.
    """
    canned = [replace(reply, history=()) for reply in contents.replies if not reply.min_chats]
    changes, skipped, edits = Changes(), Skipped(), {}
    parts = admit(whole, Contents(canned), where, True, skipped)
    skipped.log()
    changes.skipped = dict(skipped.counts())
    covered = whole.where(where, may_be_new=True).parts() if where else whole.parts()
    scopes = {name: whole.scope.of_tenant(name) for name in parts} | {one.scope.tenant: one.scope for one in covered}
    for tenant, scope in scopes.items():
        lookup, wanted = whole.of_tenant(tenant), parts[tenant].replies if tenant in parts else []
        given = conflicts.as_edits(lookup, wanted, scope)
        stored = [entry for entry in lookup.canned_entries() if scope.matches(entry.metadata)]
        ids = {edit.id for edit in given}
        dropped = [_dropped(entry, scope) for entry in stored if entry.id not in ids and not contents.bad_rows]
        label = f"{tenant}/" if len(scopes) > 1 else ""
        agreed = _keys_with_one_value(wanted, stored)
        signs = _signs_of_another_file(wanted, dropped, stored, scope, agreed)
        changes.lost += [f"of {tenant!r}, {sign}" if label else sign for sign in signs]
        min_chats = lookup.min_chats(list(ids))
        for edit in given + dropped:
            becomes_canned = bool(min_chats.get(edit.id) and edit.after and not edit.after.min_chats)
            changes.note(label + edit.id, edit, edit.before is None or becomes_canned)
        losses = [
            *conflicts.crossed_tenants(given, scope, agreed),
            *conflicts.lost_edits(lookup, given + [edit for edit in dropped if not edit.after], contents.file_source),
        ]
        changes.lost += [label + loss for loss in losses]
        edits[tenant] = Edits(given, dropped)
    return changes, edits


def sync(whole: Writer, contents: Contents, where: Mapping[str, Any], force: bool = False) -> Changes:
    """Raises `ConflictError` if this would undo someone's work, and is not forced."""
    whole = with_key_of(whole, contents)
    changes, by_tenant = plan(whole.lookup, contents, where)
    conflicts.refuse(changes.lost, force)
    whole.work.note_model()
    for tenant, (given, dropped) in by_tenant.items():
        writer, ids = whole.of_tenant(tenant), [edit.id for edit in given]
        erasure.retire(writer, [edit.before for edit in dropped if edit.before and not edit.after])
        mined = {id for id, min_chats in writer.lookup.min_chats(ids).items() if min_chats}  # it may become canned
        replies.add(writer, [one.after for one in given + dropped if one.after and (one.fields or one.id in mined)])
        writer.mark_as_given(ids, contents.file_source)
    return changes


def _dropped(entry: PoolEntry, scope: Scope) -> Edit:
    """A reply that the file lacks is removed or, if others share it, is left to them."""
    own = scope.placed(entry.metadata) or {}
    for key, values in entry.metadata.items():
        if own[key] != values:
            others = [value for value in values if scope.placed({key: value}) is None]
            return Edit(entry.id, entry, replace(read_reply(entry), metadata=entry.metadata | {key: others}))
    return Edit(entry.id, entry, None)


def _keys_with_one_value(wanted: Sequence[NewReply], stored: Sequence[PoolEntry]) -> set[str]:
    """The keys on which all of the file's replies agree, as those of one tenant would.

    A list names those who share a reply, so it agrees with each of them.
    """
    found = set()
    for key in {key for entry in stored for key in entry.metadata if not says_approval(key)}:
        cells = [reply.metadata.get(key) for reply in wanted]
        values = [set(map(canonical, cell if isinstance(cell, list) else [cell])) for cell in cells]
        if values and set.intersection(*values):
            found.add(key)
    return found


def _signs_of_another_file(
    wanted: Sequence[NewReply], dropped: Sequence[Edit], stored: Sequence[PoolEntry], scope: Scope, agreed: set[str]
) -> Iterator[str]:
    """A file that is only a part of what it is compared with. `agreed` are its keys with one value."""
    removed = [edit.before for edit in dropped if edit.before and not edit.after]
    if scope.tenant_key is None:
        for key in sorted(agreed):
            in_file = Scope(None, {key: wanted[0].metadata.get(key)})
            others = [entry for entry in removed if in_file.placed(entry.metadata) is None]
            if others:
                yield (
                    f"{len(others):,} of {len(stored):,} replies would be removed that have another {key!r} than the "
                    f"file's, such as {others[0].id!r}; --where keeps a sync to one tenant"
                )
                return
    if removed and (not wanted or len(removed) > max(_FEW, len(stored) / 2)):
        advice = "; --where keeps a sync to one tenant" if not wanted else ""
        yield f"{len(removed):,} of {len(stored):,} replies would be removed, such as {removed[0].id!r}{advice}"
