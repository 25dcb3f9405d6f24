"""What agents did with suggestions: checked, masked and stored.

A piece of feedback is stored as a small chat with an id of its own, so tenants and erasure treat it as they do chats.
"""

import logging
import secrets
from dataclasses import dataclass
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

logger = logging.getLogger(__name__)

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


def add(whole: Writer, feedback: Feedback) -> str:
    """Store feedback, masked. Returns its id."""
    writer = whole.named_in(feedback.metadata or {}, "feedback's metadata")
    lookup, id, verdicts = writer.lookup, f"feedback-{secrets.token_hex(10)}", {}
    if feedback.chat is not None and lookup.erased.among("chat", [feedback.chat]):
        raise InputError(f"the chat {feedback.chat!r} was erased, so feedback in it is not stored")
    if feedback.reply_id is not None:
        if lookup.entry(feedback.reply_id) is None:
            raise InputError(f"the pool has no reply with the id {feedback.reply_id!r}")
        verdicts[feedback.reply_id] = ACCEPTED if feedback.accepted else REJECTED
    turns = [
        Turn(turn.speaker, shortened(turn.text.strip(), 2 * KEPT_CHARACTERS)) for turn in feedback.turns[-_READ_TURNS:]
    ]
    if feedback.text is not None:
        turns.append(Turn(ASSISTANT, feedback.text))
    (masked,) = mining.masked(lookup, [turns])
    metadata = writer.scope.placed(_metadata(lookup, feedback)) or {}
    if feedback.text is not None:
        turn = masked.pop()
        sent = mining.Sent(turn.text, _blanks_in(lookup, turn, feedback.reply_id), ChatRecord(id, None, metadata), None)
        (reply_id,) = mining.add_uses(writer, [sent], min_count=1, for_review=_needs_review(lookup, metadata))
        if reply_id is None:
            logger.warning("the text of this feedback is that of a reply which was removed, so it is not stored")
        else:
            verdicts[reply_id] = WRITTEN
    kept = tuple(Turn(turn.speaker, shortened(turn.text)) for turn in masked[-_KEPT_TURNS:])
    writer.verdicts.record([Judgement(id, feedback.chat, *verdict, kept, metadata) for verdict in verdicts.items()])
    return id


def _needs_review(lookup: Lookup, metadata: dict[str, Any]) -> bool:
    """Whether the pool has canned replies, and no chats of this tenant, so that all it gives has been approved."""
    if not lookup.has_replies(canned_only=True):
        return False
    if lookup.scope.tenant_key is None:  # a key that only feedback has, such as an agent's name, is no tenant
        lookup = lookup.where({key: value for key, value in metadata.items() if lookup.holds_key(key)})
    return not lookup.has_chats()


def _blanks_in(lookup: Lookup, turn: masking.MaskedTurn, rewritten: str | None) -> tuple[str, ...]:
    """Those that masking put in, and those that the agent left open in a suggestion."""
    suggestion = lookup.entry(rewritten) if rewritten else None
    known = masking.KINDS.union(lookup.masking_rules().mask, suggestion.blanks if suggestion else ())
    return tuple(name for name in names_in(turn.text) if name in known or name.rpartition("_")[0] in known)


def _metadata(lookup: Lookup, feedback: Feedback) -> dict[str, Any]:
    """Whose the feedback is: its chat's, unless it says otherwise."""
    given, chats = feedback.metadata, lookup.chats([feedback.chat] if feedback.chat else [])
    if given is None:
        return chats[0].metadata if chats else {}
    return given
