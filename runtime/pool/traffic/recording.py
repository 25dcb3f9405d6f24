"""Masking conversations, and storing them with what the pool decided."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ...checks import check_count, check_range
from ...masking import mask_chats
from ...results import Reply
from ...text.messages import Turn
from ..edit.mining import is_the_teams
from ..entries import KEPT_CHARACTERS, canonical, digest, shortened, without_quotes
from ..faq.passages import MOST_TURNS
from ..request import Request
from ..store import Lookup, Store, reading
from ..store.recordings import Recording, Recordings

_READ_TURNS = 50  # by masking, which learns a name from where it was given
_LONGEST_FILTER = 1000  # characters


@dataclass(frozen=True)
class Retention:
    most: int = 100_000  # conversations of each tenant
    days: float = 30

    def __post_init__(self) -> None:
        check_count(self.most, "record_max")
        check_range(self.most, "record_max", 1, 100_000_000)
        check_range(self.days, "record_days", 0.0001, 36_500)


class Names(NamedTuple):
    """By each of these, a recording can be erased."""

    id: str
    chat: str | None = None
    customer: str | None = None


class Decision(NamedTuple):
    """A request that waits to be recorded. Its text is not masked yet."""

    names: Names
    seconds: int
    where: dict
    turns: tuple[Turn, ...]
    reply: str | None
    probability: float | None
    threshold: float
    revision: int

    @classmethod
    def of(
        cls, names: Names, request: Request, replies: Sequence[Reply], threshold: float, revision: int
    ) -> "Decision":
        turns = tuple(
            turn if len(turn.text) <= KEPT_CHARACTERS else Turn(turn.speaker, shortened(turn.text, 2 * KEPT_CHARACTERS))
            for turn in request.turns[-_READ_TURNS:]
        )
        reply, probability = (replies[0].id, replies[0].probability) if replies else (None, None)
        return cls(names, int(time.time()), dict(request.where), turns, reply, probability, threshold, revision)


def record(store: Store, decisions: Sequence[Decision], retention: Retention) -> int:
    """Store the decisions, and delete what is too old or too much. Returns how many were stored.

    A filter that lets no reply through is not recorded, so callers cannot fill the pool with tenants of their own.
    """
    by_filter = defaultdict(list)
    for decision in decisions:
        by_filter[canonical(decision.where)].append(decision)
    masked = []
    with reading(store) as whole:  # masking takes most of the time, and needs no lock
        for spelled, group in by_filter.items():
            lookup = whole.where(group[0].where, may_be_new=True)
            if len(spelled) <= _LONGEST_FILTER and lookup.has_replies():
                masked.append((group, _masked(lookup, group)))
    stored = 0
    with store.transaction(write=True) as db:
        whole = Lookup(db)
        Recordings(whole).delete_expired()
        for group, conversations in masked:
            lookup = whole.where(group[0].where, may_be_new=True)
            recordings = _as_recordings(lookup, group, conversations, round(retention.days * 86_400))
            Recordings(lookup).add(recordings, retention.most)
            stored += len(recordings)
    return stored


def _masked(lookup: Lookup, decisions: Sequence[Decision]) -> list[tuple[Turn, ...]]:
    chats = [[Turn(turn.speaker, shortened(turn.text, 2 * KEPT_CHARACTERS)) for turn in one.turns] for one in decisions]
    masked = mask_chats(chats, partial(is_the_teams, lookup), lookup.masking_rules(), may_overlap=True)
    return [tuple(Turn(turn.speaker, shortened(turn.text)) for turn in turns[-MOST_TURNS:]) for turns in masked]


def _as_recordings(
    lookup: Lookup, decisions: Sequence[Decision], conversations: Sequence[tuple[Turn, ...]], lifetime: int
) -> list[Recording]:
    """The decisions share one filter. What has been erased is left out."""
    erased, where = lookup.erased, _without_strays(lookup, decisions[0].where)
    names = [name for one in decisions for name in one.names if name]
    gone = erased.among("chat", names) | erased.among("unknown", names)
    if not erased.is_empty:
        texts = {digest(turn.text): turn.text.strip() for turns in conversations for turn in turns}
        quotes = {texts[name] for name in erased.among("quote", texts)}
        conversations = [without_quotes(turns, quotes) for turns in conversations]
    recordings = []
    for ((id, chat, customer), seconds, _, _, *decided), turns in zip(decisions, conversations, strict=True):
        if gone.isdisjoint((id, chat, customer)):
            hashed = chat and digest(chat), customer and digest(customer)
            recordings.append(Recording._make([id, *hashed, seconds, seconds + lifetime, where, turns, *decided]))
    return recordings


def _without_strays(lookup: Lookup, where: dict) -> dict:
    """Of a list in a filter, only the values that some reply has. Another could be a customer's detail."""

    def is_held(key: str, value: object) -> bool:
        return lookup.where({**where, key: value}, may_be_new=True).has_replies()

    lists = {
        key: values for key, values in where.items() if isinstance(values, list) and key != lookup.scope.tenant_key
    }
    return where | {key: [value for value in values if is_held(key, value)] for key, values in lists.items()}
