"""From signals to probabilities, and how to fit their weights.

Each reply's score is a weighted sum of its signals. The replies compete in one softmax with the answer that none is
right, which has signals of its own. A last weight, the ceiling, bounds their probabilities: however well a reply fits,
it is sometimes not the one.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..calibration import minimise, sigmoid
from ..checks import describe
from ..errors import InputError

Found = TypeVar("Found", bound=Sized)  # what signals read; its length is the number of replies
Weights = Mapping[str, float]

CEILING = "ceiling"
_CEILING_LOG_ODDS, _CEILING_PULL = 3.0, 0.3  # where its fitting starts, and how firmly it is held there
# Format 1 stored a calibration as a list, in this order.
_FORMAT_1 = (
    *("logit", "log_share", "keyword_likeness", "question_likeness", "sent_before", "used_once"),
    *("none", "unknown_message", "unknown_conversation", "stranger", CEILING),
)


@dataclass(frozen=True)
class Signal(Generic[Found]):
    """One number for each reply, or with `for_none`, one number for the answer that none is right.

    Its weight is stored under the name of `measure`. Fitting starts at `default`, and `pull` holds it near there.
    """

    measure: Callable[[Found], ArrayLike]
    default: float = 0.0
    pull: float = 1.0
    for_none: bool = False

    @property
    def name(self) -> str:
        return self.measure.__name__


class Case(NamedTuple):
    """One conversation to fit on."""

    features: np.ndarray  # [replies + 1, signals]
    credit: np.ndarray  # [replies], from 0 to 1: how far each is the right one. All are 0 if none is.


class Choice(NamedTuple):
    probabilities: np.ndarray
    offset: float  # a reply's score is this plus the log of its probability


def measure(signals: Sequence[Signal[Found]], found: Found) -> np.ndarray:
    """A row for each reply and a last one for none, with a column for each signal."""
    features = np.zeros((len(found) + 1, len(signals)))
    for column, signal in enumerate(signals):
        features[-1 if signal.for_none else slice(-1), column] = signal.measure(found)
    return features


def choose(signals: Sequence[Signal[Found]], features: np.ndarray, weights: Weights) -> Choice:
    scores = features.dot([weights[signal.name] for signal in signals])
    offset = float(np.logaddexp.reduce(scores)) - math.log(weights[CEILING])
    return Choice(np.exp(scores[:-1] - offset), offset)


def fit_weights(signals: Sequence[Signal[Found]], cases: Sequence[Case], start: Weights) -> dict[str, float]:
    """The likeliest weights for the cases. With few cases, they stay near `start`."""
    rows = np.concatenate([case.features for case in cases])
    sizes = np.array([len(case.features) for case in cases])
    starts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(cases)), sizes)
    missed = np.array([1 - case.credit.max(initial=0) for case in cases])
    credit = np.concatenate([np.append(case.credit, none) for case, none in zip(cases, missed, strict=True)])
    prior = np.array([*(start[signal.name] for signal in signals), _CEILING_LOG_ODDS])
    pull = np.array([*(signal.pull for signal in signals), _CEILING_PULL])

    def likelihoods(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Each row's share of its softmax, each case's likelihood, and the ceiling."""
        scores = rows @ point[:-1]
        powers = np.exp(scores - np.maximum.reduceat(scores, starts)[owners])
        shares, ceiling = powers / np.add.reduceat(powers, starts)[owners], float(sigmoid(point[-1]))
        return shares, ceiling * np.add.reduceat(shares * credit, starts) + (1 - ceiling) * missed + 1e-300, ceiling

    def loss(point: np.ndarray) -> float:
        return float(pull @ np.square(point - prior) / 2 - np.log(likelihoods(point)[1]).sum())

    def slopes(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curvature is that of expectation–maximisation, which is always positive."""
        shares, likelihood, ceiling = likelihoods(point)
        posterior = ceiling * shares * credit / likelihood[owners]
        by_softmax = np.add.reduceat(posterior, starts)  # as against through the ceiling
        weighted = rows * shares[:, None]
        means, curvature = np.add.reduceat(weighted, starts), np.diag(pull)
        curvature[:-1, :-1] += (weighted.T * by_softmax[owners]) @ rows - (means.T * by_softmax) @ means
        curvature[-1, -1] += len(cases) * ceiling * (1 - ceiling)
        gradient = np.append(by_softmax @ means - posterior @ rows, (ceiling - by_softmax).sum())
        return gradient + pull * (point - prior), curvature

    *fitted, ceiling = minimise(loss, slopes, prior, tolerance=1e-3)
    named = {signal.name: float(weight) for signal, weight in zip(signals, fitted, strict=True)}
    return named | {CEILING: float(sigmoid(ceiling))}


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
