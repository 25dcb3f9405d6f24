"""Scoring: from a conversation's matches to a probability for each canned reply, and what decided for it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ...text.messages import USER, Turn
from ..softmax import CEILING, Signal, Weights, choose, measure, read_weights
from ..store import View
from .inputs import SHORTLIST, build_inputs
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
    weights: np.ndarray  # [passages, replies]
    exact: list[int]  # the places in the shortlist of those that have the question which the user has just asked


def logit(logits: np.ndarray) -> np.ndarray:
    return logits


def silence(logits: np.ndarray) -> float:
    return 1


# The defaults leave the reader's probabilities as they are. A calibration makes them sharper, flatter or more cautious.
SIGNALS: list[Signal[np.ndarray]] = [Signal(logit, default=1, pull=10), Signal(silence, pull=1, for_none=True)]
DEFAULT_WEIGHTS = {signal.name: signal.default for signal in SIGNALS} | {CEILING: 1.0}


def score(view: View, matches: Matches) -> tuple[np.ndarray, Mapping[int, Evidence]]:
    """The replies' probabilities, and by their keys what decided for each."""
    output = run_reader(matches)
    weights = view.cached("reader weights", lambda: _calibrated_weights(view))
    probabilities = choose(SIGNALS, measure(SIGNALS, output.logits), weights).probabilities
    if output.exact:
        probabilities *= 1 - _EXACT
        probabilities[output.exact] += _EXACT / len(output.exact)
    if unread := len(matches.replies) - matches.shortlisted:  # they keep their rough order, below all that were read
        probabilities = np.concatenate([probabilities, probabilities.min() / 2 / np.arange(2, unread + 2) ** 2])
    return probabilities, _EvidenceByKey(matches, output)


def run_reader(matches: Matches) -> ReaderOutput:
    inputs = build_inputs(matches.faq, matches.passages, matches.places[:SHORTLIST])
    logits, weights = shipped_reader().run(inputs)
    return ReaderOutput(logits, weights, _asked_exactly(matches, logits))


def as_calibration(weights: Weights) -> dict[str, float]:
    return {_PREFIX + name: weight for name, weight in weights.items()}


def _calibrated_weights(view: View) -> Weights:
    stored = read_weights(view.calibration())
    return {name: stored.get(_PREFIX + name, default) for name, default in DEFAULT_WEIGHTS.items()}


def _asked_exactly(matches: Matches, logits: np.ndarray) -> list[int]:
    """A stored question wins as it stands. After earlier messages, only if the reader takes it for the request.

    "Thank you" may be a stored question, and yet only follow a request that still waits.
    """
    last = last_message(matches.passages)
    asked = matches.faq.by_question.get(last.match.wording.plain)
    if not asked or last.speaker != USER:
        return []
    exact = [number for number, place in enumerate(matches.places[:SHORTLIST]) if place in asked]
    if sum(turn.speaker == USER for turn in matches.turns) > 1 and logits.argmax() not in exact:
        return []
    # Of replies that share the words, those that have them to the letter win; and then those that may be given.
    questions = {number: matches.faq.answers[matches.places[number]].questions for number in exact}
    exact = [number for number in exact if last.text.strip() in map(str.strip, questions[number])] or exact
    return [number for number in exact if matches.is_allowed[number]] or exact


class _EvidenceByKey(Mapping[int, Evidence]):
    """It is worked out when it is asked for, which is mostly for one reply or none."""

    def __init__(self, matches: Matches, output: ReaderOutput) -> None:
        self._matches, self._output = matches, output
        self._numbers = {reply.key: number for number, reply in enumerate(matches.replies)}

    def __getitem__(self, key: int) -> Evidence:
        matches, number = self._matches, self._numbers[key]
        passage, is_exact = last_message(matches.passages), number in self._output.exact
        if number < SHORTLIST and not is_exact:
            weights = zip(self._output.weights[:, number].tolist(), matches.passages, strict=True)
            _, passage = max(weights, key=lambda pair: pair[0] - (pair[1].kind == "joined"))
        question = matches.faq.nearest_question(passage.match, matches.places[number])
        return Evidence(matches.turns[passage.turn], question, is_exact)

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)
