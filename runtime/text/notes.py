"""Internal notes, which a help desk keeps among a chat's messages and no customer may see."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..checks import describe
from ..errors import InputError

_ITEM = "(note|comment|message|msg|reply|post|part|thread|event|entry|activity|article|record)"
_READER = "((to|for|from|by|in)(the)?(end)?(customer|client|user|requester|portal|public)s?)"
_PRIVATE = "(private|internal|hidden|whisper|confidential|(not|non)(public|visible)|(agent|staff|team|admin)s?only)"
_PUBLIC = "(public|(customer|client|user|publicly)?visible|(customer|client)facing|ispublished|shown?(?=to))"
# A flag that says who may see a message, such as "private", "comment.is_public" or "Visible to customer".
_FLAG = re.compile(rf"(jsd|sd|{_ITEM})?(is)?({_PRIVATE}|(?P<public>{_PUBLIC})){_READER}?(only|flag)?")
# These may hold a flag, but also any other text.
_TEXT_OR_FLAG = re.compile(
    rf"(is)?({_PRIVATE}{_ITEM}|(staff|agent)(note|comment)|(?<=is)note|(?P<public>public{_ITEM}))"
)
_KIND = re.compile(rf"{_ITEM}?(type|kind|status|channel|element|privacy|(?P<audience>visibility|visibleto|audience))")
_NOTE = re.compile(rf"{_PRIVATE}(only|{_ITEM}s?)?|(agent|staff|team|admin|work)(note|comment)s?|note(and\w+)?")
_STAFF = re.compile(r"(agent|staff|team|admin)s?|restricted")
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
_UNSET = frozenset({"", "none", "null", "nan", "na", "n/a", "-"})


def is_private(message: Mapping[str, Any]) -> bool:
    """Whether a message or a table's row is marked `private: true`, `public: false`, `type: note` or the like.

    Raises:
        InputError: If such a flag is neither true nor false, since a guess could show a note to a customer.
    """
    metadata = message.get("metadata")
    if "content" in message and isinstance(metadata, Mapping):
        return is_private({**message, "metadata": None}) or is_private({**metadata, "metadata": None})
    return any(marks_private(name, value) for name, value in message.items() if can_mark_private(name))


@lru_cache(maxsize=1024)
def can_mark_private(name: object) -> bool:
    """Whether a key or a column of this name can mark a message as private."""
    return any(pattern.fullmatch(letters(name)) for pattern in (_FLAG, _TEXT_OR_FLAG, _KIND))


def marks_private(name: str, value: object) -> bool:
    """Whether this value of a key or column marks a message as private. An unknown name is read as `private` is."""
    if not isinstance(value, str | int | float):
        return False
    key, text = letters(name), str(value).strip().lower()
    if names_note(text[:100]):
        return True
    kind = _KIND.fullmatch(key)
    if kind:
        return bool(kind["audience"] and (_STAFF.fullmatch(text) or text == "false"))
    if text in _FLAGS:
        flag = _FLAG.fullmatch(key) or _TEXT_OR_FLAG.fullmatch(key)
        return _FLAGS[text] != bool(flag and flag["public"])
    if text in _UNSET or text == "public" or _TEXT_OR_FLAG.fullmatch(key):
        return False
    raise InputError(
        f"{name!r} says whether customers may see this, so it must be true or false, not {describe(value)}"
    )


@lru_cache(maxsize=1024)
def names_note(text: str) -> bool:
    """Whether a kind of message or a speaker is "note", "internal", "Private comment" or the like."""
    return bool(_NOTE.fullmatch(letters(text)))


def read_flag(text: str) -> bool | None:
    """True or false as a table spells them, or None for any other text."""
    return _FLAGS.get(text.lower())


def letters(text: object) -> str:
    return re.sub(r"\(.*?\)|[\W_]", "", str(text)[:100]).lower()
