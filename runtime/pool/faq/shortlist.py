"""Retrieval: match a conversation with the whole FAQ, and take the replies that the reader is to weigh."""

from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse, islice
from typing import NamedTuple

import numpy as np

from ...text.messages import Turn
from ..conversation import cleaned, latest_turns
from ..request import Request
from ..store import StoredReply, Subset, View
from .inputs import SHORTLIST, rank_replies
from .loading import Solved, solved_for
from .matching import Faq
from .passages import MOST_TURNS, Passage, read_passages
from .regression import OVERLAP


class Matches(NamedTuple):
    """The first `shortlisted` replies go to the reader. Any others only fill a long list."""

    faq: Faq
    turns: Sequence[Turn]
    passages: list[Passage]
    places: list[int]  # of the replies, among the FAQ's answers
    replies: list[StoredReply]
    is_allowed: list[bool]

    @property
    def shortlisted(self) -> int:
        return min(SHORTLIST, len(self.replies))


def retrieve(view: View, request: Request, allowed: Subset) -> Matches | None:
    turns = cleaned(request.turns[-MOST_TURNS:])
    if view.has_uses() and view.priors().has_history:  # what an agent says later on is the history's to judge
        turns = latest_turns(turns)
    solved = solved_for(view, turns, allowed, request.top_k)
    if solved is None:
        return None
    passages = read_passages(solved.faq, turns)
    order = rank_replies(passages).tolist()
    if request.keywords_only:
        overlaps = np.max([passage.match.scores[OVERLAP] for passage in passages], axis=0)
        order = [place for place in order if overlaps[place] > 0]
    asked = solved.faq.by_question.get(last_message(passages).match.wording.plain, [])[:SHORTLIST]
    in_order = chain(asked, filterfalse(asked.__contains__, order))

    replies: list[StoredReply] = []
    places, is_allowed = [], []
    for reply, place, may_be_given in _replies_in_order(view, request, allowed, solved, in_order):
        if len(replies) < SHORTLIST or may_be_given:
            replies.append(reply)
            places.append(place)
            is_allowed.append(may_be_given)
        if len(replies) >= SHORTLIST and sum(is_allowed) >= request.top_k:
            break
    return Matches(solved.faq, turns, passages, places, replies, is_allowed) if replies else None


def _replies_in_order(
    view: View, request: Request, allowed: Subset, solved: Solved, order: Iterator[int]
) -> Iterator[tuple[StoredReply, int, bool]]:
    """For each place, its reply and whether that may be given. Of twins, it is the oldest that may."""
    excluded, among = set(allowed.excluded), None if allowed.among is None else set(allowed.among)
    while places := list(islice(order, SHORTLIST)):
        chosen = {}
        for place in places:
            keys = own = solved.keys[place]
            if excluded or among is not None:
                own = [key for key in keys if key not in excluded and (among is None or key in among)]
            chosen[(own or keys)[0]] = place, bool(own)
        for reply in view.replies(list(chosen)):
            place, is_allowed = chosen[reply.key]
            yield reply, place, is_allowed and request.filling.can_fill(reply.text, reply.blanks, reply.canned)


def last_message(passages: Sequence[Passage]) -> Passage:
    return [passage for passage in passages if passage.kind == "message"][-1]
