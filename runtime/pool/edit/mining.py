"""Replies mined from chats."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from ...checks import as_list
from ...errors import InputError
from ...masking import TEAM_CHATS, MaskedTurn, mask_chats
from ...text.chats import Chat, read_chat
from ...text.messages import ASSISTANT
from ...text.terms import terms
from ...threads.deadlines import stop_if_abandoned
from ..entries import ChatRecord, NewReply, Use, canonical, digest, read_id, read_metadata, storable, tags_of
from ..scope import Scope
from ..store import Lookup, Writer
from .conflicts import quoted, refuse

_MOST_PARTS = 100  # of one chat, whose digests are kept


class Sent(NamedTuple):
    """A reply as one chat sent it, once."""

    text: str
    blanks: tuple[str, ...]
    chat: ChatRecord
    answered: str | None  # None for feedback, which is not counted


def read_chats(chats: object) -> list[Chat]:
    """With their ids and metadata checked."""
    checked = []
    for position, value in enumerate(as_list(chats, "chats", "chats")):
        stop_if_abandoned()
        try:
            chat = read_chat(value)
            id = None if chat.id is None else read_id(chat.id)
            checked.append(Chat(chat.turns, id, read_metadata(chat.metadata, "metadata")))
        except InputError as error:
            raise InputError(f"chats[{position}]: {error}") from None
    return checked


def chat_name(chat: Chat) -> str:
    """A chat without an id is named by what was said in it."""
    if chat.id is not None:
        return chat.id
    # Two tenants may have had the very same chat.
    return digest(content_digest(chat) + canonical(chat.metadata)) if chat.metadata else content_digest(chat)


def content_digest(chat: Chat) -> str:
    """What the pool keeps to know a chat again under another id."""
    return f"{chat.digest():016x}"


def start_digests(chat: Chat) -> list[str]:
    """The same for each start of the chat, from no turn to all."""
    return [f"{start:016x}" for start in chat.digests()]


def add_chats(
    writer: Writer, chats: Sequence[Chat], min_count: int, keep_details: bool, force: bool, scope: Scope
) -> list[str]:
    """Store the assistant's turns, and what they answered. Returns the ids of removed replies that they would bring.

    A chat that comes again whole, or has grown, replaces itself. Other messages under its id are one more part of it.
    """

    def is_own(record: ChatRecord) -> bool:
        return bool(scope.where) and scope.matches(record.metadata)

    by_name = defaultdict(list)
    for chat in chats:
        by_name[chat_name(chat)].append(chat)
    stored = {record.id: record for record in writer.lookup.chats(list(by_name))}
    records, replaced, losses, parts = [], [], [], []
    for name, versions in by_name.items():
        old, new = stored.get(name), _longest(versions)
        starts = {start for chat in new for start in start_digests(chat)} if old else set()
        is_whole = old is not None and bool(old.parts) and starts.issuperset(old.parts)
        record = ChatRecord(name, " ".join(map(content_digest, new[-_MOST_PARTS:])), dict(new[-1].metadata))
        losses += [] if is_own(record) else _other_metadata(writer, record, [chat.metadata for chat in new])
        if old:
            only_adds_keys = old.metadata.items() <= record.metadata.items() and (is_whole or not old.parts)
            has_grown = is_whole and set(record.parts).isdisjoint(old.parts)  # so it is no other tenant's
            losses += (
                [] if only_adds_keys or has_grown or is_own(old) else _other_metadata(writer, record, [old.metadata])
            )
        if is_whole:
            replaced.append(name)
        records.append(_joined(old, record) if old and not is_whole else record)
        parts += [(records[-1], chat) for chat in new]
    refuse(losses, force)
    if keep_details:
        conversations = [[MaskedTurn(*turn) for turn in chat.turns] for _, chat in parts]
    else:
        conversations = mask_chats([chat.turns for _, chat in parts], partial(is_the_teams, writer.lookup))
    used_before = writer.lookup.replies_used_by(list(stored))
    writer.forget_chats(replaced)
    sent, extended = [], stored.keys() - set(replaced)
    for (record, chat), turns in zip(parts, conversations, strict=True):
        if record.id in extended:  # it may have been stored unmasked
            pairs = zip(chat.turns, turns, strict=True)
            writer.forget_turns(record.id, [storable(raw.text) for raw, masked in pairs if raw.text != masked.text])
        replies = [(question, reply) for question, reply in pairwise(turns) if reply.speaker == ASSISTANT]
        sent += [Sent(reply.text, reply.blanks, record, question.text) for question, reply in replies]
    writer.record_chats(records)
    ids = add_uses(writer, sent, min_count)
    used = list({id for id in ids if id})
    writer.set_min_chats(_counted_otherwise(writer.lookup, used, min_count), min_count)
    writer.drop_rare([*used, *used_before])
    return list(dict.fromkeys(digest(use.text) for id, use in zip(ids, sent, strict=True) if id is None))


def restore_chats(writer: Writer, records: Sequence[ChatRecord], force: bool) -> None:
    """Store an export's chats, beside what the pool has of them already."""
    stored = {record.id: record for record in writer.lookup.chats([record.id for record in records])}
    known = [(stored[record.id], record) for record in records if record.id in stored]
    refuse([loss for old, new in known for loss in _other_metadata(writer, new, [old.metadata])], force)
    joined = {record.id: record for record in records} | {new.id: _joined(old, new) for old, new in known}
    writer.record_chats(list(joined.values()))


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
            *_, (*_, use) = by_reply[id].values()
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


def _longest(versions: Sequence[Chat]) -> list[Chat]:
    """Of chats with one id, those that are not the start of another."""
    if len(versions) == 1:
        return list(versions)
    shorter = {start for chat in versions for start in start_digests(chat)[:-1]}
    distinct = {(content_digest(chat), canonical(chat.metadata)): chat for chat in versions}
    return [chat for (content, _), chat in distinct.items() if content not in shorter]


def _joined(old: ChatRecord, new: ChatRecord) -> ChatRecord:
    return new._replace(digest=" ".join([*dict.fromkeys(old.parts + new.parts)][-_MOST_PARTS:]) or None)


def _other_metadata(writer: Writer, record: ChatRecord, others: Sequence[Mapping[str, Any]]) -> list[str]:
    """Without a tenant key, a chat with the same id and other metadata may be another tenant's."""
    differing = [other for other in others if canonical(other) != canonical(record.metadata)]
    if writer.scope.tenant_key or not differing:
        return []
    return [
        f"the chat {record.id!r} has the metadata {quoted(dict(differing[0]))}, and one with {quoted(record.metadata)} "
        "would join it; if they are two tenants', give the pool a tenant key"
    ]
