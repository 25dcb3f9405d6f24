"""Scoring: from a conversation's matches to a probability for each canned reply, and what decided for it."""

from typing import NamedTuple

import numpy as np

from ...text.messages import USER, Turn
from ..softmax import CEILING, Signal, Weights, choose, measure, read_weights
from ..store import View
from .inputs import build_inputs
from .network import shipped_reader
from .shortlist import Matches, last_message

_EXACT = 0.98  # the probability of a stored question's reply
_PREFIX = "reader."  # of the names under which a calibration stores the weights of `SIGNALS`


class Evidence(NamedTuple):
    """What decided for a reply."""

    turn: Turn  # the message that the reader weighed most
    question: str | None  # the reply's question that is nearest to it
    is_exact: bool  # whether the user has just asked that very question


class ReaderOutput(NamedTuple):
    logits: np.ndarray  # each reply's log odds against silence
    weights: np.ndarray  # [replies, passages]
    exact: np.ndarray  # whether the user has just asked one of its questions


def logit(logits: np.ndarray) -> np.ndarray:
    return logits


def silence(logits: np.ndarray) -> float:
    return 1


# The defaults leave the reader's probabilities as they are. A calibration makes them sharper, flatter or more cautious.
SIGNALS: list[Signal[np.ndarray]] = [Signal(logit, default=1, pull=10), Signal(silence, pull=1, for_none=True)]
DEFAULT_WEIGHTS = {signal.name: signal.default for signal in SIGNALS} | {CEILING: 1.0}


def score(view: View, matches: Matches) -> tuple[np.ndarray, dict[int, Evidence]]:
    """The replies' probabilities, and by their keys what decided for each."""
    output = run_reader(matches)
    weights = view.cached("reader weights", lambda: _calibrated_weights(view))
    probabilities = choose(SIGNALS, measure(SIGNALS, output.logits), weights).probabilities
    if output.exact.any():
        probabilities = (1 - _EXACT) * probabilities + _EXACT * output.exact / output.exact.sum()
    # The replies that were not read keep their rough order, below all that were.
    unread = probabilities.min() / 2 / np.arange(2, len(matches.replies) - matches.shortlisted + 2) ** 2
    return np.concatenate([probabilities, unread]), _evidence(matches, output)


def run_reader(matches: Matches) -> ReaderOutput:
    logits, weights = shipped_reader().run(
        build_inputs(matches.faq, matches.passages, matches.places[: matches.shortlisted])
    )
    return ReaderOutput(logits.astype(np.float64), weights, _asked_exactly(matches, logits.argmax()))


def as_calibration(weights: Weights) -> dict[str, float]:
    return {_PREFIX + name: weight for name, weight in weights.items()}


def _calibrated_weights(view: View) -> Weights:
    stored = read_weights(view.calibration())
    return {name: stored.get(_PREFIX + name, default) for name, default in DEFAULT_WEIGHTS.items()}


def _asked_exactly(matches: Matches, likeliest: np.intp) -> np.ndarray:
    """A stored question wins as it stands. After earlier messages, only if the reader takes it for the request.

    "Thank you" may be a stored question, and yet only follow a request that still waits.
    """
    last, answers = last_message(matches.passages), matches.faq.answers
    places = matches.places[: matches.shortlisted]
    exact = np.isin(places, matches.faq.by_question.get(last.match.wording.plain, []))
    follows_others = sum(turn.speaker == USER for turn in matches.turns) > 1
    if last.speaker != USER or not exact.any() or (follows_others and not exact[likeliest]):
        return np.zeros(len(places), bool)
    # Of replies that share the words, those that have them to the letter win; and then those that may be given.
    to_the_letter = np.array([last.text.strip() in map(str.strip, answers[place].questions) for place in places])
    for better in (to_the_letter, matches.is_allowed[: matches.shortlisted]):
        exact = exact & better if (exact & better).any() else exact
    return exact


def _evidence(matches: Matches, output: ReaderOutput) -> dict[int, Evidence]:
    is_joined = np.array([passage.kind == "joined" for passage in matches.passages])
    weightiest, last = (output.weights - is_joined).argmax(axis=1).tolist(), last_message(matches.passages)
    found, exact = {}, output.exact.tolist()
    for number, (reply, place) in enumerate(zip(matches.replies, matches.places.tolist(), strict=True)):
        was_read = number < len(exact)
        passage = matches.passages[weightiest[number]] if was_read and not exact[number] else last
        questions = matches.faq.answers[place].questions
        question = questions[passage.match.nearest[place]] if questions else None
        found[reply.key] = Evidence(matches.turns[passage.turn], question, was_read and exact[number])
    return found
