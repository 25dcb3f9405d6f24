"""Masking a pool that was mined without it.

A pool keeps of each chat only the replies and the messages just before them, in no order. So this finds somewhat less
than masking the chats themselves would.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ...masking import MaskedTurn, mask_chats
from ...text.messages import ASSISTANT, USER, Turn
from ..entries import NewReply, Source, Use, digest, read_reply
from ..placeholders import names_in
from ..scope import Scope
from ..store import Lookup, Writer
from . import erasure, mining
from .exports import reply_records

_AGREEING = 1 / 3  # of a reply's chats must find a detail in it, so that one mistake does not spoil a common reply
MaskedChats = dict[str, dict[str, MaskedTurn]]  # by chat, then by stored text


@dataclass
class Remasking:
    """What masking changes."""

    texts: dict[str, str] = field(default_factory=dict)  # replies' texts, before and after
    messages: int = 0  # that replies answered
    replies: dict[str, NewReply] = field(default_factory=dict)  # those to store, by id
    moved: dict[str, str] = field(default_factory=dict)  # old and new ids, since an id was made from the text


def plan(lookup: Lookup) -> Remasking:
    stored = {record["id"]: read_reply(record) for record in reply_records(lookup)}
    chats, changes = _masked_chats(lookup, list(stored.values())), Remasking()
    by_new_id: dict[str, list[NewReply]] = defaultdict(list)
    for id, reply in stored.items():
        masked = _masked_reply(reply, chats)
        changes.messages += sum(chats[use.chat][text].text != text for use in reply.history for text in use.answered)
        if masked.text != reply.text:
            changes.texts[reply.text] = masked.text
            new_id = digest(masked.text)
            twin = stored.get(new_id)
            is_plain = not Scope(lookup.scope.tenant_key, reply.metadata).filter
            can_merge = is_plain and (twin is None or (twin.metadata == reply.metadata and twin.text == masked.text))
            if id == digest(reply.text) and can_merge:
                changes.moved[id] = new_id
        by_new_id[changes.moved.get(id, id)].append(masked)
    merged = (_merged(id, replies) for id, replies in by_new_id.items())
    changes.replies = {reply.id: reply for reply in merged if reply != stored.get(reply.id)}
    return changes


def remask(whole: Writer) -> list[Remasking]:
    """Mask what each tenant has mined, and have the old text taken out of the files."""
    done = []
    for lookup in whole.lookup.parts():
        writer, changes = whole.of_tenant(lookup.scope.tenant), plan(lookup)
        moved = changes.moved
        judgements = [one._replace(reply=moved[one.reply], key=0) for one in lookup.judgements() if one.reply in moved]
        erasure.retire(writer, lookup.entries(list(moved)))
        writer.forget_answered(list(changes.replies))
        writer.put(list(changes.replies.values()))
        writer.mark_as_given([id for id, reply in changes.replies.items() if reply.min_chats], Source.FILE)
        writer.verdicts.record(list({(one.id, one.reply): one for one in judgements}.values()))
        done.append(changes)
    whole.work.journal.forget_uses()  # the messages that removed replies answered are not masked either
    whole.work.must_scrub = True
    return done


def _masked_chats(lookup: Lookup, replies: Sequence[NewReply]) -> MaskedChats:
    speakers: dict[str, dict[str, int]] = defaultdict(dict)
    for reply in replies:
        for use in reply.history:
            for text in use.answered:
                speakers[use.chat].setdefault(text, USER)  # unless it turns out to be another of the agent's
            speakers[use.chat][reply.text] = ASSISTANT
    chats = [[Turn(speaker, text) for text, speaker in said.items()] for said in speakers.values()]
    masked = mask_chats(chats, partial(mining.is_the_teams, lookup, canned_only=True), in_order=False)
    return {
        chat: dict(zip(said, turns, strict=True)) for (chat, said), turns in zip(speakers.items(), masked, strict=True)
    }


def _masked_reply(reply: NewReply, chats: MaskedChats) -> NewReply:
    """A canned reply keeps its text."""
    history = tuple(
        use._replace(answered=tuple(dict.fromkeys(chats[use.chat][text].text for text in use.answered)))
        for use in reply.history
    )
    versions = [turn for use in reply.history if (turn := chats[use.chat][reply.text]).blanks]
    if not reply.min_chats or not versions or len(versions) < _AGREEING * len(reply.history):
        return replace(reply, history=history)
    fullest = max(versions, key=lambda turn: turn.text.count("{"))
    blanks = tuple(name for name in names_in(fullest.text) if name in (*reply.blanks, *fullest.blanks))
    return replace(reply, text=fullest.text, blanks=blanks, history=history)


def _merged(id: str, replies: Sequence[NewReply]) -> NewReply:
    """One reply for several that masking has made the same."""
    uses: dict[str, Use] = {}
    for use in (use for reply in replies for use in reply.history):
        earlier = uses.get(use.chat, Use(use.chat, 0, ()))
        uses[use.chat] = Use(use.chat, earlier.times + use.times, tuple(dict.fromkeys(earlier.answered + use.answered)))
    return replace(
        min(replies, key=lambda reply: reply.min_chats or 0),
        id=id,
        history=tuple(uses.values()),
        questions=tuple(dict.fromkeys(text for reply in replies for text in reply.questions)),
        counterexamples=tuple(dict.fromkeys(text for reply in replies for text in reply.counterexamples)),
    )
