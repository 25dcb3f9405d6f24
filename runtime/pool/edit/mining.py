"""Replies mined from chats."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ...masking import TEAM_CHATS, MaskedTurn, mask_chats
from ...text.messages import ASSISTANT, Turn
from ...text.terms import terms
from ..entries import ChatRecord, NewReply, Use, digest, folded, storable, tags_of
from ..placeholders import PLACEHOLDER
from ..store import Lookup, Writer
from .chats import Arrival

_STOPS = re.compile(r" ?[.,!?\u3002]+(?!\d)")


class Sent(NamedTuple):
    """A reply as one chat sent it, once."""

    text: str
    blanks: tuple[str, ...]
    chat: ChatRecord
    answered: str | None  # None for feedback, which is not counted


def add_chats(writer: Writer, arrivals: Sequence[Arrival], min_count: int, keep_details: bool) -> list[str]:
    """Store the assistant's turns, and what they answered. Returns the ids of removed replies that they would bring."""
    parts = [(arrival, chat) for arrival in arrivals for chat in arrival.parts]
    known = {arrival.record.id for arrival in arrivals if arrival.is_known}
    used_before = writer.lookup.replies_used_by(list(known))
    edited = writer.lookup.keys(_edited(writer.lookup, used_before))
    # An edited reply keeps its chats, or it would go if they are now masked otherwise.
    histories = writer.lookup.histories({key: id for id, key in edited.items()})
    kept = {id: [use._replace(answered=()) for use in uses if use.chat in known] for id, uses in histories.items()}
    # First, so that what these chats stored unmasked does not pass for the team's.
    writer.forget_chats([arrival.record.id for arrival in arrivals if arrival.replaces])
    if keep_details:
        conversations = [[MaskedTurn(*turn) for turn in chat.turns] for _, chat in parts]
    else:
        conversations = masked(writer.lookup, [chat.turns for _, chat in parts])
    sent = []
    for ((record, _, is_known, replaces, _), chat), turns in zip(parts, conversations, strict=True):
        if is_known and not replaces:  # this part may have been stored unmasked
            pairs = zip(chat.turns, turns, strict=True)
            writer.forget_turns(record.id, [storable(raw.text) for raw, turn in pairs if raw.text != turn.text])
        sent += [Sent(reply.text, reply.blanks, record, question.text) for question, reply in _exchanges(turns)]
    writer.record_chats([arrival.record for arrival in arrivals])
    sent = _with_rare_spellings_joined(sent, min_count)
    ids = add_uses(writer, sent, min_count)
    writer.record_uses(kept)
    used = list({id for id in ids if id})
    writer.set_min_chats(_counted_otherwise(writer.lookup, used, min_count), min_count)
    writer.drop_rare([*used, *used_before])
    return list(dict.fromkeys(digest(use.text) for id, use in zip(ids, sent, strict=True) if id is None))


def _exchanges(turns: Sequence[MaskedTurn]) -> Iterator[tuple[MaskedTurn, MaskedTurn]]:
    """Each of the assistant's turns after the one before it, but for any that only announces a detail in the next."""
    for question, reply, following in zip(turns, turns[1:], [*turns[2:], None], strict=False):
        is_bare = following and following.blanks and not any(map(str.isalnum, PLACEHOLDER.sub("", following.text)))
        if reply.speaker == ASSISTANT and not (is_bare and following and following.speaker == ASSISTANT):
            yield question, reply


def _with_rare_spellings_joined(sent: Sequence[Sent], min_count: int) -> list[Sent]:
    """A text that too few chats have sent counts for the commonest one that differs only in capitals and stops.

    Inside a text, a stop must be in both: "No, refund" is not "No refund".
    """
    chats: dict[str, set[str]] = defaultdict(set)
    for use in sent:
        chats[use.text].add(use.chat.id)
    plain = {text: _STOPS.sub(",", folded(text).replace("'", "")).rstrip(",") for text in chats}
    # Of equally common ones, a text with a capital and a stop is likelier to be fit to send.
    in_order = sorted(chats, key=lambda text: (len(chats[text]), text[:1].isupper(), not text[-1:].isalnum()))
    commonest = {plain[text]: text for text in in_order}
    return [use._replace(text=commonest[plain[use.text]]) if len(chats[use.text]) < min_count else use for use in sent]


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


def masked(lookup: Lookup, chats: Sequence[Sequence[Turn]]) -> list[list[MaskedTurn]]:
    """By the tenant's rules, and sparing what its replies show to be the team's."""
    return mask_chats(chats, partial(is_the_teams, lookup), lookup.masking_rules())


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
    return list(set(others).difference(_edited(lookup, others)))


def _edited(lookup: Lookup, ids: Sequence[str]) -> list[str]:
    """Those of the mined replies that someone has reworded, or given a question or a counterexample."""
    mined = lookup.entries([id for id, min_chats in lookup.min_chats(ids).items() if min_chats])
    return [entry.id for entry in mined if entry.id != digest(entry.text) or entry.questions or entry.counterexamples]
