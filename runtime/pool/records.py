"""What the four steps of a reply hand to each other."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..results import Reply
from .faq import Evidence, Matches
from .store import StoredReply, Subset
from .suggest.look_alikes import LookAlikes
from .suggest.signals import Shortlist


class Retrieved(NamedTuple):
    """What each scorer found; None from one that has nothing in this pool."""

    allowed: Subset  # the replies that may be given
    matches: Matches | None  # by example questions
    shortlist: Shortlist | None  # by the model and the pool's history


class Scored(NamedTuple):
    """The replies of all scorers in one list. `score` makes it, and `correct` returns a changed copy."""

    retrieved: Retrieved
    replies: list[StoredReply]  # in the order of retrieval
    probabilities: np.ndarray  # they add up to 1 less the chance that no reply is right
    offset: float  # a reply's score is this plus the log of its probability
    evidence: Mapping[int, Evidence]  # by key, for the replies that example questions speak for
    look_alikes: LookAlikes | None  # None unless some of the replies are mined


class Selected(NamedTuple):
    replies: list[Reply]  # best first
    considered: list[StoredReply]  # for evaluation, in the order of retrieval
