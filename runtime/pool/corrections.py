"""Step 3: let counterexamples and agents' feedback change the probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..calibration import sigmoid
from ..text.wording import read_wording
from .conversation import last_request
from .faq import Question
from .records import Scored
from .request import Request
from .scoring import with_replies
from .store import EVERY_REPLY, Example, StoredReply, Subset, View
from .store.schema import ACCEPTED, COUNTEREXAMPLE, QUESTION, REJECTED
from .store.vectors import QUESTIONS
from .suggest.look_alikes import LookAlikes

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


def correct(view: View, request: Request, scored: Scored) -> Scored:
    matches = scored.retrieved.matches
    if scored.retrieved.allowed.among == [] or not view.has_examples(*KINDS):
        return scored
    question = Question.read(view, last_request(request.turns)) if matches is None else matches.question
    found = find_corrections(view, question, [reply.key for reply in scored.replies])
    if found is None:
        return scored
    accepted = view.replies(list(found.accepted))
    scored = with_replies(view, scored, accepted, np.zeros(len(accepted)))
    exact = np.array([matches is not None and matches.nearest_question(reply.key)[1] for reply in scored.replies])
    return scored._replace(probabilities=found.apply(scored.replies, scored.probabilities, exact, scored.look_alikes))


def find_corrections(view: View, question: Question, shortlisted: Sequence[int]) -> Corrections | None:
    """Those that bear on a question, or None."""
    examples = _nearest(view, question, shortlisted)
    likeness = question.likeness(examples)
    near = [(example, float(like)) for example, like in zip(examples, likeness, strict=True) if like > _UNRELATED]
    if not near:
        return None
    own_questions = _question_likeness(view, question, [example.reply for example, _ in near])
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


def _nearest(view: View, question: Question, shortlisted: Sequence[int]) -> list[Example]:
    if view.index is not None and question.vector is not None:
        return view.corrections_near(question.vector, _MOST)
    # Keywords have brought the replies that were accepted for a question like this one.
    return view.corrections_of(shortlisted, 3 * _MOST)


def _question_likeness(view: View, question: Question, keys: Sequence[int]) -> dict[int, float]:
    """For the replies that were corrected, and any whose questions are nearer: the likeness of the likest."""
    index, keys = view.index, sorted(set(keys))
    if not view.has_examples(QUESTION):
        return {}
    if index is not None and question.vector is not None:
        searches = (Subset(keys), _MOST // 4), (EVERY_REPLY, 2)
        examples = view.examples_behind([index.nearest(view, QUESTIONS, question.vector, *one) for one in searches])
    else:
        examples = view.examples([QUESTION], Subset(keys), 3 * _MOST)
    likeness = question.likeness(examples)
    return {examples[row].reply: float(likeness[row]) for row in np.argsort(likeness)}
