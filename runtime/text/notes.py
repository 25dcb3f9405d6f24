"""Internal notes, which a help desk keeps among a chat's messages and no customer may see."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from matcher.runtime.checks import describe
from matcher.runtime.errors import InputError

_PRIVATE_FLAG = re.compile(r"(comment|message)?(is)?(private|internal|hidden|whisper|confidential)(only|flag)?")
_PUBLIC_FLAG = re.compile(r"(comment|message)?(is)?(public|(customer|client|user)?visible(to\w+)?|customerfacing)")
# These may hold a flag or a kind of message, but also any other text.
_NOTE_FLAG = re.compile(r"(is)?(private|internal|staff|agent)(note|comment|message)|isnote")
_KIND = re.compile(r"(message|msg|comment|part|event|entry|activity)?(type|kind|status|visibility|privacy)")
NOTE_NAMES = frozenset(
    {"private", "internal", "note", "whisper", "hidden", "internalonly", "agentsonly", "staffonly"}
    | {owner + kind for owner in ("private", "internal", "agent", "staff") for kind in ("note", "comment")}
)
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
_UNSET = frozenset({"", "none", "null", "nan", "na", "n/a", "-"})


def is_private(message: Mapping[str, Any]) -> bool:
    """Whether a message or a table's row is marked `private: true`, `public: false`, `type: note` or the like.

    Raises:
        InputError: If such a flag is neither true nor false, since a guess could show a note to a customer.
    """
    return any(marks_private(name, value) for name, value in message.items() if can_mark_private(name))


@lru_cache(maxsize=1024)
def can_mark_private(name: object) -> bool:
    """Whether a key or a column of this name can mark a message as private."""
    return any(pattern.fullmatch(_letters(name)) for pattern in (_PRIVATE_FLAG, _PUBLIC_FLAG, _NOTE_FLAG, _KIND))


def marks_private(name: str, value: object) -> bool:
    """Whether this value of a key or column marks a message as private. An unknown name is read as `private` is."""
    if not isinstance(value, str | int | float):
        return False
    key, text = _letters(name), str(value).strip().lower()
    if _letters(text) in NOTE_NAMES:
        return True
    if text in _UNSET or text == "public" or _KIND.fullmatch(key):
        return False
    if text in _FLAGS:
        return _FLAGS[text] != bool(_PUBLIC_FLAG.fullmatch(key))
    if _NOTE_FLAG.fullmatch(key):
        return False
    raise InputError(
        f"{name!r} says whether customers may see this, so it must be true or false, not {describe(value)}"
    )


def read_flag(text: str) -> bool | None:
    """True or false as a table spells them, or None for any other text."""
    return _FLAGS.get(text.lower())


def _letters(text: object) -> str:
    return re.sub(r"\(.*?\)|[\W_]", "", str(text)[:100]).lower()
