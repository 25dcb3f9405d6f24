"""What of some contents a pool takes, and for which tenant. Every add and every sync passes through here."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from ...errors import InputError
from ...text.chats import Chat
from ...text.messages import USER
from ..approval import NOT_APPROVED, is_draft
from ..entries import ChatRecord, Judgement, Use
from ..scope import Scope
from ..store import Lookup
from .chats import chat_name, start_digests
from .contents import Contents, ErasedMark, RareUses, Record

logger = logging.getLogger(__name__)

_MOST_NAMED = 5
_FEWEST_TO_KNOW = 15  # characters of the user's; many chats begin with the same greetings


@dataclass
class Skipped:
    """The ids of what was left out, by the reason."""

    ids: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    taken: set[str] = field(default_factory=set)  # the ids of the replies that were not

    def counts(self) -> Counter[str]:
        return Counter({reason: len(ids) for reason, ids in self.ids.items() if ids})

    def log(self) -> None:
        for reason, count in self.counts().items():
            named = ", ".join(map(repr, self.ids[reason][:_MOST_NAMED])) + (", …" if count > _MOST_NAMED else "")
            logger.warning("%s, and so skipped: %s (%s)", reason, f"{count:,}", named)


def admit(
    whole: Lookup, contents: Contents, where: Mapping[str, Any], from_file: bool, skipped: Skipped
) -> dict[str, Contents]:
    """The contents by tenant, less what was erased or `where` does not let through, and with drafts set apart.

    What says nothing of a key of `where` gets its value. Raises `InputError` for what names no tenant and must.
    """
    parts = _by_tenant(whole.scope, contents, where, skipped)
    for tenant, part in parts.items():
        drafts = [reply for reply in part.replies if is_draft(reply)]
        skipped.ids[NOT_APPROVED] += [reply.id for reply in drafts]
        part.drafts, part.replies = part.drafts + drafts, [reply for reply in part.replies if not is_draft(reply)]
        _drop_erased(whole.of_tenant(tenant), part, from_file, skipped)
        skipped.taken.update(reply.id for reply in part.replies)
    return parts


def _by_tenant(whole: Scope, contents: Contents, where: Mapping[str, Any], skipped: Skipped) -> dict[str, Contents]:
    if contents.tenant_key not in (None, whole.tenant_key):
        raise InputError(f"this is the export of a pool with tenants by {contents.tenant_key!r}; add it to a new pool")
    chosen = whole.narrowed(where) if where else None
    parts: dict[str, Contents] = defaultdict(Contents)

    def homes(what: str, metadata: Mapping[str, Any], tenant: Mapping[str, Any] | None) -> list[tuple[Contents, Any]]:
        """Each tenant's part that it belongs to, with its metadata there."""
        if tenant:
            scopes = [scope for scope in [whole.narrowed(tenant)] if not chosen or scope.tenant == chosen.tenant]
        elif chosen or whole.tenant_key is None:
            scopes = [chosen or whole]
        else:
            scopes = [whole.of_tenant(name) for name in whole.tenants_in(metadata, f"the metadata of {what}")]
        placed = ((scope.tenant, scope.placed(metadata)) for scope in scopes)
        return [(parts[name], own) for name, own in placed if own is not None]

    _check_histories(whole, chosen, contents)
    for reply in contents.replies:
        found = homes(f"the reply {reply.id!r}", reply.metadata, reply.tenant)
        skipped.ids["outside the filter"] += [] if found else [reply.id]
        for part, metadata in found:
            part.replies.append(replace(reply, metadata=metadata))
    for reply in contents.drafts:
        with suppress(InputError):  # one that names no tenant withdraws nobody's reply
            for part, metadata in homes("a draft", reply.metadata, None):
                part.drafts.append(replace(reply, metadata=metadata))
    for chat in contents.chats:
        what = "a chat" if chat.id is None else f"the chat {chat.id!r}"
        found = homes(what, chat.metadata, None)
        if len(found) > 1:
            raise InputError(f"{what} names {len(found)} tenants; give one value for {whole.tenant_key!r}")
        skipped.ids["outside the filter"] += [] if found else [chat_name(chat)]
        for part, metadata in found:
            part.chats.append(replace(chat, metadata=metadata))
    for value, tenant in contents.records:
        for part, metadata in homes("an export's record", getattr(value, "metadata", {}), tenant):
            own = value._replace(metadata=metadata) if isinstance(value, ChatRecord | Judgement) else value
            part.records.append(Record(own))
    return parts


def _check_histories(whole: Scope, chosen: Scope | None, contents: Contents) -> None:
    """In the export of a pool without a tenant key, one reply's history holds the chats of all its tenants."""
    if contents.tenant_key or not (contents.records or any(reply.history for reply in contents.replies)):
        return
    tagged = contents.exported(ChatRecord) + contents.exported(Judgement)
    if any(chosen.placed(one.metadata) is None for one in tagged) if chosen else whole.tenant_key:
        raise InputError(
            "this export may hold the chats of several tenants together; export each tenant by itself with --where, "
            "and add it with the same --where"
        )


def _drop_erased(lookup: Lookup, contents: Contents, from_file: bool, skipped: Skipped) -> None:
    erased, names = lookup.erased, [chat_name(chat) for chat in contents.chats]
    erased.expect(mark for (mark,) in contents.exported(ErasedMark))
    if erased.is_empty:
        return
    judgements = contents.exported(Judgement)
    users = (use.chat for holder in (*contents.replies, *contents.exported(RareUses)) for use in holder.history)
    recorded = (one.id for one in (*contents.exported(ChatRecord), *judgements))
    gone = erased.among("chat", {*names, *users, *recorded, *(one.chat for one in judgements if one.chat)})
    gone |= {one.id for one in judgements if one.chat in gone}
    # The same chat may come back under another id, and may have grown.
    starts = list(map(_telling_starts, contents.chats))
    said = erased.among("said", (digest for digests in starts for digest in digests))
    gone |= {name for name, digests in zip(names, starts, strict=True) if digests & said}
    skipped.ids["erased chats or feedback"] += sorted(gone)

    def left(history: Iterable[Use]) -> tuple[Use, ...]:
        return tuple(use for use in history if use.chat not in gone)

    contents.chats = [chat for name, chat in zip(names, contents.chats, strict=True) if name not in gone]
    contents.records = [
        Record(value._replace(history=left(value.history)) if isinstance(value, RareUses) else value)
        for value, _ in contents.records
        if not (isinstance(value, ChatRecord | Judgement) and value.id in gone)
    ]
    # Someone who types a reply anew means to have it. A file or an old entry may only have been overlooked.
    unwanted = erased.among("reply", (reply.id for reply in contents.replies if from_file or reply.was_stored))
    replies = [replace(reply, history=left(reply.history)) for reply in contents.replies]
    unwanted |= {reply.id for reply in replies if len(reply.history) < (reply.min_chats or 0)}
    unwanted -= lookup.keys(list(unwanted)).keys()
    skipped.ids["erased or removed replies"] += [reply.id for reply in replies if reply.id in unwanted]
    contents.replies = [reply for reply in replies if reply.id not in unwanted]


def _telling_starts(chat: Chat) -> set[str]:
    """The digests of the whole chat, and of each start that is long enough to be one chat's."""
    digests = start_digests(chat)
    said = accumulate((len(turn.text) * (turn.speaker == USER) for turn in chat.turns), initial=0)
    return {digests[-1], *(start for start, length in zip(digests, said, strict=True) if length >= _FEWEST_TO_KNOW)}
