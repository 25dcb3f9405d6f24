"""How often each reply is expected before the conversation is known, and how many are worth retrieving."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_NEGLIGIBLE_GAP = 6.0  # a reply that scores this far below the best is 400 times less likely


@dataclass(frozen=True)
class Priors:
    total: float
    floor: float  # the count that a canned reply is given at least, so that it can win without a history
    has_history: bool  # whether chats have used the replies once each, on average

    @classmethod
    def of(cls, groups: Sequence[tuple[int, bool, int]]) -> "Priors":
        """Each group is a count, whether its replies are canned, and how many there are."""
        counts, canned, replies = np.array(groups, float).reshape(-1, 3).T
        # The count of the reply that a typical turn gets.
        floor = float(np.exp((replies * counts) @ np.log(np.maximum(counts, 1)) / max(replies @ counts, 1)))
        total = max(1.0, float(replies @ np.where(canned, np.maximum(counts, floor), counts)))
        return cls(total, floor, bool(replies @ counts >= replies.sum()))

    def log_share(self, counts: np.ndarray, canned: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(counts, np.where(canned, self.floor, 1)) / self.total).astype(np.float32)


class Depth(NamedTuple):
    """How many replies to retrieve. A few hold all the probability if agents keep to a script, or else hundreds."""

    least: int
    most: int

    def for_scores(self, scores: np.ndarray) -> int:
        return max(self.least, int((scores > scores.max(initial=-np.inf) - _NEGLIGIBLE_GAP).sum()))
