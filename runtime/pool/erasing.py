"""Erasing chats, and saying what stays."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from matcher.runtime.pool import exporting
from matcher.runtime.pool.backend import PoolBackend

logger = logging.getLogger(__name__)


class Erased(NamedTuple):
    found: int  # of the ids
    kept: list[str]  # the ids of canned replies whose text no other chat has used


def erase_chats(backend: PoolBackend, ids: Sequence[str]) -> Erased:
    """Erase chats, the feedback given in them, and feedback with these ids, from the pool and from its files."""
    with backend.writing() as (db, writer):
        feedback = db.run("SELECT id, chat FROM feedback WHERE id IN ? OR chat IN ?", ids, ids)
        chats = db.run("SELECT id FROM chats WHERE id IN ? UNION SELECT chat FROM uses WHERE chat IN ?", ids, ids)
        found = {name for row in (*feedback, *chats) for name in row}.intersection(ids)
        erased = list(found.union(id for id, _ in feedback))
        used = [id for (id,) in db.run("SELECT DISTINCT id FROM uses WHERE chat IN ?", erased)]
        writer.forget_chats(erased)
        unused = "NOT EXISTS (SELECT 1 FROM uses WHERE uses.id = replies.id)"
        kept = [id for (id,) in db.run(f"SELECT id FROM replies WHERE id IN ? AND min_chats = 0 AND {unused}", used)]
    if kept:
        logger.warning(
            "the erased chats used these canned replies, which are kept on purpose; remove any that holds a "
            "customer's details: %s",
            ", ".join(sorted(kept)),
        )
    backend.source.scrub()
    return Erased(len(found), sorted(kept))


def erase_feedback(backend: PoolBackend) -> int:
    """Erase all feedback. Returns how many pieces there were."""
    with backend.store.transaction() as db:
        ids = list({judgement.id for judgement in exporting.judgements(db)})
    return erase_chats(backend, ids).found
