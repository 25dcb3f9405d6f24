"""What counterexamples and agents' feedback do to the next answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from matcher.runtime.calibration import sigmoid
from matcher.runtime.pool import tenants
from matcher.runtime.pool.cover import LookAlikes
from matcher.runtime.pool.question import Question
from matcher.runtime.pool.scope import EVERY_REPLY, Narrowing, StoredReply
from matcher.runtime.pool.search import Example, Search
from matcher.runtime.pool.store import ACCEPTED, COUNTEREXAMPLE, QUESTION, REJECTED
from matcher.runtime.pool.vectors import CORRECTIONS, QUESTIONS
from matcher.runtime.text.wording import read_wording

KINDS = (COUNTEREXAMPLE, ACCEPTED, REJECTED)
_MOST = 100  # corrections, or questions, that one request reads
# Between these likenesses, feedback comes to count in full. It fades beside a stored text that is nearer still.
_UNRELATED, _SAME, _FADING = 0.45, 0.72, 0.1
_COUNTEREXAMPLE_REACH, _COUNTEREXAMPLE_EDGE = 0.55, 0.02
# What stands behind an answer, counted in clicks: any answer, and a stored question that is asked as it stands.
_ANY_ANSWER, _STORED_QUESTION = 0.5, 1.5


@dataclass(frozen=True)
class Corrections:
    """Each is by reply key."""

    accepted: dict[int, float]  # clicks, each weighed by how like this question its own was
    rejected: dict[int, float]
    left_by_counterexamples: dict[int, float]  # the share of the probability that stays

    def apply(
        self, replies: Sequence[StoredReply], probabilities: np.ndarray, exact: np.ndarray, alike: LookAlikes | None
    ) -> np.ndarray:
        """Clicks are weighed against what already stands behind a reply, so one cannot wreck a well-used one."""
        accepted = np.array([self.accepted.get(reply.key, 0.0) for reply in replies])
        standing = np.log1p([reply.count for reply in replies]) + _STORED_QUESTION * exact
        prior = _ANY_ANSWER + probabilities @ standing / 2
        corrected = (prior * probabilities + accepted) / (prior + accepted.sum())
        for place, reply in enumerate(replies):
            left = self.left_by_counterexamples.get(reply.key, 1.0)
            if clicks := self.rejected.get(reply.key):
                support = _ANY_ANSWER + standing[place] + accepted[place]
                left *= (support / (support + clicks)) ** 2
            if left < 1 and alike:  # or another wording would take its place, unless that one was accepted
                chances = np.where(accepted > 0, 0, alike.chances(alike.with_reply(place)))
                chances[place] = 0
                corrected *= 1 - (1 - left) * chances
            corrected[place] *= left
        return corrected


def find_corrections(search: Search, question: Question, shortlisted: Sequence[int]) -> Corrections | None:
    """Those that bear on a question, or None."""
    examples = _nearest(search, question, shortlisted)
    likeness = question.likeness(examples)
    near = [(example, float(like)) for example, like in zip(examples, likeness, strict=True) if like > _UNRELATED]
    if not near:
        return None
    own_questions = _question_likeness(search, question, [example.reply for example, _ in near])
    nearest = max(*own_questions.values(), *(like for _, like in near), 0)
    found = Corrections({}, {}, {})
    for example, like in sorted(near, key=lambda pair: pair[1]):
        key = example.reply
        if example.kind == COUNTEREXAMPLE:
            margin = max(own_questions.get(key, 0), _COUNTEREXAMPLE_REACH) - like
            is_it = read_wording(example.text).plain == question.wording.plain
            found.left_by_counterexamples[key] = 0 if is_it else float(sigmoid(np.array(margin / _COUNTEREXAMPLE_EDGE)))
            continue
        weight = min(1, (like - _UNRELATED) / (_SAME - _UNRELATED)) ** 2 * np.exp((like - nearest) / _FADING)
        clicks = found.accepted if example.kind == ACCEPTED else found.rejected
        clicks[key] = clicks.get(key, 0.0) + float(weight)
    return found


def _nearest(search: Search, question: Question, shortlisted: Sequence[int]) -> list[Example]:
    db, scope = search.db, search.scope
    applies, tags = tenants.applies(scope.tags, "documents.chat")
    if search.index is not None and question.vector is not None:
        found = search.index.nearest(db, scope, CORRECTIONS, question.vector, EVERY_REPLY, _MOST)
        return search.examples([found], (applies, tags))
    # Keywords have brought the replies that were accepted for a question like this one.
    sql = f"SELECT reply, kind, text FROM documents WHERE reply IN ? AND kind IN ? AND {applies}"
    rows = db.run(f"{sql} ORDER BY key DESC LIMIT ?", shortlisted, KINDS, *tags, 3 * _MOST)
    return [Example(*row) for row in rows]


def _question_likeness(search: Search, question: Question, keys: Sequence[int]) -> dict[int, float]:
    """For the replies that were corrected, and any whose questions are nearer: the likeness of the likest."""
    db, scope, index, keys = search.db, search.scope, search.index, sorted(set(keys))
    if not scope.has_documents(db, QUESTION):
        return {}
    if index is not None and question.vector is not None:
        searches = (Narrowing(keys), _MOST // 4), (EVERY_REPLY, 2)
        examples = search.examples([index.nearest(db, scope, QUESTIONS, question.vector, *one) for one in searches])
    else:
        sql = "SELECT reply, kind, text FROM documents WHERE reply IN ? AND kind = ? LIMIT ?"
        examples = [Example(*row) for row in db.run(sql, keys, QUESTION, 3 * _MOST)]
    likeness = question.likeness(examples)
    return {examples[row].reply: float(likeness[row]) for row in np.argsort(likeness)}
