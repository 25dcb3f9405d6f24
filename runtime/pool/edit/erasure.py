"""Erasing chats, and saying what stays."""

import logging
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from ..backend import PoolBackend

logger = logging.getLogger(__name__)


class Erased(NamedTuple):
    found: int  # of the ids
    kept: list[str]  # the ids of canned replies whose text no other chat has used


def erase_chats(backend: PoolBackend, ids: Sequence[str]) -> Erased:
    """Erase chats, the feedback given in them, and feedback with these ids, from the pool and from its files."""
    with backend.writing() as writer:
        feedback = writer.lookup.feedback_named(ids)
        found = writer.lookup.known_chats(ids) | set(ids).intersection(chain.from_iterable(feedback))
        erased = list(found.union(id for id, _ in feedback))
        used = writer.lookup.replies_used_by(erased)
        writer.forget_chats(erased)
        kept = sorted(writer.lookup.unused_canned(used))
    if kept:
        logger.warning(
            "the erased chats used these canned replies, which are kept on purpose; remove any that holds a "
            "customer's details: %s",
            ", ".join(kept),
        )
    backend.store.scrub()
    return Erased(len(found), kept)


def erase_feedback(backend: PoolBackend) -> int:
    """Erase all feedback. Returns how many pieces there were."""
    with backend.reading() as lookup:
        ids = list({judgement.id for judgement in lookup.judgements()})
    return erase_chats(backend, ids).found
