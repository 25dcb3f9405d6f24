"""Adding and updating replies."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ...checks import as_list
from ...errors import InputError
from ...results import PoolEntry
from ...text.wording import read_wording
from ..entries import NewReply, canonical, digest, read_reply
from ..placeholders import names_in
from ..store import Lookup, Writer
from .conflicts import check_not_shared, check_not_stale

logger = logging.getLogger(__name__)

_MOST_NAMED = 5


def read_replies(replies: object) -> list[NewReply]:
    """Raises `InputError`, which names the reply, if one is malformed."""
    checked = []
    for position, reply in enumerate(as_list(replies, "replies", "strings or objects")):
        try:
            checked.append(read_reply(reply))
        except InputError as error:
            raise InputError(f"replies[{position}]: {error}") from None
    return checked


def add(writer: Writer, replies: Sequence[NewReply]) -> None:
    """Store replies with different ids. A canned one approves any text from feedback that waits with its words."""
    lookup, canned = writer.lookup, {digest(reply.text): reply.id for reply in replies if reply.min_chats == 0}
    same_text = {id: canned[text_digest] for text_digest, id, _ in lookup.with_digests(list(canned))}
    approved = lookup.entries(list(same_text), for_review=True)
    blanks = {same_text[entry.id]: entry.blanks for entry in approved}  # or a masked detail's "{name}" would be sent
    writer.put(
        [replace(reply, blanks=reply.blanks or blanks[reply.id]) if reply.id in blanks else reply for reply in replies]
    )
    writer.replace_reviewed({entry.id: same_text[entry.id] for entry in approved if entry.id != same_text[entry.id]})
    _warn_of_twins(writer.lookup, replies)


def update(
    whole: Writer, id: str, changes: Mapping[str, Any], where: Mapping[str, Any], revision: int | None = None
) -> PoolEntry:
    """Replace some fields of a reply, and return it as it then is.

    Raises `StaleError` if it has changed since `revision`, at which the caller read it.
    """
    writer, chosen = whole.named_in(where), whole.lookup.where(where)
    entry = chosen.entry(id)
    if entry is None:
        raise InputError(f"the pool has no reply with the id {id!r}; add it first")
    check_not_shared(chosen, [entry])
    check_not_stale(entry, revision, chosen.revision)
    if isinstance(changes.get("text"), str):
        entry = replace(entry, blanks=tuple(name for name in entry.blanks if name in names_in(changes["text"])))
    reply = read_reply({**asdict(entry), **changes})
    if "counterexamples" not in changes:  # a new question overrules an older counterexample
        new = {read_wording(question).plain for question in reply.questions if question not in entry.questions}
        kept = tuple(text for text in reply.counterexamples if read_wording(text).plain not in new)
        reply = replace(reply, counterexamples=kept)
    metadata, scope = writer.scope.placed(reply.metadata), writer.scope
    if metadata is None or any(metadata[key] != value for key, value in reply.metadata.items()):
        raise InputError(
            f"this reply belongs to the {scope.tenant_key} {scope.tenant!r}; to give it to another, add it"
        )
    add(writer, [replace(reply, metadata=metadata, min_chats=writer.lookup.min_chats([id])[id])])
    (updated,) = writer.lookup.entries([id])
    return replace(updated, count=entry.count)


def _warn_of_twins(lookup: Lookup, replies: Sequence[NewReply]) -> None:
    """Of replies with the same text, questions and metadata, only the oldest is ever given."""
    wanted = {(digest(reply.text), canonical(reply.metadata)) for reply in replies if reply.questions}
    same_text = defaultdict(list)
    for text_digest, id, metadata in lookup.with_digests([text_digest for text_digest, _ in wanted]):
        same_text[text_digest, canonical(metadata)].append(id)
    suspects = [id for pair in wanted if len(same_text[pair]) > 1 for id in same_text[pair]]
    twins = defaultdict(list)
    for entry in lookup.entries(suspects):
        twins[entry.text, frozenset(entry.questions), canonical(entry.metadata)].append(entry.id)
    added = {reply.id for reply in replies}
    groups = [ids for ids in twins.values() if len(ids) > 1 and not added.isdisjoint(ids)]
    for first, second, *_ in groups[:_MOST_NAMED]:
        logger.warning(
            "the replies %r and %r have the same text and questions, so only the first is given", first, second
        )
