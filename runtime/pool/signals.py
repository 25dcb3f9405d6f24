"""What speaks for a reply, in a pool that is ranked by its model and its history.

To add a signal, write a function from a `Shortlist` to one number for each reply, and list it in `SIGNALS` with its
default weight. Calibration then fits it, and stores it under the function's name.
"""

import math
import re

import numpy as np
from numpy.typing import ArrayLike

from matcher.runtime.checks import describe
from matcher.runtime.errors import InputError
from matcher.runtime.pool.choice import CEILING, Signal
from matcher.runtime.pool.shortlist import Shortlist
from matcher.runtime.text.messages import ASSISTANT, USER
from matcher.runtime.threads.products import product

_DIGIT = re.compile(r"\d")
_UNRELATED = 0.3  # the cosine of two questions that share no more than their form
_REPEATS = 0.5  # the cosine from which a reply begins to repeat a turn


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
    """Near 0 for a pool's usual conversations, so that strangers can be silenced at no cost to those."""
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

# Format 1 stored a calibration as a list, in this order.
_FORMAT_1 = (
    *("logit", "log_share", "keyword_likeness", "question_likeness", "sent_before", "used_once"),
    *("none", "unknown_message", "unknown_conversation", "stranger", CEILING),
)


def default_weights() -> dict[str, float]:
    return {signal.name: signal.default for signal in SIGNALS} | {CEILING: 1.0}


def read_weights(stored: object) -> dict[str, float]:
    """A calibration by name, from a pool, an export or a model of any format. Raises InputError if it is none."""
    if isinstance(stored, list) and len(stored) == len(_FORMAT_1):
        stored = dict(zip(_FORMAT_1, stored, strict=True))
    if not isinstance(stored, dict) or not all(_is_weight(*entry) for entry in stored.items()):
        raise InputError(f"a calibration must hold weights as an export writes them, not {describe(stored)}")
    return {name: float(weight) for name, weight in stored.items()}


def _is_weight(name: object, weight: object) -> bool:
    if not isinstance(name, str) or isinstance(weight, bool) or not isinstance(weight, int | float):
        return False
    return 0 < weight <= 1 if name.endswith(CEILING) else abs(weight) < 1e6 and math.isfinite(weight)


def _repeats(shortlist: Shortlist, speaker: int) -> ArrayLike:
    if shortlist.meanings is None or shortlist.turn_meanings is None:
        return 0
    said = shortlist.turn_meanings[[turn.speaker == speaker for turn in shortlist.turns]]
    return product(shortlist.meanings, said.T).max(axis=1, initial=_REPEATS) - _REPEATS
