"""How likely each reply is by its example questions, for what the user is asking now."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from matcher.runtime.pool.choice import CEILING, Signal, Weights, choose, measure
from matcher.runtime.pool.cover import spelling_vectors
from matcher.runtime.pool.question import Question, can_read
from matcher.runtime.pool.question_weights import QUESTION_WEIGHTS
from matcher.runtime.pool.reading import Waiting, is_question
from matcher.runtime.pool.ridge import Neighbourhood, find_neighbourhood
from matcher.runtime.pool.search import Search

_EXACT = 0.98  # the probability of a stored question's reply
_OPPOSED = 0.2  # what is left of a reply's probability if the user says the opposite of its question
# A message is an aside, such as "hello" or "please", if it is this much less like all the messages than the likest.
_ASIDE = 0.2
_NEW_SUBJECT_WORDS = 3  # after a question back, a question of this many words is no answer to it
_JOINED, _JOINED_PAST_QUESTION = 0.9, 0.7  # how far to trust several messages as one, against the last alone
# A question that ends a subject, where others ask more about it. Only its meaning matters.
_CLOSING, _CLOSES = "Is there anything else I can help you with?", 0.6


def regression(found: Neighbourhood) -> ArrayLike:
    return found.regression


def nearest_vector(found: Neighbourhood) -> ArrayLike:
    return found.cosines


def nearest_spelling(found: Neighbourhood) -> ArrayLike:
    return found.spellings


def none(found: Neighbourhood) -> float:
    return 1


def best_regression(found: Neighbourhood) -> float:
    """This and the next let the choice between replies be sharper or flatter than the choice of silence."""
    return found.regression.max(initial=0)


def best_vector(found: Neighbourhood) -> float:
    return found.cosines.max(initial=0)


def unseen_words(found: Neighbourhood) -> float:
    return found.unseen


QUESTION_SIGNALS: list[Signal[Neighbourhood]] = [
    Signal(regression, pull=0.3),
    Signal(nearest_vector, pull=0.3),
    Signal(nearest_spelling, pull=0.3),
    Signal(none, pull=0.3, for_none=True),
    Signal(best_regression, pull=0.3, for_none=True),
    Signal(best_vector, pull=0.3, for_none=True),
    Signal(unseen_words, pull=0.3, for_none=True),
]


class Answer(NamedTuple):
    found: Neighbourhood
    probabilities: np.ndarray


def question_weights(compared: str, calibration: Weights) -> dict[str, float]:
    """The weights for one way to compare questions. A calibration holds them as `meanings.regression` and so on."""
    defaults = {signal.name: signal.default for signal in QUESTION_SIGNALS} | {CEILING: 1} | QUESTION_WEIGHTS[compared]
    return {name: calibration.get(f"{compared}.{name}", default) for name, default in defaults.items()}


def answer(search: Search, waiting: Waiting) -> Answer:
    """By the reading of the waiting messages that the pool is surest of."""
    best, surest = None, -1.0
    for text, trust in _readings(search, waiting):
        if trust > surest:
            found = find_neighbourhood(search, Question.read(search, text))
            chances = probabilities(found, question_weights(found.question.compared, search.scope.weights))
            if (sureness := trust * chances.max(initial=0)) > surest:
                best, surest = Answer(found, chances), sureness
    assert best is not None
    return best


def probabilities(found: Neighbourhood, weights: Weights) -> np.ndarray:
    chances = choose(QUESTION_SIGNALS, measure(QUESTION_SIGNALS, found), weights).probabilities
    chances[found.opposed] *= _OPPOSED
    if found.exact.any():
        winners = found.exact == found.exact.max()
        chances = (1 - _EXACT) * chances + _EXACT * winners / winners.sum()
    return chances


def _readings(search: Search, waiting: Waiting) -> list[tuple[str, float]]:
    """What the user may be asking, each with how far to trust it.

    No word is listed as filler. A message that matters is one that the messages' joint meaning stays close to.
    """
    latest, earlier = waiting.latest, waiting.earlier
    if earlier and (_opens_subject(latest[-1]) or _closes_subject(search, waiting.asked_back)):
        earlier = []
    messages = earlier + latest
    if len(messages) == 1:
        return [(messages[0], 1.0)]
    vectors = _vectors(search, [*messages, " ".join(messages)])
    shares = vectors[:-1] @ vectors[-1]
    kept = np.flatnonzero(shares >= shares.max() - _ASIDE).tolist()
    readings = [(messages[kept[-1]], 1.0)]
    if len(kept) > 1:
        past_question = kept[0] < len(earlier) <= kept[-1]
        joined = " ".join(messages[place] for place in kept)
        readings.append((joined, _JOINED_PAST_QUESTION if past_question else _JOINED))
    return readings


def _opens_subject(message: str) -> bool:
    return is_question(message) and len(message.split()) >= _NEW_SUBJECT_WORDS


def _closes_subject(search: Search, question: str) -> bool:
    asked, closing = _vectors(search, [question, _CLOSING])
    return bool(asked @ closing > _CLOSES)


def _vectors(search: Search, texts: Sequence[str]) -> np.ndarray:
    if search.index is not None and can_read(search.engine, " ".join(texts)):
        return search.engine.vectors(texts, "turn")
    return spelling_vectors(texts)
