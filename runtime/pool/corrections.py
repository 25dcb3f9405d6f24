"""Step 3: let counterexamples and agents' feedback change the probabilities."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..calibration import sigmoid
from ..text.messages import USER, Turn
from ..text.wording import read_wording, spelling_vectors
from .conversation import last_request
from .faq.encoding import ModelEncoder
from .keywords import MANY_POSTINGS, Query
from .records import Scored
from .request import Request
from .scoring import with_replies
from .softmax import CEILING
from .store import EVERY_REPLY, Example, Subset, View
from .store.schema import ACCEPTED, COUNTEREXAMPLE, QUESTION, REJECTED
from .store.vectors import QUESTIONS
from .suggest.look_alikes import LookAlikes
from .suggest.signals import weights_of

_MOST = 100  # corrections, or questions, that one request reads
# A similarity is the cosine of two spellings and that of two vectors, mixed, less a little if one text is negated.
_VECTOR_SHARE, _TOPIC_SHARE, _NEGATED = 0.75, 0.5, 0.1
# A click counts in full from the second of these similarities, and not below the first.
_UNRELATED, _SAME = 0.45, 0.72
_FADING = 0.1  # a click's weight falls by a factor of e for each step of this size by which another text is nearer
# A message rewords a counterexample if it is this similar, and nearer by the margin than the reply's own questions.
_REWORDING, _MARGIN, _EDGE = 0.75, 0.1, 0.02
_MOST_GAIN = 4  # times, by which the other replies and silence grow to share out what counterexamples rule out
_MOST_MINED_GAIN = 100  # an agent reads a suggestion first, and wants another in place of a rejected one
# Clicks are weighed against a prior, counted in clicks too: that of any answer, and of an exact stored question.
_ANY_ANSWER, _STORED_QUESTION = 0.5, 1.5


@dataclass(frozen=True)
class _Message:
    text: str
    vector: np.ndarray | None  # None if the model cannot read it
    vector_share: float

    @classmethod
    def read(cls, view: View, text: str) -> "_Message":
        (vector,) = ModelEncoder(view.engine).vectors([text])
        return cls(
            text, vector if vector.any() else None, _VECTOR_SHARE if view.engine.manifest.meanings else _TOPIC_SHARE
        )

    def similarities(self, examples: Sequence[Example]) -> list[float]:
        """1 for the same words, and about 0.5 for another question of the same form."""
        spellings = spelling_vectors([*(one.text for one in examples), self.text])
        similarities = spellings[:-1] @ spellings[-1]
        if self.vector is not None:
            cosines = np.array([0 if one.vector is None else one.vector @ self.vector for one in examples])
            similarities += self.vector_share * (cosines - similarities)
        is_negated = read_wording(self.text).negated
        return (
            similarities - _NEGATED * np.array([read_wording(one.text).negated != is_negated for one in examples])
        ).tolist()


@dataclass
class _Corrections:
    """Each is by reply key. A click is weighed by how similar its message was."""

    accepted: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    rejected: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    factors: dict[int, float] = field(default_factory=dict)  # by which counterexamples multiply the probability
    verdicts: list[Example] = field(default_factory=list)  # on this very message, oldest first


def correct(view: View, request: Request, scored: Scored) -> Scored:
    if scored.retrieved.allowed.among == [] or not view.has_examples(COUNTEREXAMPLE, ACCEPTED, REJECTED):
        return scored
    for text in _messages(request, scored):
        found = _find(view, _Message.read(view, text), scored)
        if found is not None:
            judged = view.replies(list(dict.fromkeys([*found.accepted, *(one.reply for one in found.verdicts)])))
            scored = with_replies(view, scored, judged, np.zeros(len(judged)))
            scored = scored._replace(probabilities=_apply(found, scored, weights_of(view)[CEILING]))
    return scored


def _messages(request: Request, scored: Scored) -> list[str]:
    """What the user has just said; and before it the request that this only goes on with, if there is one."""
    last = last_request(request.turns)
    evidence = scored.evidence.get(scored.replies[scored.probabilities.argmax()].key) if scored.replies else None
    if evidence is None or evidence.turn.speaker != USER or evidence.turn.text in last:
        return [last]
    return [evidence.turn.text, last]


def _find(view: View, message: _Message, scored: Scored) -> _Corrections | None:
    if message.vector is not None:
        examples = view.corrections_near(message.vector, _MOST, _UNRELATED)
    else:  # keywords find the replies that were accepted for a message like this one
        hits = Query.build(view, [Turn(USER, message.text)]).search(view, EVERY_REPLY, _MOST, MANY_POSTINGS)
        keys = [reply.key for reply in scored.replies] + [hit.reply for hit in hits if hit.kind == ACCEPTED]
        examples = view.corrections_of(keys, 3 * _MOST)
    examples = _without_overruled(view, examples)
    near = [pair for pair in zip(examples, message.similarities(examples), strict=True) if pair[1] > _UNRELATED]
    if not near:
        return None
    to_questions = _similarity_to_questions(view, message, [example.reply for example, _ in near])
    nearest = max(*to_questions.values(), *(similarity for _, similarity in near), 0)
    found, plain = _Corrections(), read_wording(message.text).plain
    for example, similarity in near:
        key, rewords = example.reply, 1.0
        if read_wording(example.text).plain != plain:
            bar = max(_REWORDING, to_questions.get(key, 0) + _MARGIN)
            rewords = float(sigmoid(np.array((similarity - bar) / _EDGE)))
        elif example.kind != COUNTEREXAMPLE:
            found.verdicts.append(example)
        click = min(1, (similarity - _UNRELATED) / (_SAME - _UNRELATED)) ** 2 * np.exp((similarity - nearest) / _FADING)
        if example.kind == COUNTEREXAMPLE:
            found.factors[key] = min(found.factors.get(key, 1), 1 - rewords)
        elif example.kind == ACCEPTED:
            found.accepted[key] += click
        else:  # a reply's own questions, and their rewordings, are safe from a rejection too
            found.rejected[key] += click * rewords if key in to_questions else click
    return found


def _without_overruled(view: View, examples: Sequence[Example]) -> list[Example]:
    """On a canned reply, a verdict overrules older ones for its message. Clicks on a mined reply are votes."""
    canned = {reply.key for reply in view.replies([example.reply for example in examples]) if reply.canned}
    oldest_first = sorted(examples, key=lambda example: example.key)
    is_accepted = {(one.reply, read_wording(one.text).plain): one.kind == ACCEPTED for one in oldest_first}
    return [
        one
        for one in oldest_first
        if one.reply not in canned
        or one.kind == COUNTEREXAMPLE  # the team wrote it, and only an edit takes it back
        or is_accepted[one.reply, read_wording(one.text).plain] == (one.kind == ACCEPTED)
    ]


def _similarity_to_questions(view: View, message: _Message, keys: Sequence[int]) -> dict[int, float]:
    """For the replies that were corrected, and any whose questions are nearer: that of its nearest question."""
    index, keys = view.index, sorted(set(keys))
    if not view.has_examples(QUESTION):
        return {}
    if index is not None and message.vector is not None:
        searches = (Subset(keys), _MOST), (EVERY_REPLY, 2)
        examples = view.examples_of([index.nearest(view, QUESTIONS, message.vector, *one) for one in searches])
    else:
        examples = view.questions_of(keys, 3 * _MOST)
    best: dict[int, float] = {}
    for example, similarity in zip(examples, message.similarities(examples), strict=True):
        best[example.reply] = max(best.get(example.reply, -1), similarity)
    return best


def _apply(found: _Corrections, scored: Scored, ceiling: float) -> np.ndarray:
    """Clicks are weighed against what already stands behind a reply, so one cannot wreck a well-used one."""
    replies, look_alikes = scored.replies, scored.look_alikes
    accepted = np.array([found.accepted.get(reply.key, 0.0) for reply in replies])
    is_exact = np.array([reply.key in scored.evidence and scored.evidence[reply.key].is_exact for reply in replies])
    standing = np.log1p([reply.count for reply in replies]) + _STORED_QUESTION * is_exact
    prior = _ANY_ANSWER + scored.probabilities @ standing / 2
    corrected = (prior * scored.probabilities + accepted) / (prior + accepted.sum())
    factors = np.array([found.factors.get(reply.key, 1.0) for reply in replies])
    factors = _with_look_alikes(factors, accepted, look_alikes)
    factors[_turned_down(found.verdicts, scored)] = 0
    ruled_out, is_canned = corrected @ (1 - factors), np.array([reply.canned for reply in replies], bool)
    corrected[(factors > 0.5) & is_canned] /= max(1 - ruled_out, 1 / _MOST_GAIN)
    # As if the softmax had never held what is ruled out. Its probabilities add up to the ceiling, and not to 1.
    room = max(ceiling, corrected.sum())
    corrected[(factors > 0.5) & ~is_canned] /= max(1 - ruled_out / room, 1 / _MOST_MINED_GAIN)
    support = _ANY_ANSWER + standing + accepted
    by_clicks = (support / (support + [found.rejected.get(reply.key, 0.0) for reply in replies])) ** 2
    return corrected * factors * _with_look_alikes(by_clicks, accepted, look_alikes)


def _turned_down(verdicts: Sequence[Example], scored: Scored) -> list[int]:
    """The places of the mined replies that agents have rejected for this very message, with their twins.

    The verdicts on twins count together: the majority decides, or else the newest.
    """
    look_alikes, places = scored.look_alikes, {reply.key: place for place, reply in enumerate(scored.replies)}
    votes = [(places[one.reply], 1 if one.kind == ACCEPTED else -1) for one in verdicts if one.reply in places]
    turned_down = []
    for place in {place for place, vote in votes if vote < 0 and not scored.replies[place].canned}:
        twins = look_alikes.twins_of(place) if look_alikes else [place]
        own = [vote for other, vote in votes if other in twins]
        if (sum(own) or own[-1]) < 0:
            turned_down += [other for other in twins if other == place or (other, 1) not in votes]
    return turned_down


def _with_look_alikes(factors: np.ndarray, accepted: np.ndarray, look_alikes: LookAlikes | None) -> np.ndarray:
    """A reply's factor holds for other wordings too, or one would take its place. Those that were accepted are safe."""
    if look_alikes is None:
        return factors
    spread = factors.copy()
    for place in np.flatnonzero(factors < 1).tolist():
        chances = np.where(accepted > 0, 0, look_alikes.chances(look_alikes.with_reply(place)))
        spread = np.minimum(spread, 1 - (1 - factors[place]) * chances)
    return spread
