"""From retrieved replies to probabilities.

Each reply's score is a weighted sum of its features. They compete in one softmax, together with the answer that none
is right, whose score grows with the share of the conversation that the pool has never seen. The last weight is a
ceiling on their probabilities: however well a reply fits, agents sometimes write their own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.calibration import minimise, sigmoid

# A text that logs hold only once is mostly someone's own wording, and recurs less than its share suggests.
REPLY_FEATURES = ("logit", "log share of uses", "keyword likeness", "question likeness", "sent before", "used once")
NONE_FEATURES = ("constant", "unknown share of the last message", "of the conversation", "its fourth power")
# Where fitting starts, and what a feature keeps if the data says nothing of it.
DEFAULT_WEIGHTS = (1.0, 0.8, 3.0, 12.0, 0.0, 0.0, -1.5, 3.0, 8.0, 3.0, 1.0)
# For replies with example questions and no history: the model has not seen their subject, and earlier turns mislead it.
CANNED_WEIGHTS = (0.25, 0.8, 10.0, 15.0, 0.0, 0.0, 0.5, 1.5, 0.0, 0.0, 1.0)
_PULL = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.3, 3.0, 3.0, 0.1, 0.3])
_CEILING_LOG_ODDS = 3.0  # where its fitting starts


class Features(NamedTuple):
    replies: np.ndarray  # [replies, REPLY_FEATURES]
    none: np.ndarray  # [NONE_FEATURES]

    def as_stranger(self) -> "Features":
        """The same shortlist for a conversation with no word that the pool knows."""
        return Features(self.replies * [1, 1, 0, 0, 0, 1], none_features(1, 1))

    def design(self) -> np.ndarray:
        """One row for each reply and a last one for none, over all the weights but the ceiling."""
        rows = np.zeros((len(self.replies) + 1, len(DEFAULT_WEIGHTS) - 1))
        rows[:-1, : len(REPLY_FEATURES)], rows[-1, len(REPLY_FEATURES) :] = self.replies, self.none
        return rows


def none_features(unknown_last: float, unknown_all: float) -> np.ndarray:
    """The power is near 0 for a pool's usual conversations, so strangers can be silenced at no cost to those."""
    return np.array([1, unknown_last, unknown_all, unknown_all**4])


def choose(features: Features, weights: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Each reply's score and probability."""
    scores = features.design() @ weights[:-1]
    return scores[:-1], weights[-1] * np.exp(scores - np.logaddexp.reduce(scores))[:-1]


def fit_weights(cases: Sequence[tuple[Features, int | None]]) -> list[float]:
    """The likeliest weights, given where each case's right reply stands, or None if it was not retrieved."""
    designs = [features.design() for features, _ in cases]
    rows, sizes = np.concatenate(designs), np.array([len(design) for design in designs])
    starts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(cases)), sizes)
    chosen = np.array([own[-1 if right is None else right] for own, (_, right) in zip(designs, cases, strict=True)])
    found, prior = np.array([right is not None for _, right in cases]), [*DEFAULT_WEIGHTS[:-1], _CEILING_LOG_ODDS]

    def log_odds(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's log probability; each outcome's log odds through the softmax, and through own words too."""
        scores = rows @ point[:-1]
        totals = np.logaddexp.reduceat(scores, starts)
        direct = chosen @ point[:-1] - totals + point[-1]
        return scores - totals[owners], direct, np.where(found, direct, np.logaddexp(direct, 0))

    def loss(point: np.ndarray) -> float:
        return float((np.logaddexp(point[-1], 0) - log_odds(point)[2]).sum() + _PULL @ np.square(point - prior) / 2)

    def slopes(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curvature is that of expectation–maximisation, which is always positive."""
        log_chances, direct, either = log_odds(point)
        shares, ceiling = np.exp(direct - either), sigmoid(point[-1])
        weighted = rows * np.exp(log_chances)[:, None]
        means, curvature = np.add.reduceat(weighted, starts), np.diag(_PULL)
        curvature[:-1, :-1] += (weighted.T * shares[owners]) @ rows - (means.T * shares) @ means
        curvature[-1, -1] += len(cases) * ceiling * (1 - ceiling)
        return np.append(shares @ (means - chosen), (ceiling - shares).sum()) + _PULL * (point - prior), curvature

    best = minimise(loss, slopes, np.array(prior))
    return [*best[:-1].tolist(), float(sigmoid(best[-1]))]
