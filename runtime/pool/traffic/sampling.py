"""Drawing recorded requests at random, for people to label."""

import random
from collections.abc import Iterator
from typing import Any

from ...results import Reply
from ..backend import PoolBackend
from ..bound import contents_of, own_threshold
from ..pipeline import run_steps
from ..request import Request
from ..store import Lookup
from ..store.filters import UnknownKeyError
from ..store.recordings import Recording, all_recordings


def lines_to_label(
    backend: PoolBackend, where: dict[str, Any], only_answered: bool, seed: int | None
) -> Iterator[dict[str, Any]]:
    """In random order. Each is asked again: what an earlier revision answered says nothing of a reply that is new.

    The label is left open, or a file that nobody has read would prove the pool right.
    """
    with backend.viewing(where) as view:
        threshold, contents = own_threshold(view), contents_of(Lookup(view.db, view.scope), backend.matcher.fingerprint)
    drawn = {"above": threshold, "contents": contents} if only_answered else {"above": 0, "contents": None}
    recordings = list(all_recordings(backend.store, where))
    random.Random(seed).shuffle(recordings)
    for recording in recordings:
        reply = present_answer(backend, recording, threshold)
        if reply or not only_answered:
            yield {
                "reply": "?",
                "given": reply and reply.id,
                "given_text": reply and reply.text,
                "messages": [turn.as_dict() for turn in recording.turns],
                "metadata": recording.where,
                "drawn": drawn,
                "id": recording.id,
            }


def present_answer(backend: PoolBackend, recording: Recording, threshold: float) -> Reply | None:
    """The canned reply that the pool would now give first."""
    try:
        with backend.viewing(recording.where) as view:
            replies = run_steps(view, Request(recording.turns, 1, threshold, canned_only=True)).replies
    except UnknownKeyError:
        return None
    return replies[0] if replies else None
