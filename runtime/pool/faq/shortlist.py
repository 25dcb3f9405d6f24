"""Retrieval: match a conversation with the whole FAQ, and take the replies that the reader is to weigh."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...text.messages import Turn
from ..conversation import cleaned, latest_turns
from ..request import Request
from ..store import StoredReply, Subset, View
from .inputs import SHORTLIST, rank_replies
from .loading import Solved, solved_for
from .matching import OVERLAP, Faq
from .passages import MOST_TURNS, Passage, read_passages


class Matches(NamedTuple):
    """The first `shortlisted` replies go to the reader. Any others only fill a long list."""

    faq: Faq
    turns: Sequence[Turn]
    passages: list[Passage]
    places: np.ndarray  # of the replies, among the FAQ's answers
    replies: list[StoredReply]
    is_allowed: np.ndarray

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
    order = list(dict.fromkeys(asked + order))

    replies: list[StoredReply] = []
    places, is_allowed = [], []
    for reply, place, may_be_given in _replies_in_order(view, request, allowed, solved, order):
        if len(replies) < SHORTLIST or may_be_given:
            replies.append(reply)
            places.append(place)
            is_allowed.append(may_be_given)
        if len(replies) >= SHORTLIST and sum(is_allowed) >= request.top_k:
            break
    if not replies:
        return None
    return Matches(solved.faq, turns, passages, np.array(places), replies, np.array(is_allowed))


def _replies_in_order(
    view: View, request: Request, allowed: Subset, solved: Solved, order: list[int]
) -> Iterator[tuple[StoredReply, int, bool]]:
    """For each place, its reply and whether that may be given. Of twins, it is the oldest that may."""
    excluded, among = set(allowed.excluded), None if allowed.among is None else set(allowed.among)
    for start in range(0, len(order), SHORTLIST):
        chosen = {}
        for place in order[start : start + SHORTLIST]:
            own = [key for key in solved.keys[place] if key not in excluded and (among is None or key in among)]
            chosen[(own or solved.keys[place])[0]] = place, bool(own)
        for reply in view.replies(list(chosen)):
            place, is_allowed = chosen[reply.key]
            yield reply, place, is_allowed and request.filling.fill(reply.text, reply.blanks, reply.canned) is not None


def last_message(passages: Sequence[Passage]) -> Passage:
    return next(passage for passage in reversed(passages) if passage.kind == "message")
