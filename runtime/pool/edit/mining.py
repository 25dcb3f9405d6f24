"""Replies mined from chats."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from ...errors import InputError
from ...masking import TEAM_CHATS, MaskedTurn, mask_chats
from ...text.chats import Chat, read_chat
from ...text.messages import ASSISTANT
from ...text.terms import terms
from ...threads.deadlines import stop_if_abandoned
from ..entries import ChatRecord, NewReply, Use, canonical, digest, read_id, read_metadata, storable, tags_of
from ..store import Lookup, Writer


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


def add_chats(writer: Writer, chats: dict[str, Chat], min_count: int, keep_details: bool) -> None:
    """Store the assistant's turns, and what they answered. A chat that comes again replaces itself."""
    records = [ChatRecord(name, content_digest(chat), dict(chat.metadata)) for name, chat in chats.items()]
    if keep_details:
        conversations = [[MaskedTurn(*turn) for turn in chat.turns] for chat in chats.values()]
    else:
        conversations = mask_chats([chat.turns for chat in chats.values()], partial(is_the_teams, writer.lookup))
    sent = [
        Sent(reply.text, reply.blanks, record, question.text)
        for record, turns in zip(records, conversations, strict=True)
        for question, reply in pairwise(turns)
        if reply.speaker == ASSISTANT
    ]
    writer.forget_chats(list(chats))
    writer.record_chats(records)
    add_uses(writer, sent, min_count)


def add_uses(writer: Writer, sent: Sequence[Sent], min_count: int) -> list[str]:
    """Count each use for the stored reply with its text, or for a new one. Returns the reply's id for each."""
    stored_by_text = _StoredByText(writer.lookup, list({digest(use.text) for use in sent}))
    ids = [stored_by_text.find(use) for use in sent]
    by_reply: dict[str, dict[str, list[Sent]]] = defaultdict(lambda: defaultdict(list))
    for id, use in zip(ids, sent, strict=True):
        by_reply[id][use.chat.id].append(use)
    stored = writer.lookup.keys(list(by_reply))
    unstored = [id for id in by_reply if id not in stored]
    earlier = writer.lookup.chat_counts(unstored)
    admitted = {id for id in unstored if earlier.get(id, 0) + len(by_reply[id]) >= min_count}
    new = {
        id: NewReply(id, storable(use.text).strip(), min_chats=min_count, blanks=use.blanks)
        for id, use in zip(ids, sent, strict=True)
        if id in admitted
    }
    writer.put(list(new.values()))
    writer.record_uses({id: [_use(chat, uses) for chat, uses in by_chat.items()] for id, by_chat in by_reply.items()})
    return ids


def is_the_teams(lookup: Lookup, detail: str, canned_only: bool = False) -> bool:
    """Whether a phone number or the like stands in a canned reply, or in one that several chats have used."""
    wanted = terms(detail)
    texts = lookup.texts_with_terms(wanted, None if canned_only else TEAM_CHATS) if wanted else []
    return any(re.search(rf"(?<!\w){re.escape(detail)}(?!\w)", text, re.IGNORECASE) for text in texts)


def are_stored(lookup: Lookup, chats: Sequence[Chat]) -> list[bool]:
    """For each chat, whether the pool was built from it, under any id. Of chats from format 1, only ids are known."""
    digests = [content_digest(chat) for chat in chats]
    names = [storable(chat.id or digest) for chat, digest in zip(chats, digests, strict=True)]
    by_id, by_content = lookup.known_chats(names + digests), lookup.known_chat_digests(digests)
    return [
        digest in by_content or not by_id.isdisjoint([digest, name])
        for digest, name in zip(digests, names, strict=True)
    ]


class _StoredByText:
    """The stored replies that some texts may belong to: those with that text, and those reworded since."""

    def __init__(self, lookup: Lookup, digests: list[str]) -> None:
        self._by_digest: dict[str, list[tuple[str, Mapping[str, Any]]]] = defaultdict(list)
        for text_digest, id, metadata in lookup.with_digests(digests) + lookup.with_digests(digests, "id"):
            self._by_digest[text_digest].append((id, metadata))

    def find(self, use: Sent) -> str:
        """The oldest that the chat's tenant may share, or else the id for a new reply."""
        id = digest(use.text)
        candidates = self._by_digest.get(id, [])
        for candidate, metadata in candidates:
            if _may_merge(metadata, use.chat.metadata):
                return candidate
        taken = {candidate for candidate, _ in candidates}
        while id in taken:
            id = digest(id)
        return id


def _may_merge(reply: Mapping[str, Any], chat: Mapping[str, Any]) -> bool:
    """Whether a chat's use may go to a stored reply with the same text, given the metadata of both."""
    if not reply or not chat:
        return True
    reply_tags, chat_tags = (dict(zip(metadata, tags_of(metadata), strict=True)) for metadata in (reply, chat))
    shared = reply.keys() & chat.keys()
    return bool(shared) and all(set(chat_tags[name]) <= set(reply_tags[name]) for name in shared)


def _use(chat: str, uses: Sequence[Sent]) -> Use:
    answered = [storable(use.answered) for use in uses if use.answered is not None]
    return Use(chat, len(answered), tuple(dict.fromkeys(answered)))


def _name(chat: Chat) -> str:
    if chat.id is not None:
        return read_id(chat.id)
    # Two tenants may have had the very same chat.
    return digest(content_digest(chat) + canonical(chat.metadata)) if chat.metadata else content_digest(chat)
