"""From retrieved replies to probabilities.

Each reply's score is a weighted sum of its features. They compete in one softmax, together with the answer that none
is right, whose score grows with the share of the conversation that the pool has never seen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.calibration import minimise

# A text that logs hold only once is mostly someone's own wording, and recurs less than its share suggests.
REPLY_FEATURES = ("logit", "log share of uses", "keyword likeness", "question likeness", "sent before", "used once")
NONE_FEATURES = ("constant", "unknown share of the last message", "of the conversation", "its fourth power")
# Where fitting starts, and what a feature keeps if the data says nothing of it.
DEFAULT_WEIGHTS = (1.0, 0.8, 3.0, 12.0, 0.0, 0.0, -1.5, 3.0, 8.0, 3.0)
# For replies with example questions and no history: the model has not seen their subject, and earlier turns mislead it.
CANNED_WEIGHTS = (0.25, 0.8, 10.0, 15.0, 0.0, 0.0, 0.5, 1.5, 0.0, 0.0)
_PULL = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.3, 3.0, 3.0, 0.1])


class Features(NamedTuple):
    replies: np.ndarray  # [replies, REPLY_FEATURES]
    none: np.ndarray  # [NONE_FEATURES]

    def as_stranger(self) -> "Features":
        """The same shortlist for a conversation with no word that the pool knows."""
        return Features(self.replies * [1, 1, 0, 0, 0, 1], none_features(1, 1))

    def design(self) -> np.ndarray:
        """One row for each reply and a last one for none, over all the weights."""
        rows = np.zeros((len(self.replies) + 1, len(DEFAULT_WEIGHTS)))
        rows[:-1, : len(REPLY_FEATURES)], rows[-1, len(REPLY_FEATURES) :] = self.replies, self.none
        return rows


def none_features(unknown_last: float, unknown_all: float) -> np.ndarray:
    """The power is near 0 for a pool's usual conversations, so strangers can be silenced at no cost to those."""
    return np.array([1, unknown_last, unknown_all, unknown_all**4])


def choose(features: Features, weights: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Each reply's score and probability."""
    scores = features.design() @ weights
    return scores[:-1], np.exp(scores - np.logaddexp.reduce(scores))[:-1]


def fit_weights(cases: Sequence[tuple[Features, int | None]], prior: Sequence[float] = DEFAULT_WEIGHTS) -> list[float]:
    """The likeliest weights, given where each case's right reply stands, or None if it was not retrieved."""
    designs = [features.design() for features, _ in cases]
    rows, sizes = np.concatenate(designs), np.array([len(design) for design in designs])
    starts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(cases)), sizes)
    chosen = sum(design[-1 if right is None else right] for design, (_, right) in zip(designs, cases, strict=True))

    def loss(weights: np.ndarray) -> float:
        totals = np.logaddexp.reduceat(rows @ weights, starts)
        return float(totals.sum() - chosen @ weights + _PULL @ np.square(weights - prior) / 2)

    def slopes(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = rows @ weights
        weighted = rows * np.exp(scores - np.logaddexp.reduceat(scores, starts)[owners])[:, None]
        means = np.add.reduceat(weighted, starts)
        gradient = means.sum(axis=0) - chosen + _PULL * (weights - prior)
        return gradient, weighted.T @ rows - means.T @ means + np.diag(_PULL)

    return minimise(loss, slopes, np.array(prior)).tolist()
