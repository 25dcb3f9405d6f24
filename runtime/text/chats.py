"""Whole chats, and the examples that they hold. Training and the pool both learn from these."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..checks import as_list, describe
from ..errors import InputError
from .messages import ASSISTANT, USER, Turn, read_turns
from .notes import is_private

# The turns that led to a reply, and the reply.
Example = tuple[tuple[Turn, ...], str]
# More than a model is likely to read, yet linear in a chat's length.
KEPT_TURNS = 64


@dataclass(frozen=True)
class Chat:
    turns: tuple[Turn, ...]
    id: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)  # as given: a pool checks it

    def examples(self, max_turns: int = KEPT_TURNS, speaker: int = ASSISTANT) -> Iterator[Example]:
        """Each reply of one speaker, after the turns that led to it. An opening line answers nothing."""
        for place, turn in enumerate(self.turns):
            if place and turn.speaker == speaker:
                yield self.turns[max(0, place - max_turns) : place], turn.text

    def digest(self) -> int:
        """A 64-bit hash of the turns. It ignores the chat's id."""
        return int.from_bytes(hashlib.blake2b(json.dumps(self.turns).encode(), digest_size=8).digest())

    def digests(self) -> list[int]:
        """The digest of each prefix of the chat: no turn, the first, the first two, and so on."""
        state, found = hashlib.blake2b(b"[", digest_size=8), []
        for piece in ("", *(", " * bool(place) + json.dumps(turn) for place, turn in enumerate(self.turns))):
            state.update(piece.encode())
            closed = state.copy()
            closed.update(b"]")
            found.append(int.from_bytes(closed.digest()))
        return found


def read_chat(chat: Any) -> Chat:
    """A chat from `{"id", "messages", "metadata"}` or from its messages alone. Plain strings start with the user.

    Internal notes are left out.
    """
    if isinstance(chat, Chat):
        return chat
    chat_id, metadata = None, None
    if isinstance(chat, Mapping):
        if "messages" not in chat:
            raise InputError(f'a chat needs the key "messages"; this one has {describe(list(chat))}')
        chat_id = chat.get("id", chat.get("conversation_id"))
        metadata, chat = chat.get("metadata"), chat["messages"]
    messages = as_list(chat, "a chat's messages", "strings or {role, content} objects")
    messages = [message for message in messages if not (isinstance(message, Mapping) and is_private(message))]
    turns = read_turns(messages)
    if turns and isinstance(messages[0], str):
        turns = tuple(Turn(ASSISTANT if at % 2 else USER, t.text) for at, t in enumerate(turns) if t.text.strip())
    return Chat(turns, None if chat_id is None else str(chat_id), metadata or {})
