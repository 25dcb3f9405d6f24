"""From a request to its replies: example questions, then the model and the history, then corrections and cover."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from matcher.runtime.pool import corrections, tenants
from matcher.runtime.pool.answering import answer
from matcher.runtime.pool.choice import choose, measure
from matcher.runtime.pool.cover import Covered, LookAlikes, cover, meaning_cosines
from matcher.runtime.pool.history import build_shortlist, sent_digests
from matcher.runtime.pool.keywords import Hit, Query
from matcher.runtime.pool.prefixes import begins_with
from matcher.runtime.pool.question import Question
from matcher.runtime.pool.reading import Waiting, as_read, asked, is_question, waiting_messages
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.scope import StoredReply
from matcher.runtime.pool.search import Search
from matcher.runtime.pool.signals import SIGNALS
from matcher.runtime.pool.store import ACCEPTED, ANSWERED, QUESTION
from matcher.runtime.results import Reply
from matcher.runtime.text.messages import USER, Turn

_HEEDED = 0.15  # beside a history, the least probability at which example questions have a say
_MATCHED_AMONG = 12  # of a reply's newest messages
_TINY = 1e-300


@dataclass
class Candidates:
    """The replies in the running, as each step adds to them."""

    replies: list[StoredReply] = field(default_factory=list)
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros(0))
    offset: float = 0.0  # a reply's score is this plus the log of its probability
    question: Question | None = None
    nearest_questions: dict[int, str] = field(default_factory=dict)  # by reply key
    exact: set[int] = field(default_factory=set)  # the keys of those that hold the very question
    hits: list[Hit] = field(default_factory=list)
    query: Query | None = None
    meanings: np.ndarray | None = None  # of the first replies, if a step had them anyway
    asked: np.ndarray | None = None  # the meanings of the agent's questions so far

    def add(self, replies: Sequence[StoredReply], probabilities: np.ndarray) -> None:
        if not self.replies:
            self.replies, self.probabilities = list(replies), probabilities
            return
        places, self.meanings = {reply.key: place for place, reply in enumerate(self.replies)}, None
        self.replies += [reply for reply in replies if reply.key not in places]
        places = {reply.key: place for place, reply in enumerate(self.replies)}
        self.probabilities = np.pad(self.probabilities, (0, len(self.replies) - len(self.probabilities)))
        self.probabilities[[places[reply.key] for reply in replies]] += probabilities


class Outcome(NamedTuple):
    replies: list[Reply]
    retrieved: list[StoredReply]  # all that were considered, in the order of retrieval


def answers_by_questions_alone(search: Search) -> bool:
    return search.scope.has_documents(search.db, QUESTION) and not search.scope.has_uses(search.db)


def find_replies(search: Search, request: Request) -> Outcome:
    db, scope, candidates = search.db, search.scope, Candidates()
    if search.givable.among is not None and not search.givable.among:  # nothing begins with the prefix
        return Outcome([], [])
    if scope.has_documents(db, QUESTION) and not request.mined_only:
        _add_by_questions(search, request.turns, candidates)
    if by_history := search.held_out is None and not answers_by_questions_alone(search):
        _add_by_history(search, request.turns, candidates)
    found = None
    if scope.has_documents(db, *corrections.KINDS):
        question = candidates.question or Question.read(search, asked(request.turns))
        if found := corrections.find_corrections(search, question, [reply.key for reply in candidates.replies]):
            accepted = scope.replies(db, list(found.accepted))
            candidates.add(accepted, np.zeros(len(accepted)))
    replies, probabilities = candidates.replies, candidates.probabilities
    look_alikes = None
    if by_history and not all(reply.canned for reply in replies):
        meanings = search.meanings([r.key for r in replies]) if candidates.meanings is None else candidates.meanings
        look_alikes = LookAlikes(replies, meanings, meaning_cosines(search.engine.manifest))
    if found:
        exact = np.array([reply.key in candidates.exact for reply in replies])
        probabilities = found.apply(replies, probabilities, exact, look_alikes)
    chosen = _choose(search, request, candidates, probabilities, look_alikes)
    given = [
        _as_given(search, request, candidates, one) for one in chosen if one.probability >= request.min_probability
    ]
    return Outcome(given, replies)


def _add_by_questions(search: Search, turns: Sequence[Turn], candidates: Candidates) -> None:
    db, scope, waiting = search.db, search.scope, waiting_messages(turns)
    if scope.has_uses(db) and scope.priors(db).has_history:  # which knows better what follows a question back
        waiting = Waiting(waiting.latest, [])
    found, probabilities = answer(search, waiting)
    candidates.question = found.question
    for reply, nearest, exact in zip(found.replies, found.nearest, found.exact, strict=True):
        if nearest:
            candidates.nearest_questions[reply.key] = nearest.text
        if exact:
            candidates.exact.add(reply.key)
    if scope.has_uses(db):
        has_questions = np.array([nearest is not None for nearest in found.nearest], bool)
        probabilities = np.where(has_questions & (probabilities >= _HEEDED), probabilities, 0)
    order = np.argsort(-found.cosines, kind="stable")
    candidates.add([found.replies[place] for place in order], probabilities[order])


def _add_by_history(search: Search, turns: Sequence[Turn], candidates: Candidates) -> None:
    """It shares out the probability that the example questions have left."""
    db, scope = search.db, search.scope
    read = as_read(turns[-search.engine.manifest.max_turns :])
    candidates.query = query = Query.build(db, read, scope.documents)
    shortlist, candidates.hits = build_shortlist(search, read, query)
    probabilities, candidates.offset = choose(SIGNALS, measure(SIGNALS, shortlist), scope.weights)
    if shortlist.turn_meanings is not None:
        candidates.asked = shortlist.turn_meanings[[speaker != USER and is_question(text) for speaker, text in read]]
    if candidates.question is None:
        candidates.meanings = shortlist.meanings
    else:  # of a reply that has questions and no history, the questions know best
        unused = [reply.key for reply in shortlist.replies if not reply.count]
        sql = "SELECT DISTINCT reply FROM documents WHERE reply IN ? AND kind = ?"
        known = {key for (key,) in db.run(sql, unused, QUESTION)}
        probabilities *= [_HEEDED if reply.key in known else 1 for reply in shortlist.replies]
    candidates.add(shortlist.replies, probabilities * max(0, 1 - candidates.probabilities.sum()))


def _choose(
    search: Search,
    request: Request,
    candidates: Candidates,
    probabilities: np.ndarray,
    look_alikes: LookAlikes | None,
) -> list[Covered]:
    replies, excluded = candidates.replies, set(search.givable.excluded)

    def can_give(place: int) -> bool:
        reply = replies[place]
        if reply.key in excluded or (request.mined_only and reply.canned):
            return False
        if not (filled := request.filling.fill(reply.text, reply.blanks)):
            return False
        return not request.prefix or begins_with(filled.text, request.prefix)

    givable = filter(can_give, np.argsort(-probabilities, kind="stable").tolist())
    if look_alikes is None:
        return [Covered(place, float(probabilities[place])) for place in islice(givable, request.top_k)]
    sent = sent_digests(request.turns) if request.exclude_sent else ()
    said = [place for place, reply in enumerate(replies) if reply.digest in sent] if sent else []
    return cover(look_alikes, probabilities, givable, request.top_k, said, candidates.asked)


def _as_given(search: Search, request: Request, candidates: Candidates, chosen: Covered) -> Reply:
    reply, probability = candidates.replies[chosen.place], min(1.0, chosen.probability)
    filled = request.filling.fill(reply.text, reply.blanks)
    assert filled is not None
    score = candidates.offset + float(np.log(max(probability, _TINY)))
    matched = _matched(search, request, candidates, reply)
    return Reply(reply.id, filled.text, score, probability, json.loads(reply.metadata), filled.blanks, matched)


def _matched(search: Search, request: Request, candidates: Candidates, reply: StoredReply) -> str | None:
    """The likest of the reply's nearest question, its keyword hits and its newest messages that the request may see."""
    db, scope, nearest = search.db, search.scope, candidates.nearest_questions.get(reply.key)
    if nearest and (reply.key in candidates.exact or not reply.count):
        return nearest
    if candidates.query is None:
        candidates.query = Query.build(db, [Turn(USER, asked(request.turns))], scope.documents)
    visible, tags = tenants.visible(scope.tags, "documents.chat", "documents.reply")
    select = f"SELECT text, terms FROM documents WHERE kind IN ? AND {visible}"
    kinds = (QUESTION, ANSWERED, ACCEPTED)
    rows = db.run(f"{select} AND reply = ? ORDER BY key DESC LIMIT ?", kinds, *tags, reply.key, _MATCHED_AMONG)
    if len(rows) == _MATCHED_AMONG and (hits := [hit.document for hit in candidates.hits if hit.reply == reply.key]):
        rows += db.run(f"{select} AND key IN ?", kinds, *tags, hits)
    likeness = {text: candidates.query.likeness(held) for text, held in rows}
    likest = max(likeness, key=likeness.__getitem__, default=None)
    return likest if likest and (likeness[likest] or not nearest) else nearest
