"""Replies as callers give them, checked and brought into one form."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matcher.runtime.checks import as_list, check_count, describe
from matcher.runtime.errors import InputError
from matcher.runtime.results import PoolEntry
from matcher.runtime.text.messages import MAX_CHARACTERS, check_length, read_texts, well_formed

MAX_ID = 200
_KEYS = {"id", "text", "questions", "metadata", "count", "min_chats", "history"}


class Use(NamedTuple):
    """One chat's use of a reply."""

    chat: str
    times: int
    answered: tuple[str, ...]


@dataclass(frozen=True)
class NewReply:
    id: str
    text: str
    questions: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    min_chats: int = 0
    history: tuple[Use, ...] = ()


def storable(text: str) -> str:
    return well_formed(text).replace("\0", "\ufffd")


def digest(text: str) -> str:
    """The id of a reply that was given none."""
    return hashlib.blake2b(storable(text).strip().encode(), digest_size=10).hexdigest()


def read_id(value: object, name: str = "id") -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not 0 < len(str(value)) <= MAX_ID:
        raise InputError(f"{name} must be a string of 1 to {MAX_ID} characters, not {describe(value)}")
    return storable(str(value))


def read_ids(values: object, name: str) -> list[str]:
    return [read_id(value, f"{name}[{at}]") for at, value in enumerate(as_list(values, name, "ids"))]


def read_reply(value: object) -> NewReply:
    if isinstance(value, NewReply):
        return value
    if isinstance(value, PoolEntry):
        value = {"id": value.id, "text": value.text, "questions": value.questions, "metadata": value.metadata}
    reply = {"text": value} if isinstance(value, str) else value
    if not isinstance(reply, Mapping):
        raise InputError(f"a reply must be a string or an object with a text, not {describe(reply)}")
    if unknown := reply.keys() - _KEYS:
        raise InputError(
            f"a reply has the unknown key {describe(min(map(str, unknown)))}; "
            "it takes id, text, questions and metadata, so put anything else inside metadata"
        )
    text = reply.get("text")
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"a reply's text must be a string that is not blank, not {describe(text)}")
    check_length(text, "a reply's text", MAX_CHARACTERS)
    min_chats = reply.get("min_chats", 0)
    check_count(min_chats, "min_chats", minimum=0)
    return NewReply(
        digest(text) if reply.get("id") is None else read_id(reply["id"]),
        storable(text),
        _clean_texts(reply.get("questions") or (), "questions"),
        read_metadata({} if reply.get("metadata") is None else reply["metadata"], "metadata"),
        min_chats,
        read_history(reply.get("history") or ()),
    )


def read_history(history: object) -> tuple[Use, ...]:
    """What an export says of the chats that used a reply."""
    uses = {}
    for use in as_list(history, "history", "objects"):
        if not isinstance(use, Mapping):
            raise InputError(f"history must hold objects as an export writes them, not {describe(use)}")
        check_count(use.get("times"), "history's times")
        chat = read_id(use.get("chat"), "history's chat")
        uses[chat] = Use(chat, use["times"], _clean_texts(use.get("answered", ()), "answered"))
    return tuple(uses.values())


def read_metadata(metadata: object, name: str) -> dict[str, Any]:
    if not isinstance(metadata, Mapping) or not all(isinstance(key, str) for key in metadata):
        raise InputError(f"{name} must be an object with string keys, not {describe(metadata)}")
    try:
        text = json.dumps(dict(metadata), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name} must hold only JSON values ({error})") from None
    check_length(text, name, MAX_CHARACTERS)
    return json.loads(text)


def tags_of(metadata: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """For each key, the tag of its value, or the tags of a list's items."""
    return [
        tuple({_tag(name, item) for item in (value if isinstance(value, list) else [value])})
        for name, value in metadata.items()
    ]


def _tag(name: str, value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return digest(json.dumps([name, int(value) if whole else value], sort_keys=True))


def _clean_texts(values: object, name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(storable(text) for text in read_texts(values, name) if text.strip()))
