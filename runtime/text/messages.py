"""Conversations and candidates as callers give them, checked and brought into one form."""

import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any, NamedTuple

from ..checks import as_list, describe
from ..errors import InputError

# Speaker 0 marks an absent turn in the arrays that the graphs read.
USER = 1
ASSISTANT = 2
SPEAKERS = {"user": USER, "customer": USER, "human": USER} | dict.fromkeys(
    ("assistant", "agent", "bot", "ai", "model", "chatbot"), ASSISTANT
)
SKIPPED_ROLES = frozenset({"system", "developer", "tool", "function", "reasoning"})
# The kinds of content part that hold speech. Reasoning, files and tools' results may have a `text` too.
_SPOKEN_PARTS = ("text", "input_text", "output_text")
_MISNAMED_CONTENT = ("body", "message", "text", "value")
_MAPPING = (dict, Mapping)  # the test for dict is several times quicker

MAX_CHARACTERS = 100_000
MAX_CANDIDATES = 10_000

# Strings; or messages as mappings, as objects of an SDK, or as (role, content) pairs.
Messages = str | Sequence[Any]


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
        turn = _read_message(item, position)
        if turn:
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


def _read_message(item: object, position: int) -> Turn | None:
    """A message of any SDK as a turn, or None if it is not something that the user or the assistant said."""
    message = _unwrap(item, position)
    role, kind = _label(_field(message, "role")), _label(_field(message, "type"))
    if role is None and isinstance(kind, str):
        role = kind.removesuffix("messagechunk")  # LangChain names the speaker in `type`
    if kind == "reasoning" or (isinstance(role, str) and role in SKIPPED_ROLES):
        return None
    speaker = SPEAKERS.get(role) if isinstance(role, str) else None
    is_event = speaker is None and isinstance(kind, str) and role == kind  # such as a call of a tool
    text = _read_text(message, position) if speaker or is_event else ""
    if speaker is None and (text or not is_event):
        raise InputError(f"messages[{position}] has the unknown role {reprlib.repr(role)}; use user or assistant")
    return Turn(speaker, text) if speaker and text.strip() else None


def _unwrap(item: object, position: int) -> object:
    """The object with the role and the content: the item itself, except for pairs and LangChain's two stored forms."""
    if isinstance(item, _MAPPING):
        inner = None if "role" in item or "content" in item else item.get("kwargs") or item.get("data")
        return {"type": item.get("type"), **inner} if isinstance(inner, Mapping) and "content" in inner else item
    if isinstance(item, list | tuple) and len(item) == 2:
        return {"role": item[0], "content": item[1]}
    if not hasattr(item, "role") and not hasattr(item, "type"):
        raise InputError(
            f"messages[{position}] is {describe(item)}; give only strings, or only {{role, content}} objects"
        )
    return item


def _read_text(message: object, position: int) -> str:
    name = "parts" if not _field(message, "content") and _has_field(message, "parts") else "content"
    content = _field(message, name)
    if not _has_field(message, name):
        _refuse_misnamed(message, position)
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | tuple):
        raise InputError(f"messages[{position}].{name} must be a string or a list of parts, not {describe(content)}")
    return "\n".join(text for text in map(_spoken_text, content) if isinstance(text, str))


def _refuse_misnamed(message: object, position: int) -> None:
    for name in _MISNAMED_CONTENT:
        if _has_field(message, name):
            raise InputError(f"messages[{position}] has no content; rename its key {name!r} to 'content'")


def _spoken_text(part: object) -> object:
    if isinstance(part, str):
        return part
    kind = _label(_field(part, "type"))
    if kind is None:  # Gemini's and Bedrock's parts have no type
        return None if _field(part, "thought") else _field(part, "text")
    return (_field(part, "text") or _field(part, "content")) if kind in _SPOKEN_PARTS else None


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, _MAPPING) else getattr(holder, name, None)


def _has_field(holder: object, name: str) -> bool:
    return name in holder if isinstance(holder, _MAPPING) else hasattr(holder, name)


def _label(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value
