"""Masking what a pool has stored: chats that were mined without masking, or before the team's present rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from typing import Any

from ...errors import InputError
from ...masking import MaskedTurn, TeamRules, mask_chats
from ...text.messages import ASSISTANT, USER, Turn
from ..entries import Judgement, NewReply, Source, Use, digest, read_reply
from ..placeholders import names_in
from ..scope import Scope
from ..store import Lookup, Writer
from ..store.recordings import Recordings
from . import mining
from .exports import reply_records

_AGREEING = 1 / 3  # of a reply's chats must find a detail in it, so that one mistake does not spoil a common reply
MaskedChats = dict[str, dict[str, MaskedTurn]]  # by chat, then by stored text


@dataclass
class Remasking:
    """What masking changes."""

    rules: TeamRules
    texts: dict[str, str] = field(default_factory=dict)  # replies' texts, before and after
    messages: dict[str, str] = field(default_factory=dict)  # the same for what they answered, and for feedback
    feedback: list[Judgement] = field(default_factory=list)  # as it is to be stored
    replies: dict[str, NewReply] = field(default_factory=dict)  # those to store, by id
    moved: dict[str, str] = field(default_factory=dict)  # old and new ids, since an id was made from the text


def rules_by_tenant(
    whole: Lookup, where: Mapping[str, Any], added: TeamRules, forget: Sequence[str]
) -> list[tuple[Lookup, TeamRules]]:
    """Raises `InputError` if `where` names more than a tenant, or if no tenant has a rule that is to be forgotten."""
    chosen = whole.where(where) if where else whole
    if chosen.scope.filter:
        raise InputError("a pool is masked whole, or one tenant of a pool with a tenant key; drop the other filters")
    if where and chosen.scope.tenant not in [part.scope.tenant for part in whole.parts()]:
        raise InputError(f"the pool has no tenant {chosen.scope.tenant!r}")
    # The whole pool's rules are those that a new tenant starts with.
    lookups = [*chosen.parts(), whole] if whole.scope.tenant_key and not where else chosen.parts()
    parts = [(lookup, lookup.masking_rules()) for lookup in lookups]
    for rule in forget:
        if all(rules.without(rule) == rules for _, rules in parts):
            raise InputError(f"the pool has no word to keep, and no pattern, that is called {rule!r}")
        parts = [(lookup, rules.without(rule)) for lookup, rules in parts]
    return [(lookup, rules.joined(added)) for lookup, rules in parts]


def plan(lookup: Lookup, rules: TeamRules) -> Remasking:
    if _holds_only_rules(lookup):
        return Remasking(rules)
    stored = {record["id"]: read_reply(record) for record in reply_records(lookup)}
    chats, changes = _masked_chats(lookup, list(stored.values()), rules), Remasking(rules)
    answered = (
        (text, chats[use.chat][text].text) for one in stored.values() for use in one.history for text in use.answered
    )
    changes.messages = {text: masked for text, masked in answered if masked != text}
    by_new_id: dict[str, list[NewReply]] = defaultdict(list)
    for id, reply in stored.items():
        masked = _masked_reply(reply, chats)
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
    judgements = lookup.judgements()
    for judgement, turns in zip(
        judgements, _masked_turns(lookup, [one.turns for one in judgements], rules), strict=True
    ):
        if turns != judgement.turns:
            changes.messages |= {
                old.text: new.text for old, new in zip(judgement.turns, turns, strict=True) if old != new
            }
            changes.feedback.append(judgement._replace(turns=turns))
    return changes


def remask(whole: Writer, where: Mapping[str, Any], rules: TeamRules, forget: Sequence[str]) -> list[Remasking]:
    """Change the rules of each tenant that `where` covers, and mask what it holds. The old text leaves the files."""
    done = []
    for lookup, new_rules in rules_by_tenant(whole.lookup, where, rules, forget):
        tenant = lookup.scope.tenant
        writer = whole.of_tenant(tenant) if tenant else whole
        if new_rules != lookup.masking_rules():
            writer.set_masking_rules(new_rules)
        if _holds_only_rules(lookup):
            continue
        changes = plan(lookup, new_rules)
        moved = changes.moved
        writer.verdicts.reword(changes.feedback)
        judgements = [one._replace(reply=moved[one.reply], key=0) for one in lookup.judgements() if one.reply in moved]
        lookup.erased.add("reply", moved)  # so that no older export brings the unmasked text back
        writer.remove(list(moved))
        writer.forget_answered(list(changes.replies))
        writer.put(list(changes.replies.values()))
        writer.mark_as_given([id for id, reply in changes.replies.items() if reply.min_chats], Source.FILE)
        writer.verdicts.record(list({(one.id, one.reply): one for one in judgements}.values()))
        whole.work.journal.forget_uses(tenant)  # what removed replies answered is not masked either
        whole.work.journal.rewrite_feedback(tenant, partial(_masked_turns, lookup, rules=new_rules))
        Recordings(lookup).rewrite(partial(_masked_turns, lookup, rules=new_rules))
        done.append(changes)
    whole.work.must_scrub = True
    return done


def _holds_only_rules(lookup: Lookup) -> bool:
    """In a pool with a tenant key, all else is some tenant's."""
    return lookup.scope.tenant_key is not None and not lookup.scope.tenant


def _masked(
    lookup: Lookup, chats: Sequence[Sequence[Turn]], rules: TeamRules, may_overlap: bool = False
) -> list[list[MaskedTurn]]:
    """A detail in a mined reply is not thereby the team's, since that reply may never have been masked."""
    return mask_chats(chats, partial(mining.is_the_teams, lookup, canned_only=True), rules, may_overlap=may_overlap)


def _masked_turns(lookup: Lookup, chats: Sequence[Sequence[Turn]], rules: TeamRules) -> list[tuple[Turn, ...]]:
    masked = _masked(lookup, chats, rules, may_overlap=True)
    return [tuple(Turn(turn.speaker, turn.text) for turn in turns) for turns in masked]


def _masked_chats(lookup: Lookup, replies: Sequence[NewReply], rules: TeamRules) -> MaskedChats:
    """Of each chat, a pool keeps the replies with the messages just before them. The older reply comes first."""
    exchanges: dict[str, list[list[str]]] = defaultdict(list)
    by_agents = {(id, chat) for id, chat, _ in lookup.uses_of_unstored()}
    for reply in replies:
        for use in reply.history:
            by_agents.add((digest(reply.text), use.chat))
            exchanges[use.chat] += [[text, reply.text] for text in use.answered] or [[reply.text]]
    chats = {
        chat: [
            Turn(ASSISTANT if (digest(text), chat) in by_agents else USER, text) for text, _ in groupby(chain(*pairs))
        ]
        for chat, pairs in exchanges.items()
    }
    masked: MaskedChats = defaultdict(dict)
    for (chat, turns), masked_turns in zip(chats.items(), _masked(lookup, list(chats.values()), rules), strict=True):
        for turn, new in sorted(zip(turns, masked_turns, strict=True), key=lambda pair: len(pair[1].blanks)):
            masked[chat][turn.text] = new  # of a text that stands twice, the version with most placeholders
    return masked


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
