"""Scoring a shortlist: each reply's score is a weighted sum of signals.

To add a signal, write a function from a `Shortlist` to one number for each reply, and list it in `SIGNALS` with its
default weight. Calibration then fits it, and stores it under the function's name.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...graphs.products import products
from ...text.messages import ASSISTANT, USER, Turn
from ..keywords import Hit, Query
from ..softmax import CEILING, Choice, Signal, Weights, choose, measure, read_weights
from ..store import StoredReply, View

_DIGIT = re.compile(r"\d")
_UNRELATED = 0.3  # the cosine of two questions that share no more than their form
_REPEATS = 0.5  # the cosine from which a reply begins to repeat a turn


@dataclass(frozen=True)
class Shortlist:
    """The retrieved replies, with all that a signal may read. Each array has an entry for each reply."""

    turns: tuple[Turn, ...]
    query: Query
    hits: list[Hit]
    replies: list[StoredReply]  # in the order of retrieval
    logits: np.ndarray  # the model's; estimated from the vector score where `ranked` is false
    ranked: np.ndarray
    log_shares: np.ndarray  # of all uses
    keyword_matches: np.ndarray  # from 0 to 1, with the last message
    question_cosines: np.ndarray  # of the last message with the nearest example question
    sent: frozenset[str]  # the digests of the assistant's turns
    unknown_last: float  # the share of the last message that the pool has never seen, by weight
    unknown_all: float  # the same, of the whole conversation
    has_uses: bool  # whether chats have used any reply of the pool
    # Unit vectors of what the replies and the turns mean. Both are None unless the model knows meanings.
    meanings: np.ndarray | None = None
    turn_meanings: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.replies)

    def as_out_of_scope(self) -> "Shortlist":
        """The same replies, for a conversation with no word that the pool knows."""
        zeros = np.zeros(len(self))
        return replace(
            self, keyword_matches=zeros, question_cosines=zeros, sent=frozenset(), unknown_last=1, unknown_all=1
        )


def logit(shortlist: Shortlist) -> ArrayLike:
    return shortlist.logits


def log_share(shortlist: Shortlist) -> ArrayLike:
    return shortlist.log_shares


def keyword_likeness(shortlist: Shortlist) -> ArrayLike:
    return shortlist.keyword_matches


def question_likeness(shortlist: Shortlist) -> ArrayLike:
    return np.maximum(0, shortlist.question_cosines - _UNRELATED)


def own_text_likeness(shortlist: Shortlist) -> ArrayLike:
    """With no chats to go by, what a reply says is the best guide to what it answers."""
    if shortlist.has_uses or shortlist.meanings is None or shortlist.turn_meanings is None:
        return 0
    return np.maximum(0, shortlist.meanings @ shortlist.turn_meanings[-1] - _UNRELATED)


def sent_before(shortlist: Shortlist) -> ArrayLike:
    return [reply.digest in shortlist.sent for reply in shortlist.replies]


def used_once(shortlist: Shortlist) -> ArrayLike:
    """A text that logs hold only once is mostly someone's own wording, and recurs less than its share suggests."""
    return [reply.count == 1 and not reply.canned for reply in shortlist.replies]


def number_used_once(shortlist: Shortlist) -> ArrayLike:
    """A sum or a date that was sent only once was mostly true of one customer alone."""
    return [reply.count == 1 and not reply.canned and bool(_DIGIT.search(reply.text)) for reply in shortlist.replies]


def not_ranked(shortlist: Shortlist) -> ArrayLike:
    return ~shortlist.ranked


def repeats_assistant(shortlist: Shortlist) -> ArrayLike:
    """The assistant has said this already, in any words."""
    return _repeats(shortlist, ASSISTANT)


def repeats_user(shortlist: Shortlist) -> ArrayLike:
    return _repeats(shortlist, USER)


def none(shortlist: Shortlist) -> float:
    return 1


def unknown_message(shortlist: Shortlist) -> float:
    return shortlist.unknown_last


def unknown_conversation(shortlist: Shortlist) -> float:
    return shortlist.unknown_all


def stranger(shortlist: Shortlist) -> float:
    """Near 0 for a pool's usual conversations, so that out-of-scope ones can be silenced at no cost to those."""
    return shortlist.unknown_all**4


SIGNALS: list[Signal[Shortlist]] = [
    Signal(logit, default=1.0),
    Signal(log_share, default=0.8),
    Signal(keyword_likeness, default=3.0),
    Signal(question_likeness, default=12.0),
    Signal(own_text_likeness, default=12.0),
    Signal(sent_before),
    Signal(used_once),
    Signal(number_used_once, default=-1.0, pull=10.0),
    Signal(not_ranked),
    Signal(repeats_assistant, default=-2.0, pull=0.3),
    Signal(repeats_user, pull=0.3),
    Signal(none, default=-1.5, pull=0.3, for_none=True),
    Signal(unknown_message, default=3.0, pull=3.0, for_none=True),
    Signal(unknown_conversation, default=8.0, pull=3.0, for_none=True),
    Signal(stranger, default=3.0, pull=0.1, for_none=True),
]


def default_weights() -> dict[str, float]:
    return {signal.name: signal.default for signal in SIGNALS} | {CEILING: 1.0}


def score(view: View, shortlist: Shortlist) -> Choice:
    return choose(SIGNALS, measure(SIGNALS, shortlist), weights_of(view))


def weights_of(view: View) -> Weights:
    return view.cached("signal weights", lambda: _weights(view))


def _weights(view: View) -> Weights:
    """The pool's own calibration, or else the model's, or else the defaults."""
    weights = default_weights() | read_weights(view.engine.manifest.pool_calibration or {})
    stored = read_weights(view.calibration())
    if stored.keys() & weights.keys():  # a signal that is newer than the calibration must not upset it
        weights = dict.fromkeys(weights, 0.0) | {CEILING: 1.0}
    return weights | stored


def _repeats(shortlist: Shortlist, speaker: int) -> ArrayLike:
    if shortlist.meanings is None or shortlist.turn_meanings is None:
        return 0
    said = shortlist.turn_meanings[[turn.speaker == speaker for turn in shortlist.turns]]
    return products(said, shortlist.meanings).max(axis=0, initial=_REPEATS) - _REPEATS
