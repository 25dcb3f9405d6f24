"""How likely each reply is by its example questions, for what the user is asking now."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...text.wording import read_wording
from ..request import Request
from ..softmax import CEILING, Signal, Weights, choose, measure, read_weights
from ..store import Subset, View
from ..store.schema import COUNTEREXAMPLE, QUESTION
from .opposites import says_opposite
from .question import Question
from .readings import readings, stands_apart
from .ridge import Matches, Search, find_matches
from .waiting import Waiting, waiting_messages
from .weights import QUESTION_WEIGHTS

_EXACT = 0.98  # the probability of a stored question's reply
# Until it is calibrated, a pool cannot know how many of its users ask for what it lacks, and of a live bot's, most can.
# So it keeps only this share of the log odds above even. Calibration stores 1 under this name.
CONFIDENCE, _UNCALIBRATED = "confidence", 0.5
_OPPOSED = 0.2  # what is left of a reply's probability if the user says the opposite of its question
_SURE = 0.5
_REQUEST = 0.25  # after a question back, a message whose own reply is this likely may be a new request
_SMALL_TALK_WORDS = 3  # a reply whose questions are mostly this short is one to greetings, thanks or the like


def regression(found: Matches) -> ArrayLike:
    return found.regression


def squared_regression(found: Matches) -> ArrayLike:
    """It lets the evidence level off."""
    return found.regression.clip(0, 1) ** 2


def shared_words(found: Matches) -> ArrayLike:
    return found.shared_words


def nearest_vector(found: Matches) -> ArrayLike:
    return found.cosines


def nearest_spelling(found: Matches) -> ArrayLike:
    return found.spellings


def none(found: Matches) -> float:
    return 1


def best_regression(found: Matches) -> float:
    """This and the next let the choice between replies be sharper or flatter than the choice of silence."""
    return found.regression.max(initial=0)


def best_vector(found: Matches) -> float:
    return found.cosines.max(initial=0)


def total_regression(found: Matches) -> float:
    """Near 1 for a question among the stored ones, even if it lies between two replies."""
    return found.regression.sum()


QUESTION_SIGNALS: list[Signal[Matches]] = [
    Signal(regression, pull=0.3),
    Signal(squared_regression, pull=0.3),
    Signal(shared_words, pull=0.3),
    Signal(nearest_vector, pull=0.3),
    Signal(nearest_spelling, pull=0.3),
    Signal(none, pull=0.3, for_none=True),
    Signal(best_regression, pull=0.3, for_none=True),
    Signal(best_vector, pull=0.3, for_none=True),
    Signal(total_regression, pull=0.3, for_none=True),
]


class Answer(NamedTuple):
    found: Matches
    probabilities: np.ndarray

    @property
    def first(self) -> int:
        """The key of the likeliest reply."""
        return self.found.replies[self.probabilities.argmax()].key

    @property
    def chance(self) -> float:
        """The probability of the likeliest reply."""
        return self.probabilities.max(initial=0)


def question_weights(compared: str, calibration: Weights) -> dict[str, float]:
    """The weights for one way to compare questions. A calibration holds them as `meanings.regression` and so on."""
    defaults = {signal.name: signal.default for signal in QUESTION_SIGNALS} | {CEILING: 1, CONFIDENCE: _UNCALIBRATED}
    defaults |= QUESTION_WEIGHTS[compared]
    return {name: calibration.get(f"{compared}.{name}", default) for name, default in defaults.items()}


def retrieve(view: View, request: Request, allowed: Subset) -> Matches:
    waiting = waiting_messages(request.turns)
    if view.has_uses() and view.priors().has_history:  # which knows better what follows a question back
        waiting = Waiting(waiting.latest, [])
    return answer(Search(view, request, allowed), waiting).found


def score(view: View, matches: Matches) -> np.ndarray:
    calibration = view.cached("calibration", lambda: read_weights(view.revision.calibration or {}))
    return probabilities(matches, question_weights(matches.question.compared, calibration))


def answer(search: Search, waiting: Waiting) -> Answer:
    """By the reading of the waiting messages that the pool is surest of, unless the last message overrules that."""
    answer_to = cache(partial(_answer_to, search))
    best, surest = None, -1.0
    for text, trust in readings(search.view, waiting):
        if trust > surest and (sureness := trust * answer_to(text).chance) > surest:
            best, surest = answer_to(text), sureness
    assert best is not None
    last = waiting.latest[-1]
    if len(waiting.earlier + waiting.latest) == 1 or best.found.question.typed == last or not len(best.found):
        return best
    is_overruled = _takes_back(search, last, best) or _is_new_request(search, waiting, best, answer_to)
    return answer_to(last) if is_overruled else best


def _answer_to(search: Search, text: str) -> Answer:
    found = find_matches(search, Question.read(search.view, text))
    return Answer(found, score(search.view, found))


def _takes_back(search: Search, message: str, given: Answer) -> bool:
    """Whether a message refuses what the likeliest reply answers, or is one of its counterexamples."""
    nearest, wording = given.found.nearest[given.probabilities.argmax()], read_wording(message)
    if nearest and says_opposite(message, nearest.text):
        return True
    return any(read_wording(text).plain == wording.plain for text in _texts_of(search, given.first, COUNTEREXAMPLE))


def _is_new_request(search: Search, waiting: Waiting, given: Answer, answer_to: Callable[[str], Answer]) -> bool:
    """Whether the last message alone has a reply, on another subject.

    Of messages sent at one go, the earlier ones still wait. They give way only if they would get silence.
    """
    last, follows_question = waiting.latest[-1], bool(waiting.earlier)
    if not follows_question and given.chance >= _SURE:
        return False
    if len(last.split()) < _SMALL_TALK_WORDS or not stands_apart(search.view, waiting):
        return False
    alone = answer_to(last)
    is_request = alone.chance >= _REQUEST if follows_question else alone.found.exact.any()
    if not is_request or (alone.first == given.first and given.chance >= _SURE):
        return False
    lengths = [len(text.split()) for text in _texts_of(search, alone.first, QUESTION)]
    return bool(lengths) and bool(np.median(lengths) > _SMALL_TALK_WORDS)


def _texts_of(search: Search, reply: int, kind: str) -> list[str]:
    return [example.text for example in search.view.examples([kind], Subset([reply]), 10_000)]


def probabilities(found: Matches, weights: Weights) -> np.ndarray:
    chances = choose(QUESTION_SIGNALS, measure(QUESTION_SIGNALS, found), weights).probabilities
    if (best := chances.max(initial=0)) > 0.5:
        chances[chances.argmax()] = 1 / (1 + (max(0, 1 - best) / best) ** weights[CONFIDENCE])
    chances[found.opposed] *= _OPPOSED
    if found.exact.any():
        winners = found.exact == found.exact.max()
        chances = (1 - _EXACT) * chances + _EXACT * winners / winners.sum()
    return chances
