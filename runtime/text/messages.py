"""Conversations and candidates as callers give them, checked and brought into one form."""

import re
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
# Kinds of part or event that are known to hold nothing that was said. SDKs build their names from these words.
_EVENT = re.compile("tool|function|_call|_result|mcp_|reasoning|thinking|thought|compaction|item_reference|^remove")
_UNSPOKEN = re.compile(
    f"{_EVENT.pattern}|image|audio|video|media|file|document|blob|^uri|upload|text-plain|^data|inline|source|cache|step-"
)
_STEP_ROLES = {"user_input": "user", "model_output": "model"}  # Gemini's
_CONTENT_KEYS = ("content", "parts", "blocks")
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
            if len(turn.text) > max_characters:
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
    if type(item) is dict and len(item) == 2:  # the usual form needs none of the steps below
        role, content = item.get("role"), item.get("content")
        if type(role) is str and role in SPEAKERS and type(content) is str and content.strip():
            return Turn(SPEAKERS[role], content)
    message = _unwrap(item, position)
    role, kind = _label(_field(message, "role")), _label(_field(message, "type"))
    is_event = role is None and isinstance(kind, str) and _EVENT.search(kind)
    if role is None and isinstance(kind, str):  # LangChain and Gemini's steps name the speaker in `type`
        role = _STEP_ROLES.get(kind) or kind.removesuffix("chunk").removesuffix("message")
    if is_event or kind == "reasoning" or (isinstance(role, str) and role in SKIPPED_ROLES):
        return None
    speaker = SPEAKERS.get(role) if isinstance(role, str) else None
    if speaker is None:
        named = reprlib.repr(role or kind)
        raise InputError(f"messages[{position}] has the unknown role {named}; use user or assistant")
    text = _read_text(message, position, speaker)
    return Turn(speaker, text) if text.strip() else None


def _unwrap(item: object, position: int) -> object:
    """The object with the role and the content: the item itself, except for pairs and LangChain's stored forms."""
    if isinstance(item, _MAPPING):
        inner = None if "role" in item or "content" in item else item.get("kwargs") or item.get("data")
        if not isinstance(inner, Mapping) or "content" not in inner:
            return item
        class_path = item.get("id")  # all that names the speaker in LangChain.js
        return {"type": class_path[-1] if class_path and isinstance(class_path, list) else item.get("type"), **inner}
    if isinstance(item, list | tuple) and len(item) == 2:
        return {"role": item[0], "content": item[1]}
    if not hasattr(item, "role") and not hasattr(item, "type"):
        raise InputError(
            f"messages[{position}] is {describe(item)}; give only strings, or only {{role, content}} objects"
        )
    return item


def _read_text(message: object, position: int, speaker: int) -> str:
    content = _field(message, "content")
    if content and isinstance(content, str):
        return content
    present = [name for name in _CONTENT_KEYS if _has_field(message, name)]
    name = next((name for name in present if _field(message, name)), present[0] if present else "content")
    content = _field(message, name)
    if content is None or (isinstance(content, str | list | tuple) and not content):
        _check_is_empty(message, position, needs_content=speaker == USER and not present)
        return _transcript(_field(message, "audio"))
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple):
        raise InputError(f"messages[{position}].{name} must be a string or a list of parts, not {describe(content)}")
    texts = [_spoken_text(part) for part in content]
    if speaker == USER and None in texts:
        raise InputError(
            f"messages[{position}].{name}[{texts.index(None)}] is a part of an unknown shape; "
            'give what the user said as {"type": "text", "text": …}'
        )
    return "\n".join(filter(None, texts))


def _check_is_empty(message: object, position: int, needs_content: bool) -> None:
    for name in _MISNAMED_CONTENT:
        if isinstance(text := _field(message, name), str | dict | list) and text:
            raise InputError(f"messages[{position}] has no content; rename its key {name!r} to 'content'")
    if needs_content:
        raise InputError(f"messages[{position}] has no content, parts or blocks; put what the user said in 'content'")


def _spoken_text(part: object) -> str | None:
    """What was said in a part, which may be nothing, or None if its shape is unknown."""
    if isinstance(part, str):
        return part
    kind = _label(_field(part, "type") or _field(part, "block_type"))
    if kind is None and _has_field(part, "text"):  # Gemini's and Bedrock's parts have no type
        text = "" if _field(part, "thought") else _field(part, "text") or ""
    elif kind in _SPOKEN_PARTS:
        text = _field(part, "text" if _has_field(part, "text") else "content")
    else:
        names = list(part) if kind is None and isinstance(part, _MAPPING) else [kind]
        text = _transcript(part) if any(_UNSPOKEN.search(str(name).lower()) for name in names) else None
    return text if isinstance(text, str) else None


def _transcript(audio: object) -> str:
    transcript = _field(audio, "transcript")
    return transcript if isinstance(transcript, str) else ""


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, _MAPPING) else getattr(holder, name, None)


def _has_field(holder: object, name: str) -> bool:
    return name in holder if isinstance(holder, _MAPPING) else hasattr(holder, name)


def _label(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value
