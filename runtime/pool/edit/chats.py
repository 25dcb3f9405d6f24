"""Knowing a chat again: under its id or another, grown, or as one more part of itself."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...checks import as_list
from ...errors import InputError
from ...text.chats import Chat, read_chat
from ...threads.deadlines import stop_if_abandoned
from ..entries import ChatRecord, canonical, digest, read_id, read_metadata, storable
from ..scope import Scope
from ..store import Lookup
from .conflicts import quoted

_MOST_PARTS = 100  # of one chat, whose digests are kept


class Arrival(NamedTuple):
    """All that one add gives under a chat's id."""

    record: ChatRecord  # as it is to be stored
    parts: list[Chat]
    is_known: bool = False
    replaces: bool = False  # whether the parts hold all that the pool has of the chat
    conflict: str | None = None  # why it may be another tenant's chat


def read_chats(chats: object) -> list[Chat]:
    """With their ids and metadata checked."""
    checked = []
    for position, value in enumerate(as_list(chats, "chats", "chats")):
        stop_if_abandoned()
        try:
            chat = read_chat(value)
            id = None if chat.id is None else read_id(chat.id)
            checked.append(Chat(chat.turns, id, read_metadata(chat.metadata, "metadata")))
        except InputError as error:
            raise InputError(f"chats[{position}]: {error}") from None
    return checked


def chat_name(chat: Chat) -> str:
    """A chat without an id is named by what was said in it."""
    if chat.id is not None:
        return chat.id
    # Two tenants may have had the very same chat.
    return digest(content_digest(chat) + canonical(chat.metadata)) if chat.metadata else content_digest(chat)


def content_digest(chat: Chat) -> str:
    """What the pool keeps to know a chat again under another id."""
    return f"{chat.digest():016x}"


def start_digests(chat: Chat) -> list[str]:
    """The same for each start of the chat, from no turn to all."""
    return [f"{start:016x}" for start in chat.digests()]


def arrivals(lookup: Lookup, chats: Sequence[Chat], scope: Scope) -> list[Arrival]:
    """A chat that comes again whole, or has grown, replaces itself. Other messages under its id join it."""
    by_name = defaultdict(list)
    for chat in chats:
        by_name[chat_name(chat)].append(chat)
    stored = {record.id: record for record in lookup.chats(list(by_name))}
    return [_arrival(name, _longest(versions), stored.get(name), scope) for name, versions in by_name.items()]


def from_export(lookup: Lookup, records: Sequence[ChatRecord], scope: Scope) -> list[Arrival]:
    """An export's chats, joined with what the pool has of them. Their messages are with the replies."""
    stored, found = {record.id: record for record in lookup.chats([record.id for record in records])}, []
    for new in {record.id: record for record in records}.values():
        old = stored.get(new.id, new)
        found.append(Arrival(_joined(old, new), [], conflict=_other_tenant(new, [old.metadata], scope)))
    return found


def are_stored(lookup: Lookup, chats: Sequence[Chat]) -> list[bool]:
    """For each chat, whether the pool was built from it, under any id. Of chats from format 1, only ids are known."""
    digests = [content_digest(chat) for chat in chats]
    names = [storable(chat.id or digest) for chat, digest in zip(chats, digests, strict=True)]
    by_id, by_content = lookup.known_chats(names + digests), lookup.known_chat_digests(digests)
    return [
        digest in by_content or not by_id.isdisjoint([digest, name])
        for digest, name in zip(digests, names, strict=True)
    ]


def _arrival(name: str, parts: list[Chat], old: ChatRecord | None, scope: Scope) -> Arrival:
    new = ChatRecord(name, " ".join(map(content_digest, parts[-_MOST_PARTS:])), dict(parts[-1].metadata))
    metadata = [chat.metadata for chat in parts]
    if old is None:
        return Arrival(new, parts, conflict=_other_tenant(new, metadata, scope))
    starts = {start for chat in parts for start in start_digests(chat)}
    replaces = bool(old.parts) and starts.issuperset(old.parts)
    has_grown = replaces and set(new.parts).isdisjoint(old.parts)
    only_adds_keys = old.metadata.items() <= new.metadata.items() and (replaces or not old.parts)
    conflict = _other_tenant(new, metadata if has_grown or only_adds_keys else [old.metadata, *metadata], scope)
    return Arrival(new if replaces else _joined(old, new), parts, True, replaces, conflict)


def _longest(versions: Sequence[Chat]) -> list[Chat]:
    """Of chats with one id, those that are not the start of another."""
    if len(versions) == 1:
        return list(versions)
    shorter = {start for chat in versions for start in start_digests(chat)[:-1]}
    distinct = {(content_digest(chat), canonical(chat.metadata)): chat for chat in versions}
    return [chat for (content, _), chat in distinct.items() if content not in shorter]


def _joined(old: ChatRecord, new: ChatRecord) -> ChatRecord:
    return new._replace(digest=" ".join([*dict.fromkeys(old.parts + new.parts)][-_MOST_PARTS:]) or None)


def _other_tenant(record: ChatRecord, others: Sequence[Mapping[str, Any]], scope: Scope) -> str | None:
    """A filter says who the tenant is. Without one, any difference of the metadata may be that of two tenants."""
    for other in others:
        is_own = scope.matches(other) if scope.where else canonical(other) == canonical(record.metadata)
        if not is_own:
            return (
                f"the chat {record.id!r} has the metadata {quoted(dict(other))}, and one with "
                f"{quoted(record.metadata)} would join it; if they are two tenants', give the pool a tenant key"
            )
    return None
