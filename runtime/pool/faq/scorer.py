"""From a conversation to a probability for each canned reply.

retrieve   passages.py cuts the conversation up, matching.py matches each passage with every reply, and inputs.py
           ranks the replies roughly
score      inputs.py matches the first few word by word, and the reader in network.py weighs all those matches
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ...text.messages import USER, Turn
from ..conversation import cleaned
from ..request import Request
from ..softmax import CEILING, Signal, Weights, choose, measure, read_weights
from ..store import StoredReply, Subset, View
from .answers import Answer
from .inputs import SHORTLIST, build_inputs, rank_replies
from .loading import solved_for
from .matching import OVERLAP, Faq
from .network import shipped_reader
from .passages import MOST_TURNS, Passage, read_passages

_EXACT = 0.98  # the probability of a stored question's reply
_PREFIX = "reader."  # of the names under which a calibration stores the weights of `SIGNALS`


class Matches(NamedTuple):
    """The first `read` replies go to the reader. Any others only fill a long list."""

    faq: Faq
    turns: Sequence[Turn]
    passages: list[Passage]
    places: np.ndarray  # of the replies, among the FAQ's answers
    replies: list[StoredReply]
    is_allowed: np.ndarray
    read: int


class Evidence(NamedTuple):
    """What decided for a reply."""

    turn: Turn  # the message that the reader weighed most
    question: str | None  # the reply's question that is nearest to it
    is_exact: bool  # whether the user has just asked that very question


class Reading(NamedTuple):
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


def retrieve(view: View, request: Request, allowed: Subset) -> Matches | None:
    turns = cleaned(request.turns[-MOST_TURNS:])
    if view.has_uses() and view.priors().has_history:  # which knows better what an agent says after the request
        turns = tuple(takewhile(lambda turn: turn.speaker == USER, turns[::-1]))[::-1] or turns[-1:]
    solved = solved_for(view, turns, allowed, request.top_k)
    if solved is None:
        return None
    passages = read_passages(solved.faq, turns)
    order = rank_replies(passages).tolist()
    if request.keywords_only:
        overlaps = np.max([passage.match.scores[OVERLAP] for passage in passages], axis=0)
        order = [place for place in order if overlaps[place] > 0]
    asked = solved.faq.asking.get(_last_message(passages).match.wording.plain, [])[:SHORTLIST]
    order = list(dict.fromkeys(asked + order))

    excluded, among = set(allowed.excluded), None if allowed.among is None else set(allowed.among)
    found: dict[int, tuple[int, bool]] = {}  # by a reply's key: its place, and whether it is allowed
    wanted = request.top_k
    for place in order:
        twins = solved.keys[place]
        own = [key for key in twins if key not in excluded and (among is None or key in among)]
        if len(found) < SHORTLIST or own:
            found[(own or twins)[0]] = place, bool(own)
            wanted -= bool(own)
        if len(found) >= SHORTLIST and wanted <= 0:
            break
    replies = view.replies(list(found))
    if not replies:
        return None
    places, is_allowed = map(np.array, zip(*(found[reply.key] for reply in replies), strict=True))
    return Matches(solved.faq, turns, passages, places, replies, is_allowed, min(SHORTLIST, len(replies)))


def score(view: View, matches: Matches) -> tuple[np.ndarray, dict[int, Evidence]]:
    """The replies' probabilities, and by their keys what decided for each."""
    reading = read(matches)
    weights = view.cached("reader weights", lambda: _calibrated_weights(view))
    probabilities = choose(SIGNALS, measure(SIGNALS, reading.logits), weights).probabilities
    if reading.exact.any():
        probabilities = (1 - _EXACT) * probabilities + _EXACT * reading.exact / reading.exact.sum()
    # The replies that were not read keep their rough order, below all that were.
    unread = probabilities.min() / 2 / np.arange(2, len(matches.replies) - matches.read + 2) ** 2
    evidence = {reply.key: _evidence(matches, reading, number) for number, reply in enumerate(matches.replies)}
    return np.concatenate([probabilities, unread]), evidence


def read(matches: Matches) -> Reading:
    logits, weights = shipped_reader().run(build_inputs(matches.faq, matches.passages, matches.places[: matches.read]))
    return Reading(logits[:-1].astype(np.float64) - logits[-1], weights, _asked_exactly(matches, logits[:-1].argmax()))


def as_calibration(weights: Weights) -> dict[str, float]:
    return {_PREFIX + name: weight for name, weight in weights.items()}


def _calibrated_weights(view: View) -> Weights:
    stored = read_weights(view.revision.calibration or {})
    return {name: stored.get(_PREFIX + name, default) for name, default in DEFAULT_WEIGHTS.items()}


def _asked_exactly(matches: Matches, likeliest: np.intp) -> np.ndarray:
    """A stored question wins as it stands. After earlier messages, only if the reader takes it for the request.

    "Thank you" may be a stored question, and yet only follow a request that still waits.
    """
    last, answers = _last_message(matches.passages), matches.faq.answers
    places = matches.places[: matches.read]
    exact = np.isin(places, matches.faq.asking.get(last.match.wording.plain, []))
    follows_others = sum(turn.speaker == USER for turn in matches.turns) > 1
    if last.speaker != USER or not exact.any() or (follows_others and not exact[likeliest]):
        return np.zeros(len(places), bool)
    # Of replies that share the words, those that have them to the letter win; and then those that may be given.
    to_the_letter = np.array([last.text.strip() in map(str.strip, answers[place].questions) for place in places])
    for better in (to_the_letter, matches.is_allowed[: matches.read]):
        exact = exact & better if (exact & better).any() else exact
    return exact


def _evidence(matches: Matches, reading: Reading, number: int) -> Evidence:
    is_exact = number < matches.read and bool(reading.exact[number])
    passage = _last_message(matches.passages)
    if number < matches.read and not is_exact:
        weighed = zip(matches.passages, reading.weights[number].tolist(), strict=True)
        passage, _ = max(weighed, key=lambda pair: (pair[0].kind != "joined", pair[1]))
    place = matches.places[number]
    answer: Answer = matches.faq.answers[place]
    question = answer.questions[passage.match.nearest[place]] if answer.questions else None
    return Evidence(matches.turns[passage.turn], question, is_exact)


def _last_message(passages: Sequence[Passage]) -> Passage:
    return next(passage for passage in reversed(passages) if passage.kind == "message")
