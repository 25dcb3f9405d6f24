"""Replies mined from chats."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import ChatRecord, NewReply, Use, canonical, digest, read_id, read_metadata, storable
from matcher.runtime.pool.keywords import terms
from matcher.runtime.pool.masking import TEAM_CHATS, MaskedTurn, mask_chats
from matcher.runtime.pool.store import OWN, Transaction
from matcher.runtime.pool.tenants import may_merge
from matcher.runtime.pool.writer import Writer
from matcher.runtime.text.chats import Chat, read_chat
from matcher.runtime.text.messages import ASSISTANT
from matcher.runtime.threads.deadlines import stop_if_abandoned


class Sent(NamedTuple):
    """A reply as one chat sent it, once."""

    text: str
    blanks: tuple[str, ...]
    chat: ChatRecord
    answered: str | None  # None for feedback, which is not counted


def read_chats(chats: Iterable[object]) -> dict[str, Chat]:
    """Chats by id, with their metadata checked. One without an id is named by what was said in it."""
    named: dict[str, Chat] = {}
    for position, value in enumerate(chats):
        stop_if_abandoned()
        try:
            chat = read_chat(value)
            chat = replace(chat, metadata=read_metadata(chat.metadata, "metadata"))
            name = _name(chat)
            if replace(named.setdefault(name, chat), id=chat.id) != chat:
                raise InputError(f"two different chats have the id {name!r}; give each its own")
        except InputError as error:
            raise InputError(f"chats[{position}]: {error}") from None
    return named


def content_digest(chat: Chat) -> str:
    """What the pool keeps to know a chat again under another id."""
    return f"{chat.digest():016x}"


def add_chats(db: Transaction, writer: Writer, chats: dict[str, Chat], min_count: int, keep_details: bool) -> None:
    """Store the assistant's turns, and what they answered. A chat that comes again replaces itself."""
    records = [ChatRecord(name, content_digest(chat), dict(chat.metadata)) for name, chat in chats.items()]
    if keep_details:
        conversations = [[MaskedTurn(*turn) for turn in chat.turns] for chat in chats.values()]
    else:
        conversations = mask_chats([chat.turns for chat in chats.values()], partial(is_the_teams, db))
    sent = [
        Sent(reply.text, reply.blanks, record, question.text)
        for record, turns in zip(records, conversations, strict=True)
        for question, reply in pairwise(turns)
        if reply.speaker == ASSISTANT
    ]
    writer.forget_chats(list(chats))
    writer.record_chats(records)
    add_uses(db, writer, sent, min_count)


def add_uses(db: Transaction, writer: Writer, sent: Sequence[Sent], min_count: int) -> list[str]:
    """Count each use for the stored reply with its text, or for a new one. Returns the reply's id for each."""
    homes = _Homes(db, {digest(use.text) for use in sent})
    ids = [homes.find(use) for use in sent]
    by_reply: dict[str, dict[str, list[Sent]]] = defaultdict(lambda: defaultdict(list))
    for id, use in zip(ids, sent, strict=True):
        by_reply[id][use.chat.id].append(use)
    stored = writer.keys(list(by_reply))
    unstored = [id for id in by_reply if id not in stored]
    earlier = dict(db.run("SELECT id, count(*) FROM uses WHERE id IN ? GROUP BY id", unstored))
    admitted = {id for id in unstored if earlier.get(id, 0) + len(by_reply[id]) >= min_count}
    new = {
        id: NewReply(id, storable(use.text).strip(), min_chats=min_count, blanks=use.blanks)
        for id, use in zip(ids, sent, strict=True)
        if id in admitted
    }
    writer.put(list(new.values()))
    writer.record_uses({id: [_use(chat, uses) for chat, uses in by_chat.items()] for id, by_chat in by_reply.items()})
    return ids


def is_the_teams(db: Transaction, detail: str, canned_only: bool = False) -> bool:
    """Whether a phone number or the like stands in a canned reply, or in one that several chats have used."""
    if not (wanted := terms(detail)):
        return False
    holding, values = db.holding(wanted)
    well_used = f"(SELECT count(*) FROM uses WHERE uses.id = replies.id AND times > 0) >= {TEAM_CHATS}"
    rows = db.run(
        f"SELECT text FROM replies WHERE key IN (SELECT reply FROM documents WHERE {holding} AND kind = ?) "
        f"AND (min_chats = 0 {'' if canned_only else f'OR {well_used}'}) LIMIT 100",
        *(*values, OWN),
    )
    return any(re.search(rf"(?<!\w){re.escape(detail)}(?!\w)", text, re.IGNORECASE) for (text,) in rows)


class _Homes:
    """The stored replies that some texts may belong to: those with that text, and those reworded since."""

    def __init__(self, db: Transaction, digests: set[str]) -> None:
        self._db = db
        self._by_digest: dict[str, list[tuple[str, Mapping[str, Any]]]] = defaultdict(list)
        sql = "SELECT {0}, id, metadata FROM replies WHERE {0} IN ? ORDER BY key"
        for column in ("digest", "id"):
            for text_digest, id, metadata in db.run(sql.format(column), list(digests)):
                self._by_digest[text_digest].append((id, json.loads(metadata)))

    def find(self, use: Sent) -> str:
        """The oldest that the chat's tenant may share, or else the id for a new reply."""
        id = digest(use.text)
        candidates = self._by_digest.get(id, [])
        for candidate, metadata in candidates:
            if may_merge(metadata, use.chat.metadata):
                return candidate
        taken = {candidate for candidate, _ in candidates}
        while id in taken:
            id = digest(id)
        return id


def _use(chat: str, uses: Sequence[Sent]) -> Use:
    answered = [storable(use.answered) for use in uses if use.answered is not None]
    return Use(chat, len(answered), tuple(dict.fromkeys(answered)))


def _name(chat: Chat) -> str:
    if chat.id is not None:
        return read_id(chat.id)
    # Two tenants may have had the very same chat.
    return digest(content_digest(chat) + canonical(chat.metadata)) if chat.metadata else content_digest(chat)
