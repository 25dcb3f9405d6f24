"""Step 4: choose the replies to give, and fill them in."""

import json
import math
from itertools import islice

from ..results import Reply
from ..text.messages import USER, Turn
from ..text.sentences import is_question
from .bound import own_threshold
from .conversation import cleaned, last_request
from .keywords import Query
from .records import Scored, Selected
from .request import MINED_THRESHOLD, Request
from .store import StoredReply, View
from .suggest.completion import begins_with
from .suggest.fragments import is_fragment
from .suggest.look_alikes import Chosen, choose_diverse

_MATCHED_AMONG = 12  # of a reply's newest messages
_TINY = 1e-300


def select(view: View, request: Request, scored: Scored) -> Selected:
    replies = []
    for place, probability in _choose(request, scored):
        if probability < request.threshold(own_threshold(view) if scored.replies[place].canned else MINED_THRESHOLD):
            continue
        reply, probability = scored.replies[place], min(1.0, probability)
        filled = request.filling.fill(reply.text, reply.blanks, reply.canned)
        assert filled is not None
        score = scored.offset + math.log(max(probability, _TINY))
        matched = _matched(view, request, scored, reply)
        metadata = json.loads(reply.metadata)
        replies.append(Reply(reply.id, filled.text, score, probability, metadata, filled.blanks, *matched))
    return Selected(replies, scored.replies)


def _choose(request: Request, scored: Scored) -> list[Chosen]:
    """The likeliest replies that the request allows. Of mined ones, one wording stands for all that say the same."""
    replies, probabilities, values = scored.replies, scored.probabilities, scored.probabilities.tolist()
    excluded = set(scored.retrieved.allowed.excluded)

    def is_allowed(place: int) -> bool:
        reply = replies[place]
        if reply.key in excluded or (request.mined_only if reply.canned else request.canned_only):
            return False
        if not reply.canned and (not values[place] or is_fragment(reply.text)):  # 0 is for a rejected one
            return False
        if not request.prefix:
            return request.filling.can_fill(reply.text, reply.blanks, reply.canned)
        filled = request.filling.fill(reply.text, reply.blanks, reply.canned)
        return filled is not None and begins_with(filled.text, request.prefix)

    allowed = filter(is_allowed, (-probabilities).argsort(kind="stable").tolist())
    shortlist = scored.retrieved.shortlist
    if scored.look_alikes is None or shortlist is None:
        return [Chosen(place, values[place]) for place in islice(allowed, request.top_k)]
    said = [place for place, reply in enumerate(replies) if reply.digest in request.excluded_digests]
    asked = None
    if shortlist.turn_meanings is not None:
        asked = shortlist.turn_meanings[[speaker != USER and is_question(text) for speaker, text in shortlist.turns]]
    return choose_diverse(scored.look_alikes, probabilities, allowed, request.top_k, said, asked)


def _matched(view: View, request: Request, scored: Scored, reply: StoredReply) -> tuple[str | None, str | None]:
    """The stored text that speaks most for a reply, and the conversation's message that it matched.

    For a reply that chats have used, that is the best of its keyword hits and newest messages, by the last request.
    """
    evidence, shortlist = scored.evidence.get(reply.key), scored.retrieved.shortlist
    nearest = evidence.question if evidence else None
    if evidence and (evidence.is_exact or not reply.count) and (nearest or shortlist is None):
        return nearest, evidence.turn.text
    if request.hides_messages:
        return (nearest, evidence.turn.text) if evidence and nearest else (None, None)
    if shortlist is None:
        query, hits = Query.build(view, [Turn(USER, last_request(request.turns))]), []
    else:
        query, hits = shortlist.query, shortlist.hits
    messages = view.messages_of(reply.key, _MATCHED_AMONG, [hit.document for hit in hits if hit.reply == reply.key])
    similarity = {text: query.similarity(terms) for text, terms in messages}
    best = max(similarity, key=similarity.__getitem__, default=None)
    if best and (similarity[best] or not nearest):
        return best, cleaned(request.turns[-1:])[0].text
    return (nearest, evidence.turn.text) if evidence and nearest else (None, None)
