"""What an edit would do to the recorded conversations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from ...results import Reply
from ...text.messages import Turn
from ...threads.deadlines import stop_if_abandoned
from ..conversation import last_request
from ..entries import canonical
from ..pipeline import run_steps
from ..placeholders import Filling
from ..request import Request
from ..store import Lookup, Store, Writer
from ..store.filters import UnknownKeyError
from ..store.recordings import Recordings
from ..store.revisions import Revisions

REPLAYED = 1000  # of a tenant's newest. Writers wait meanwhile.


@dataclass(frozen=True)
class ChangedAnswer:
    """The ids are None for silence, and equal where only the reply's text would change."""

    tenant: str
    message: str
    times: int
    before: str | None
    after: str | None


@dataclass
class Replay:
    conversations: int = 0
    changes: list[ChangedAnswer] = field(default_factory=list)  # the most frequent first


class _Asked(NamedTuple):
    tenant: str
    where: dict[str, Any]
    turns: tuple[Turn, ...]
    times: int


@contextmanager
def replaying(
    store: Store, whole: Writer, where: dict[str, Any], most: int = REPLAYED, others: Sequence[tuple[Turn, ...]] = ()
) -> Iterator[Replay]:
    """Ask the recorded conversations and `others` before and after the block, which edits and finishes the work."""
    chosen = whole.lookup.where(where, may_be_new=True) if where else whole.lookup
    asked = list(_newest(chosen, most))
    recorded = {one.turns for one in asked}
    asked += [_Asked(chosen.scope.tenant, where, turns, 1) for turns in dict.fromkeys(others) if turns not in recorded]
    replay, before = Replay(sum(one.times for one in asked)), _answers(store, whole, asked, 0)
    yield replay
    changes = Counter[tuple[str, str, str | None, str | None]]()
    for one, old, new in zip(asked, before, _answers(store, whole, asked, len(asked)), strict=True):
        if (old and (old.id, old.text)) != (new and (new.id, new.text)):
            changes[one.tenant, last_request(one.turns), old.id if old else None, new.id if new else None] += one.times
    for (tenant, message, old_id, new_id), times in changes.most_common():
        replay.changes.append(ChangedAnswer(tenant, message, times, old_id, new_id))


def _newest(chosen: Lookup, most: int) -> Iterator[_Asked]:
    for lookup in chosen.parts():
        recordings = list(islice(Recordings(lookup).all(), most))
        filters = {canonical(one.where): one.where for one in recordings}
        for (spelled, turns), times in Counter((canonical(one.where), one.turns) for one in recordings).items():
            yield _Asked(lookup.scope.tenant, filters[spelled], turns, times)


def _answers(store: Store, whole: Writer, asked: list[_Asked], done: int) -> list[Reply | None]:
    """By what the transaction has written so far, which no other reader sees."""
    revisions, answers = Revisions(store, whole.work.engine), []
    for one in asked:
        stop_if_abandoned()
        request = Request(one.turns, top_k=1, min_probability=None, filling=Filling(allow_blanks=True))
        try:
            replies = run_steps(revisions.view_in(whole.work.db, one.where), request).replies
        except UnknownKeyError:
            replies = []
        answers.append(replies[0] if replies else None)
        whole.work.progress(done + len(answers), 2 * len(asked))
    return answers
