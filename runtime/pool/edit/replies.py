"""Adding and updating replies."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ...checks import as_list
from ...errors import InputError
from ...results import PoolEntry
from ..entries import FIELDS, NewReply, read_reply
from ..placeholders import names_in
from ..store import Writer


def read_replies(replies: object) -> list[NewReply]:
    """Raises `InputError`, which names the reply, if one is malformed."""
    checked = []
    for position, reply in enumerate(as_list(replies, "replies", "strings or objects")):
        try:
            checked.append(read_reply(reply))
        except InputError as error:
            raise InputError(f"replies[{position}]: {error}") from None
    return checked


def add(writer: Writer, replies: list[NewReply]) -> None:
    """Of two replies with one id, the later is stored."""
    writer.put(list({reply.id: reply for reply in replies}.values()))


def update(writer: Writer, id: str, changes: Mapping[str, Any]) -> PoolEntry:
    """Replace some fields of a reply, and return it as it then is."""
    entry = writer.reader.entry(id)
    if entry is None:
        raise InputError(f"the pool has no reply with the id {id!r}; add it first")
    if isinstance(changes.get("text"), str):
        entry = replace(entry, blanks=tuple(name for name in entry.blanks if name in names_in(changes["text"])))
    reply = read_reply({**asdict(entry), **changes})
    writer.put([replace(reply, min_chats=writer.reader.min_chats([id])[id])])
    return replace(entry, **{name: getattr(reply, name) for name in FIELDS})
