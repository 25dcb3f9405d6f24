"""Erasing chats and removing replies, so that they stay gone."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from ...results import PoolEntry
from ..entries import digest
from ..store import Writer
from ..store.recordings import Recordings
from .conflicts import check_not_shared, check_not_stale

logger = logging.getLogger(__name__)


class Erased(NamedTuple):
    found: int  # of the ids
    unknown: list[str]  # the ids that the pool has never had
    kept: list[str]  # the ids of canned replies whose text no other chat has used


def erase_chats(whole: Writer, ids: Sequence[str], where: Mapping[str, Any]) -> Erased:
    """Erase chats with their feedback and recordings, and those with these ids, from the history and the files too."""
    writer, chosen = whole.named_in(where), whole.lookup.where(where)
    lookup, feedback = writer.lookup, chosen.feedback_named(ids)
    found = chosen.known_chats(ids) | set(ids).intersection(chain.from_iterable(feedback))
    # The history holds no tags, so under a further filter it is searched only for what that has found.
    feedback += writer.history.feedback_named(list(found) if chosen.scope.filter else ids)
    found |= set(ids).intersection(chain.from_iterable(feedback))
    found |= Recordings(chosen).erase(ids)
    unknown = sorted(set(ids) - found - lookup.erased.among("chat", ids))
    # Under a filter, a chat with such an id may be another tenant's, though feedback of this one names it.
    others = lookup.known_chats(list(found)) - chosen.known_chats(list(found))
    erased = list(found.union(id for id, _ in feedback) - others)
    used = lookup.replies_used_by(erased)
    lookup.erased.add("chat", erased)
    lookup.erased.add("unknown", unknown)
    lookup.erased.add("said", (part for chat in lookup.chats(erased) for part in chat.parts))
    writer.forget_chats(erased)
    writer.drop_rare(used)
    writer.work.must_scrub = True  # also if nothing was found, which finishes an erasure that a reader held up
    kept = sorted(lookup.unused_canned(used))
    if kept:
        logger.warning(
            "the erased chats used these canned replies, which stay; `pool remove --erase` takes out any that holds a "
            "customer's details: %s",
            ", ".join(kept),
        )
    return Erased(len(found), unknown, kept)


def erase_feedback(whole: Writer, where: Mapping[str, Any]) -> int:
    """Erase all feedback. Returns how many pieces there were."""
    chosen = whole.lookup.where(where)
    ids = {judgement.id for judgement in chosen.judgements()}
    erase_chats(whole, [*ids, *([] if chosen.scope.filter else whole.named_in(where).history.feedback_ids())], where)
    return len(ids)


def erase_recordings(whole: Writer, where: Mapping[str, Any]) -> int:
    """Erase all recorded conversations. Returns how many there were."""
    whole.work.must_scrub = True
    return Recordings(whole.lookup.where(where)).erase_all()


def remove_replies(
    whole: Writer, ids: Sequence[str], where: Mapping[str, Any], erase: bool = False, revision: int | None = None
) -> int:
    """A mined reply leaves the files. A canned one can be restored, unless it is to be erased from the history too.

    Returns how many of the replies were there. Raises `StaleError` if one has changed since `revision`.
    """
    writer, chosen = whole.named_in(where), whole.lookup.where(where)
    lookup, entries = writer.lookup, chosen.entries(ids, for_review=None)
    check_not_shared(chosen, entries)
    for entry in entries:
        check_not_stale(entry, revision, lookup.revision)
    min_chats, found = lookup.min_chats(ids), {entry.id for entry in entries}
    texts = [entry.text for entry in entries if erase or min_chats[entry.id]]
    # The history holds no tags, so under a further filter it is searched only for what that has found.
    past = [id for id in ids if erase and (id in found or not (id in min_chats or chosen.scope.filter))]
    texts += [step.before["text"] for step in writer.history.steps_since(0, past) if step.before]
    retire(writer, entries)
    lookup.erased.add("removed", [id for id in found if not min_chats[id]])
    writer.forget_quotes(texts)
    erased = writer.work.journal.forget_replies(writer.scope.tenant, past) | found.intersection(past)
    lookup.erased.add("reply", erased)
    writer.work.must_scrub = bool(lookup.erased.among("reply", ids))
    return len(found | erased)


def retire(writer: Writer, entries: Sequence[PoolEntry]) -> None:
    """Remove replies so that no chat brings their texts back, and no file a mined one."""
    ids, erased = [entry.id for entry in entries], writer.lookup.erased
    mined = [id for id, min_chats in writer.lookup.min_chats(ids).items() if min_chats]
    erased.add("reply", mined)
    erased.add("text", [*(digest(entry.text) for entry in entries), *mined])  # an id is its first wording's digest
    writer.remove(ids)
