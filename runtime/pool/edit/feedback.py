"""What agents did with suggestions: checked, masked and stored.

A piece of feedback is stored as a small chat with an id of its own, so tenants and erasure treat it as they do chats.
"""

import secrets
from dataclasses import dataclass
from functools import partial
from typing import Any

from ... import masking
from ...checks import describe
from ...errors import InputError
from ...text.messages import ASSISTANT, Turn
from ..entries import KEPT_CHARACTERS, WRITTEN, ChatRecord, Judgement, read_id, read_metadata, read_reply, shortened
from ..placeholders import names_in
from ..store import Lookup, Writer
from ..store.schema import ACCEPTED, REJECTED
from . import mining

VERDICTS = (ACCEPTED, REJECTED, WRITTEN)
_READ_TURNS = 100  # by masking, which learns a name from where it was given
_KEPT_TURNS = 10


@dataclass(frozen=True)
class Feedback:
    """The arguments of `Pool.feedback`, checked."""

    turns: tuple[Turn, ...]
    reply_id: str | None
    accepted: bool
    text: str | None
    chat: str | None
    metadata: dict[str, Any] | None

    @classmethod
    def read(
        cls, turns: tuple[Turn, ...], reply_id: object, accepted: object, text: object, chat: object, metadata: object
    ) -> "Feedback":
        if not isinstance(accepted, bool | None):
            raise InputError(f"accepted must be true or false, not {describe(accepted)}")
        if text is None and (reply_id is None or accepted is None):
            raise InputError("feedback needs reply_id and accepted, or the text that was sent instead")
        if reply_id is None and accepted is not None:
            raise InputError("accepted needs the reply_id of the suggestion that it judges")
        return cls(
            turns,
            None if reply_id is None else read_id(reply_id, "reply_id"),
            bool(accepted),
            None if text is None else read_reply({"text": text}).text,
            None if chat is None else read_id(chat, "chat_id"),
            None if metadata is None else read_metadata(metadata, "metadata"),
        )


def add(writer: Writer, feedback: Feedback) -> str:
    """Store feedback, masked. Returns its id."""
    lookup, id, verdicts = writer.lookup, f"feedback-{secrets.token_hex(10)}", {}
    if feedback.reply_id is not None:
        if not lookup.keys([feedback.reply_id]):
            raise InputError(f"the pool has no reply with the id {feedback.reply_id!r}")
        verdicts[feedback.reply_id] = ACCEPTED if feedback.accepted else REJECTED
    turns = [Turn(turn.speaker, shortened(turn.text, 2 * KEPT_CHARACTERS)) for turn in feedback.turns[-_READ_TURNS:]]
    if feedback.text is not None:
        turns.append(Turn(ASSISTANT, feedback.text))
    (masked,) = masking.mask_chats([turns], partial(mining.is_the_teams, lookup))
    metadata = _metadata(lookup, feedback)
    if feedback.text is not None:
        text = masked.pop().text
        sent = mining.Sent(text, _blanks_in(lookup, text, feedback.reply_id), ChatRecord(id, None, metadata), None)
        (reply_id,) = mining.add_uses(writer, [sent], min_count=1)
        verdicts[reply_id] = WRITTEN
    kept = tuple(Turn(turn.speaker, shortened(turn.text)) for turn in masked[-_KEPT_TURNS:])
    writer.record_feedback([Judgement(id, feedback.chat, *verdict, kept, metadata) for verdict in verdicts.items()])
    return id


def _blanks_in(lookup: Lookup, text: str, rewritten: str | None) -> tuple[str, ...]:
    """Those that masking put in, and those that the agent left open in a suggestion."""
    suggestion = lookup.entry(rewritten) if rewritten else None
    placeholders = masking.KINDS.union(suggestion.blanks if suggestion else ())
    return tuple(name for name in names_in(text) if name in placeholders)


def _metadata(lookup: Lookup, feedback: Feedback) -> dict[str, Any]:
    """Whose the feedback is: as given, or else as its chat, or else as the reply that it rewrites."""
    if feedback.metadata is not None:
        return feedback.metadata
    of_chat = lookup.chat_metadata(feedback.chat)
    if of_chat or feedback.text is None or feedback.reply_id is None:
        return of_chat
    return _tenant_of(lookup, feedback.reply_id)


def _tenant_of(lookup: Lookup, id: str) -> dict[str, Any]:
    """A reply's own metadata, or what all of a mined one's chats share.

    A list of several values is left out. It may name tenants, and only one of them wrote the rewording.
    """
    entry = lookup.entry(id)
    assert entry is not None
    if entry.metadata or not lookup.min_chats([id])[id]:
        return {name: value for name, value in entry.metadata.items() if not _names_several(value)}
    first, *others = lookup.metadata_of_uses(id) or [{}]
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def _names_several(value: object) -> bool:
    return isinstance(value, list) and len(value) > 1
