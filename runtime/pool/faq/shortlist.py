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
    found = Matches(solved.faq, turns, passages, [], [], [])
    _fill(found, view, request, allowed, solved, chain(asked, filterfalse(asked.__contains__, order)))
    return found if found.replies else None


def _fill(found: Matches, view: View, request: Request, allowed: Subset, solved: Solved, order: Iterator[int]) -> None:
    """The shortlist, and after it as many replies that may be given as the request needs."""
    excluded, among = set(allowed.excluded), None if allowed.among is None else set(allowed.among)
    given = 0
    while places := list(islice(order, SHORTLIST)):
        chosen = {}
        for place in places:  # of twins, the oldest that may be given stands for all
            keys = own = solved.keys[place]
            if excluded or among is not None:
                own = [key for key in keys if key not in excluded and (among is None or key in among)]
            chosen[(own or keys)[0]] = place, bool(own)
        for reply in view.replies(list(chosen)):
            place, is_allowed = chosen[reply.key]
            is_allowed = is_allowed and request.filling.can_fill(reply.text, reply.blanks, reply.canned)
            if is_allowed or len(found.replies) < SHORTLIST:
                found.replies.append(reply)
                found.places.append(place)
                found.is_allowed.append(is_allowed)
                given += is_allowed
            if given >= request.top_k and len(found.replies) >= SHORTLIST:
                return


def last_message(passages: Sequence[Passage]) -> Passage:
    return [passage for passage in passages if passage.kind == "message"][-1]
