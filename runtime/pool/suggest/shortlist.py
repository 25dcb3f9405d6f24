"""A conversation's shortlist by the model and the pool's history: retrieved in several ways, joined, and ranked."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...graphs.jobs import Job
from ...text.messages import Turn
from ..conversation import cleaned
from ..keywords import MANY_POSTINGS, Hit, Query, best_by_reply
from ..request import Request, sent_digests
from ..store import StoredReply, Subset, View
from ..store.priors import Depth
from ..store.schema import QUESTION
from ..store.vectors import QUESTIONS
from .signals import Shortlist

_BY_VECTOR, _BY_KEYWORDS, _BY_QUESTION = 20, 4, 20
_KEYWORDS_ALONE = 50
# A model that knows meanings lets many replies add their weight to those that they look like, and ranks only the first.
_MANY = Depth(50, 400)
_ALWAYS_RANKED, _RANKS_ONE_IN = 4, 25
_FOUND_FOR_EACH = 4  # of the replies that are asked for, since twins are left out
_HITS_PER_REPLY = 4
_POSTINGS = 200  # beside the vector, keywords need only bring what rare words point to
_UNKNOWN_WITHOUT_CHATS = 0.15  # a pool of bare replies has seen few of the words that users write


class _Found(NamedTuple):
    to_rank: list[int]
    vector_scores: dict[int, float]
    question_cosines: dict[int, float]
    hits: list[Hit]


def retrieve(view: View, request: Request, allowed: Subset) -> Shortlist:
    engine = view.engine
    turns = cleaned(request.turns[-engine.manifest.max_turns :])
    query = Query.build(view, turns)
    vectors = None if view.index is None or request.keywords_only else engine.conversation_vectors(turns)
    found = _search(view, request, query, vectors, allowed)
    if allowed.excluded:
        rivals = _search(view, request, query, vectors, Subset(allowed.among))
        found = _Found(
            list(dict.fromkeys(found.to_rank + rivals.to_rank)),
            found.vector_scores | rivals.vector_scores,
            found.question_cosines | rivals.question_cosines,
            found.hits + rivals.hits,
        )
    replies = view.replies(list(dict.fromkeys([*found.to_rank, *found.vector_scores])))
    keys, to_rank = [reply.key for reply in replies], set(found.to_rank)
    ranked = np.array([key in to_rank for key in keys], bool)
    by_keywords, meanings = best_by_reply(found.hits), view.meanings(keys)
    unknown_counts = 1 if meanings is None or view.has_uses() else _UNKNOWN_WITHOUT_CHATS
    return Shortlist(
        turns=turns,
        query=query,
        hits=found.hits,
        replies=replies,
        logits=_logits(view, turns, replies, ranked, found.vector_scores),
        ranked=ranked,
        log_shares=_log_shares(view, allowed, replies),
        keyword_matches=np.array([by_keywords.get(key, 0.0) for key in keys]),
        question_cosines=np.array([found.question_cosines.get(key, 0.0) for key in keys]),
        sent=sent_digests(turns),
        unknown_last=unknown_counts * query.unknown_last,
        unknown_all=unknown_counts * query.unknown_all,
        has_uses=view.has_uses(),
        meanings=meanings,
        turn_meanings=None if meanings is None else engine.vectors([turn.text for turn in turns], "turn"),
    )


def _search(
    view: View, request: Request, query: Query, vectors: tuple[np.ndarray, np.ndarray] | None, subset: Subset
) -> _Found:
    index = view.index
    if index is None or vectors is None:
        most = max(_KEYWORDS_ALONE, request.top_k)
        hits = query.search(view, subset, _HITS_PER_REPLY * most, MANY_POSTINGS)
        keys = list(best_by_reply(hits))[:most]
        if not request.keywords_only:  # without vectors, the most used replies stand in for the nearest
            keys += view.most_used(subset, max(_BY_VECTOR, request.top_k))
        return _Found(list(dict.fromkeys(keys)), {}, {}, hits)
    conversation, topic = vectors
    if view.engine.manifest.meanings:
        depth = Depth(*(max(count, _FOUND_FOR_EACH * request.top_k) for count in _MANY))
        scores = index.likely_replies(view, conversation, subset, depth)
        ranked = max(_ALWAYS_RANKED + len(scores) // _RANKS_ONE_IN, request.top_k)
    else:
        ranked = max(_BY_VECTOR, request.top_k)
        scores = index.likely_replies(view, conversation, subset, Depth(ranked, ranked))
    cosines: dict[int, float] = {}
    if view.has_examples(QUESTION):
        near = index.nearest(view, QUESTIONS, topic, subset, _BY_QUESTION)
        for key, cosine in zip(near.replies.tolist(), (near.vectors @ topic).tolist(), strict=True):
            cosines.setdefault(key, cosine)
    hits = query.search(view, subset, _HITS_PER_REPLY * _BY_KEYWORDS, _POSTINGS)
    by_keywords = best_by_reply(hits)
    best_hits = sorted(by_keywords, key=by_keywords.__getitem__, reverse=True)[:_BY_KEYWORDS]
    to_rank = [*islice(scores, ranked), *best_hits, *cosines]
    return _Found(list(dict.fromkeys(to_rank)), scores, cosines, hits)


def _logits(
    view: View,
    turns: tuple[Turn, ...],
    replies: Sequence[StoredReply],
    ranked: np.ndarray,
    vector_scores: dict[int, float],
) -> np.ndarray:
    """The vector score is one part of the model's. Where that is all there is, the other parts get their mean."""
    texts = tuple(replies[place].text for place in np.flatnonzero(ranked).tolist())
    exact = view.engine.score([Job(turns, texts)])[0].scores
    scores = np.array([vector_scores.get(reply.key, np.nan) for reply in replies])
    other_parts = exact - scores[ranked]
    if (known := other_parts[np.isfinite(other_parts)]).size:
        scores += known.mean()
    scores[ranked] = exact
    slope, bias = view.engine.manifest.calibration
    return scores * slope + bias


def _log_shares(view: View, allowed: Subset, replies: Sequence[StoredReply]) -> np.ndarray:
    counts, canned = np.array([reply.count for reply in replies]), np.array([reply.canned for reply in replies], bool)
    log_shares = view.priors().log_share(counts, canned)
    if allowed.among is not None and len(replies):
        # What the agent has typed rules out the other replies, so those that begin with it share all the uses.
        log_shares -= np.logaddexp.reduce(log_shares)
    return log_shares
