"""A conversation's shortlist by the model and the pool's history: retrieved in several ways, joined, and ranked."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from matcher.runtime.graphs.jobs import Job
from matcher.runtime.pool.entries import digest
from matcher.runtime.pool.keywords import MANY_POSTINGS, Hit, Query, best_by_reply
from matcher.runtime.pool.scope import Narrowing, StoredReply
from matcher.runtime.pool.search import Search
from matcher.runtime.pool.shortlist import Shortlist
from matcher.runtime.pool.store import QUESTION
from matcher.runtime.pool.vectors import QUESTIONS, Reach
from matcher.runtime.text.messages import ASSISTANT, Turn

_BY_VECTOR, _BY_KEYWORDS, _BY_QUESTION = 20, 4, 20
_KEYWORDS_ALONE = 50
# A model that knows meanings lets many replies add their weight to those that they look like, and ranks only the first.
_MANY = Reach(50, 400)
_ALWAYS_RANKED, _RANKS_ONE_IN = 4, 25
_FOUND_FOR_EACH = 4  # of the replies that are asked for, since twins are left out
_HITS_PER_REPLY = 4
_POSTINGS = 200  # beside the vector, keywords need only bring what rare words point to
_UNKNOWN_WITHOUT_CHATS = 0.15  # a pool of bare replies has seen few of the words that users write


class _Retrieved(NamedTuple):
    to_rank: list[int]
    vector_scores: dict[int, float]
    question_cosines: dict[int, float]
    hits: list[Hit]


def sent_digests(turns: Sequence[Turn]) -> frozenset[str]:
    return frozenset(digest(turn.text) for turn in turns if turn.speaker == ASSISTANT)


def build_shortlist(search: Search, turns: tuple[Turn, ...], query: Query) -> tuple[Shortlist, list[Hit]]:
    """The shortlist for the turns that the model reads, and the keyword hits behind it."""
    db, scope, engine, givable = search.db, search.scope, search.engine, search.givable
    vectors = None if search.index is None or search.keywords_only else engine.conversation_vectors(turns)
    found = _retrieve(search, query, vectors, givable)
    if givable.excluded:
        rivals = _retrieve(search, query, vectors, Narrowing(givable.among))
        found = _Retrieved(
            list(dict.fromkeys(found.to_rank + rivals.to_rank)),
            found.vector_scores | rivals.vector_scores,
            found.question_cosines | rivals.question_cosines,
            found.hits + rivals.hits,
        )
    replies = scope.replies(db, list(dict.fromkeys([*found.to_rank, *found.vector_scores])))
    keys, to_rank = [reply.key for reply in replies], set(found.to_rank)
    ranked = np.array([key in to_rank for key in keys], bool)
    by_keywords, meanings = best_by_reply(found.hits), search.meanings(keys)
    unknown_counts = 1 if meanings is None or scope.has_uses(db) else _UNKNOWN_WITHOUT_CHATS
    shortlist = Shortlist(
        turns=turns,
        replies=replies,
        logits=_logits(search, turns, replies, ranked, found.vector_scores),
        ranked=ranked,
        log_shares=_log_shares(search, replies),
        keyword_matches=np.array([by_keywords.get(key, 0.0) for key in keys]),
        question_cosines=np.array([found.question_cosines.get(key, 0.0) for key in keys]),
        sent=sent_digests(turns),
        unknown_last=unknown_counts * query.unknown_last,
        unknown_all=unknown_counts * query.unknown_all,
        has_uses=scope.has_uses(db),
        meanings=meanings,
        turn_meanings=None if meanings is None else engine.vectors([turn.text for turn in turns], "turn"),
    )
    return shortlist, found.hits


def _retrieve(
    search: Search, query: Query, vectors: tuple[np.ndarray, np.ndarray] | None, narrowing: Narrowing
) -> _Retrieved:
    db, scope, index = search.db, search.scope, search.index
    if index is None or vectors is None:
        most = max(_KEYWORDS_ALONE, search.top_k)
        hits = query.search(db, scope, narrowing, _HITS_PER_REPLY * most, MANY_POSTINGS)
        keys = list(best_by_reply(hits))[:most]
        if not search.keywords_only:  # without vectors, the most used replies stand in for the nearest
            keys += most_used(search, narrowing, max(_BY_VECTOR, search.top_k))
        return _Retrieved(list(dict.fromkeys(keys)), {}, {}, hits)
    conversation, topic = vectors
    if search.engine.manifest.meanings:
        reach = Reach(*(max(count, _FOUND_FOR_EACH * search.top_k) for count in _MANY))
        scores = index.likely_replies(db, scope, conversation, narrowing, reach)
        ranked = max(_ALWAYS_RANKED + len(scores) // _RANKS_ONE_IN, search.top_k)
    else:
        ranked = max(_BY_VECTOR, search.top_k)
        scores = index.likely_replies(db, scope, conversation, narrowing, Reach(ranked, ranked))
    cosines: dict[int, float] = {}
    if scope.has_documents(db, QUESTION):
        near = index.nearest(db, scope, QUESTIONS, topic, narrowing, _BY_QUESTION)
        for key, cosine in zip(near.replies.tolist(), (near.vectors @ topic).tolist(), strict=True):
            cosines.setdefault(key, cosine)
    hits = query.search(db, scope, narrowing, _HITS_PER_REPLY * _BY_KEYWORDS, _POSTINGS)
    by_keywords = best_by_reply(hits)
    likest = sorted(by_keywords, key=by_keywords.__getitem__, reverse=True)[:_BY_KEYWORDS]
    to_rank = [*islice(scores, ranked), *likest, *cosines]
    return _Retrieved(list(dict.fromkeys(to_rank)), scores, cosines, hits)


def most_used(search: Search, narrowing: Narrowing, limit: int) -> list[int]:
    db, scope = search.db, search.scope
    if scope.tags:
        counts, excluded = scope.counts(db), set(narrowing.excluded)
        keys = (key for key in (counts if narrowing.among is None else narrowing.among) if key in counts)
        return sorted((key for key in keys if key not in excluded), key=counts.__getitem__, reverse=True)[:limit]
    condition, values = scope.sql("replies.key", narrowing)
    return [
        key
        for (key,) in db.run(f"SELECT key FROM replies WHERE {condition} ORDER BY count DESC LIMIT ?", *values, limit)
    ]


def _logits(
    search: Search,
    turns: tuple[Turn, ...],
    replies: Sequence[StoredReply],
    ranked: np.ndarray,
    vector_scores: dict[int, float],
) -> np.ndarray:
    """The vector score is one part of the model's. Where that is all there is, the other parts get their mean."""
    texts = tuple(replies[place].text for place in np.flatnonzero(ranked).tolist())
    exact = search.engine.score([Job(turns, texts)])[0].scores
    scores = np.array([vector_scores.get(reply.key, np.nan) for reply in replies])
    other_parts = exact - scores[ranked]
    if (known := other_parts[np.isfinite(other_parts)]).size:
        scores += known.mean()
    scores[ranked] = exact
    slope, bias = search.engine.manifest.calibration
    return scores * slope + bias


def _log_shares(search: Search, replies: Sequence[StoredReply]) -> np.ndarray:
    counts, canned = np.array([reply.count for reply in replies]), np.array([reply.canned for reply in replies], bool)
    log_shares = search.scope.priors(search.db).log_share(counts, canned)
    if search.givable.among is not None and len(replies):
        # What the agent has typed rules out the other replies, so those that begin with it share all the uses.
        log_shares -= np.logaddexp.reduce(log_shares)
    return log_shares
