"""What agents did with suggestions: checked, masked, stored, and kept within bounds.

A piece of feedback is stored as a small chat with an id of its own, so tenants and erasure treat it as they do chats.
"""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from matcher.runtime.checks import describe
from matcher.runtime.errors import InputError
from matcher.runtime.pool import mining
from matcher.runtime.pool.blanks import DETAILS, names_in
from matcher.runtime.pool.documents import Document
from matcher.runtime.pool.entries import ChatRecord, read_id, read_metadata, read_reply, storable
from matcher.runtime.pool.masking import mask_chats
from matcher.runtime.pool.reading import asked
from matcher.runtime.pool.store import ACCEPTED, REJECTED, Transaction
from matcher.runtime.pool.writer import Writer
from matcher.runtime.text.messages import ASSISTANT, Turn

WRITTEN = "written"  # the verdict for a reply that an agent sent instead; its document is an accepted one
VERDICTS = (ACCEPTED, REJECTED, WRITTEN)
# Of each verdict, the newest are kept.
MOST_FOR_A_REPLY = 50
MOST_IN_ALL = 10_000
_READ_TURNS = 100  # by masking, which learns a name from where it was given
_KEPT_TURNS = 10
_KEPT_CHARACTERS = 1000  # of each turn


class Judgement(NamedTuple):
    """One verdict on one reply, as it is stored and exported."""

    id: str
    chat: str | None
    reply: str
    verdict: str
    turns: tuple[Turn, ...]
    metadata: dict[str, Any]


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


def add(db: Transaction, writer: Writer, feedback: Feedback) -> str:
    """Store feedback, and drop the oldest that is then over a bound. Returns its id."""
    id, verdicts = f"feedback-{secrets.token_hex(10)}", {}
    if feedback.reply_id is not None:
        if not writer.keys([feedback.reply_id]):
            raise InputError(f"the pool has no reply with the id {feedback.reply_id!r}")
        verdicts[feedback.reply_id] = ACCEPTED if feedback.accepted else REJECTED
    sent = [] if feedback.text is None else [Turn(ASSISTANT, feedback.text)]
    read = [Turn(turn.speaker, _shortened(turn.text, 2 * _KEPT_CHARACTERS)) for turn in feedback.turns[-_READ_TURNS:]]
    (masked,) = mask_chats([[*read, *sent]], partial(mining.is_the_teams, db))
    metadata = feedback.metadata
    if metadata is None:
        rows = db.run("SELECT metadata FROM chats WHERE id = ? AND metadata <> '{}'", feedback.chat)
        metadata = json.loads(rows[0][0]) if rows else None
    if metadata is None:
        metadata = _tenant_of(db, feedback.reply_id) if sent else {}
    if sent:
        reply = masked.pop()
        use = mining.Sent(
            reply.text, _blanks_in(db, reply.text, feedback.reply_id), ChatRecord(id, None, metadata), None
        )
        (reply_id,) = mining.add_uses(db, writer, [use], min_count=1)
        verdicts[reply_id] = WRITTEN
    turns = tuple(Turn(turn.speaker, _shortened(turn.text)) for turn in masked[-_KEPT_TURNS:])
    record(db, writer, [Judgement(id, feedback.chat, *verdict, turns, metadata) for verdict in verdicts.items()])
    return id


def record(db: Transaction, writer: Writer, judgements: Sequence[Judgement]) -> None:
    """Store judgements of stored replies, oldest first, but not those that are there already."""
    keys = writer.keys([judgement.reply for judgement in judgements])
    known = set(db.run("SELECT id, reply FROM feedback WHERE id IN ?", [judgement.id for judgement in judgements]))
    new = [j for j in judgements if j.reply in keys and (j.id, keys[j.reply]) not in known]
    if not new:
        return
    documents = writer.documents.add(
        Document(keys[j.reply], REJECTED if j.verdict == REJECTED else ACCEPTED, j.id, _shortened(asked(j.turns)))
        for j in new
    )
    db.insert(
        "feedback",
        [
            (key, j.id, j.chat, keys[j.reply], j.verdict, json.dumps(j.turns), json.dumps(j.metadata))
            for key, j in zip(documents, new, strict=True)
        ],
    )
    writer.tag_chats({judgement.id: judgement.metadata for judgement in new})
    writer.touch(keys)
    writer.shut_out_old_readers()
    _drop_surplus(db, writer, {(keys[judgement.reply], judgement.verdict) for judgement in new})
    writer.embed(list(keys.values()))


def _blanks_in(db: Transaction, text: str, rewritten: str | None) -> tuple[str, ...]:
    """Those that masking put in, and those that the agent left open in a suggestion."""
    declared = [blanks.split() for (blanks,) in db.run("SELECT blanks FROM replies WHERE id = ?", rewritten)]
    return tuple(name for name in names_in(text) if name in DETAILS.union(*declared))


def _drop_surplus(db: Transaction, writer: Writer, judged: set[tuple[int, str]]) -> None:
    """A rewrite is two verdicts under one id. Its text stays when only its verdict on the suggestion is too old."""
    newest_over = "SELECT key FROM feedback WHERE {0} ORDER BY key DESC LIMIT 1 OFFSET ?"
    older = "SELECT key, id, verdict FROM feedback WHERE {0} AND key <= (" + newest_over + ")"
    rows = []
    for pair in judged:
        rows += db.run(older.format("reply = ? AND verdict = ?"), *pair, *pair, MOST_FOR_A_REPLY)
    for verdict in {verdict for _, verdict in judged}:
        rows += db.run(older.format("verdict = ?"), verdict, verdict, MOST_IN_ALL)
    if rows:
        writer.forget_verdicts([key for key, _, _ in rows])
        left = set(db.run("SELECT id FROM feedback WHERE id IN ?", [id for _, id, _ in rows]))
        writer.forget_chats([id for _, id, verdict in rows if verdict == WRITTEN or (id,) not in left])


def _tenant_of(db: Transaction, reply_id: str | None) -> dict[str, Any]:
    """The metadata for a rewording of a reply: the reply's own, or what all of a mined one's chats share.

    A list of several values is left out. It may name tenants, and only one of them wrote the rewording.
    """
    sql = "SELECT metadata FROM replies WHERE id = ? AND (metadata <> '{}' OR min_chats = 0)"
    for (metadata,) in db.run(sql, reply_id):
        return {name: value for name, value in json.loads(metadata).items() if not _names_several(value)}
    used_in = "SELECT metadata FROM {} WHERE id IN (SELECT chat FROM uses WHERE uses.id = ?)"
    rows = db.run(f"{used_in.format('chats')} UNION {used_in.format('feedback')}", reply_id, reply_id)
    first, *others = [json.loads(metadata) for (metadata,) in rows] or [{}]
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def _names_several(value: object) -> bool:
    return isinstance(value, list) and len(value) > 1


def _shortened(text: str, most: int = _KEPT_CHARACTERS) -> str:
    """The start and the end, which are what a model reads."""
    half = most // 2
    return storable(text if len(text) <= most else f"{text[: half - 1]} {text[-half:]}")
