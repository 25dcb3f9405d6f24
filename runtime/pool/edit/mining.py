"""Replies mined from chats."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from ...masking import TEAM_CHATS, MaskedTurn, mask_chats
from ...text.messages import ASSISTANT
from ...text.terms import terms
from ..entries import ChatRecord, NewReply, Use, digest, storable, tags_of
from ..store import Lookup, Writer
from .chats import Arrival


class Sent(NamedTuple):
    """A reply as one chat sent it, once."""

    text: str
    blanks: tuple[str, ...]
    chat: ChatRecord
    answered: str | None  # None for feedback, which is not counted


def add_chats(writer: Writer, arrivals: Sequence[Arrival], min_count: int, keep_details: bool) -> list[str]:
    """Store the assistant's turns, and what they answered. Returns the ids of removed replies that they would bring."""
    parts = [(arrival, chat) for arrival in arrivals for chat in arrival.parts]
    if keep_details:
        conversations = [[MaskedTurn(*turn) for turn in chat.turns] for _, chat in parts]
    else:
        conversations = mask_chats([chat.turns for _, chat in parts], partial(is_the_teams, writer.lookup))
    used_before = writer.lookup.replies_used_by([arrival.record.id for arrival in arrivals if arrival.is_known])
    writer.forget_chats([arrival.record.id for arrival in arrivals if arrival.replaces])
    sent = []
    for ((record, _, is_known, replaces, _), chat), turns in zip(parts, conversations, strict=True):
        if is_known and not replaces:  # this part may have been stored unmasked
            pairs = zip(chat.turns, turns, strict=True)
            writer.forget_turns(record.id, [storable(raw.text) for raw, masked in pairs if raw.text != masked.text])
        replies = [(question, reply) for question, reply in pairwise(turns) if reply.speaker == ASSISTANT]
        sent += [Sent(reply.text, reply.blanks, record, question.text) for question, reply in replies]
    writer.record_chats([arrival.record for arrival in arrivals])
    ids = add_uses(writer, sent, min_count)
    used = list({id for id in ids if id})
    writer.set_min_chats(_counted_otherwise(writer.lookup, used, min_count), min_count)
    writer.drop_rare([*used, *used_before])
    return list(dict.fromkeys(digest(use.text) for id, use in zip(ids, sent, strict=True) if id is None))


def add_uses(writer: Writer, sent: Sequence[Sent], min_count: int, for_review: bool = False) -> list[str | None]:
    """Count each use for the stored reply with its text, or for a new one.

    Returns the reply's id for each, or None where that reply was removed.
    """
    lookup, digests = writer.lookup, list({digest(use.text) for use in sent})
    stored_by_text, removed = _StoredByText(lookup, digests, for_review), lookup.erased.among("text", digests)
    found = [stored_by_text.find(use) for use in sent]
    stored = lookup.keys(list(set(found)))
    ids = [
        None if id not in stored and digest(use.text) in removed else id for id, use in zip(found, sent, strict=True)
    ]
    by_reply: dict[str, dict[str, list[Sent]]] = defaultdict(lambda: defaultdict(list))
    for id, use in zip(ids, sent, strict=True):
        if id is not None:
            by_reply[id][use.chat.id].append(use)
    unstored = [id for id in by_reply if id not in stored]
    earlier, new = lookup.chats_using(unstored), []
    for id in unstored:
        if len(earlier[id].union(by_reply[id])) >= min_count:
            use = list(by_reply[id].values())[-1][-1]
            text = storable(use.text).strip()
            new.append(NewReply(id, text, min_chats=min_count, blanks=use.blanks, for_review=for_review))
    writer.put(new)
    writer.record_uses({id: [_use(chat, uses) for chat, uses in by_chat.items()] for id, by_chat in by_reply.items()})
    return ids


def is_the_teams(lookup: Lookup, detail: str, canned_only: bool = False) -> bool:
    """Whether a phone number or the like stands in a canned reply, or in one that several chats have used."""
    wanted = terms(detail)
    texts = lookup.texts_with_terms(wanted, None if canned_only else TEAM_CHATS) if wanted else []
    return any(re.search(rf"(?<!\w){re.escape(detail)}(?!\w)", text, re.IGNORECASE) for text in texts)


class _StoredByText:
    """The stored replies that some texts may belong to: those with that text, and those reworded since."""

    def __init__(self, lookup: Lookup, digests: list[str], for_review: bool) -> None:
        """Text that waits for review never merges with a mined reply, which others' chats would put in use."""
        rows = lookup.with_digests(digests) + lookup.named_by_digests(digests)
        stored = lookup.bookkeeping([id for _, id, _ in rows])
        self._taken, self._for_review = set(stored), for_review
        self._by_digest: dict[str, list[tuple[str, Mapping[str, Any]]]] = defaultdict(list)
        for text_digest, id, metadata in rows:
            if not stored[id].min_chats or stored[id].is_for_review == for_review:
                self._by_digest[text_digest].append((id, metadata))

    def find(self, use: Sent) -> str:
        """The oldest that the chat's tenant may share, or else the id for a new reply."""
        id = digest(use.text)
        for candidate, metadata in self._by_digest.get(id, []):
            if _may_merge(metadata, use.chat.metadata):
                return candidate
        id = digest(f"for review {id}") if self._for_review else id
        while id in self._taken:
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


def _counted_otherwise(lookup: Lookup, ids: Sequence[str], min_count: int) -> list[str]:
    """Those of the replies that were mined with another count. One that someone has edited is theirs to remove."""
    others = [id for id, min_chats in lookup.min_chats(ids).items() if min_chats not in (0, min_count)]
    return [
        entry.id
        for entry in lookup.entries(others)
        if entry.id == digest(entry.text) and not entry.questions and not entry.counterexamples
    ]
