"""Conversations and candidates as callers give them, checked and brought into one form."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any, NamedTuple

from matcher.runtime.checks import as_list, describe
from matcher.runtime.errors import InputError

# Speaker 0 marks an absent turn in the arrays that the graphs read.
USER = 1
ASSISTANT = 2
SPEAKERS = {"user": USER, "customer": USER, "human": USER} | dict.fromkeys(
    ("assistant", "agent", "bot", "ai"), ASSISTANT
)
SKIPPED_ROLES = frozenset({"system", "developer", "tool"})

MAX_CHARACTERS = 100_000
MAX_CANDIDATES = 10_000

Messages = str | Sequence[str] | Sequence[Mapping[str, Any]]


class Turn(NamedTuple):
    speaker: int
    text: str

    def as_dict(self) -> dict[str, str]:
        return {"role": "user" if self.speaker == USER else "assistant", "content": self.text}


def read_conversation(messages: object, max_characters: int = MAX_CHARACTERS) -> tuple[Turn, ...]:
    """The turns of a conversation that awaits a reply, oldest first."""
    turns = read_turns([messages] if isinstance(messages, str) else messages, max_characters)
    if not turns:
        raise InputError("messages holds no user or assistant text; give at least one message to reply to")
    return turns


def read_turns(messages: object, max_characters: int = MAX_CHARACTERS) -> tuple[Turn, ...]:
    """Like `read_conversation`, but there may be no turn at all."""
    items = as_list(messages, "messages", "strings or {role, content} objects")
    if all(isinstance(item, str) for item in items):
        return alternate(read_texts(items, "messages", max_characters))
    turns = []
    for position, item in enumerate(items):
        if turn := _read_message(item, position):
            check_length(turn.text, f"messages[{position}]", max_characters)
            turns.append(turn)
    return tuple(turns)


def alternate(texts: Sequence[str]) -> tuple[Turn, ...]:
    """Turns whose speakers alternate, ending with the user."""
    return tuple(map(Turn, cycle((USER, ASSISTANT) if len(texts) % 2 else (ASSISTANT, USER)), texts))


def read_texts(values: object, name: str, max_characters: int = MAX_CHARACTERS) -> tuple[str, ...]:
    texts = tuple(as_list(values, name, "strings"))
    with suppress(TypeError):  # one pass in C; only bad input pays for the loop that names it
        if max(map(str.__len__, texts), default=0) <= max_characters:
            return texts
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"{name}[{position}] must be a string, not {describe(text)}")
        check_length(text, f"{name}[{position}]", max_characters)
    return texts


def check_length(text: str, name: str, max_characters: int) -> None:
    if len(text) > max_characters:
        raise InputError(
            f"{name} has {len(text):,} characters, over the limit of {max_characters:,}; "
            "shorten it or raise max_characters"
        )


def well_formed(text: str) -> str:
    """The text with any half of a surrogate pair replaced, since Rust and SQL refuse those."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _read_message(message: object, position: int) -> Turn | None:
    if not isinstance(message, Mapping):
        raise InputError(
            f"messages[{position}] is {describe(message)}; give only strings, or only {{role, content}} objects"
        )
    role = message.get("role")
    role = role.strip().lower() if isinstance(role, str) else role
    if not isinstance(role, str) or (role not in SPEAKERS and role not in SKIPPED_ROLES):
        raise InputError(f"messages[{position}] has the unknown role {reprlib.repr(role)}; use user or assistant")
    if role in SKIPPED_ROLES:
        return None
    if "content" not in message and (stray := {"text", "message", "value", "body"} & message.keys()):
        raise InputError(f"messages[{position}] has no content; rename its key {min(stray)!r} to 'content'")
    text = _read_content(message.get("content"), position)
    return Turn(SPEAKERS[role], text) if text.strip() else None


def _read_content(content: object, position: int) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | tuple):
        raise InputError(f"messages[{position}].content must be a string or a list of parts, not {describe(content)}")
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))
