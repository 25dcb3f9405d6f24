"""Making a pool's canned replies equal to a file's."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ...results import PoolEntry
from ..entries import FIELDS, NewReply, as_edit, canonical
from ..store import Lookup, Writer
from . import replies


@dataclass
class Changes:
    """What a sync does, by id."""

    added: list[str] = field(default_factory=list)
    changed: dict[str, list[str]] = field(default_factory=dict)  # with the fields that differ
    removed: list[str] = field(default_factory=list)
    unchanged: int = 0


def wanted_replies(given: Iterable[NewReply]) -> dict[str, NewReply]:
    """By id, without an export's mined replies and histories, which could bring an erased chat back."""
    return {reply.id: replace(reply, history=()) for reply in given if not reply.min_chats}


def compare(lookup: Lookup, wanted: dict[str, NewReply], removes: bool = True) -> Changes:
    """What `sync` would do. A mined reply is edited if the file names its id, and is never removed."""
    stored = {entry.id: entry for entry in lookup.canned_entries(also=list(wanted))}
    min_chats = lookup.min_chats(list(stored))
    changes = Changes(removed=[id for id in stored if removes and id not in wanted])
    for id, reply in wanted.items():
        if id not in stored or (min_chats[id] and reply.min_chats == 0):
            changes.added.append(id)
        elif fields := _differences(stored[id], as_edit(reply, min_chats[id], stored[id].blanks)):
            changes.changed[id] = fields
        else:
            changes.unchanged += 1
    return changes


def sync(writer: Writer, wanted: dict[str, NewReply], removes: bool = True) -> Changes:
    changes = compare(writer.lookup, wanted, removes)
    writer.note_model()
    writer.remove(changes.removed)
    replies.add(writer, [wanted[id] for id in (*changes.added, *changes.changed)])
    return changes


def _differences(entry: PoolEntry, reply: NewReply) -> list[str]:
    return [name for name in FIELDS if canonical(getattr(entry, name)) != canonical(getattr(reply, name))]
