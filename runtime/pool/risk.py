"""The lowest threshold at which few enough answers are wrong, with a guarantee that holds though it was searched for.

This is Learn then Test (Angelopoulos et al., 2021). Each threshold of a fixed grid has the hypothesis that too many of
its answers are wrong, and an exact binomial test. Wiens's fallback procedure shares the 5% among them: they are tested
from the top down, and one that passes hands its share to the next. So all that pass are right together, with 95%.
"""

import math
from bisect import bisect_left

import numpy as np

CONFIDENCE = 0.95
_PERCENTS = range(99, 0, -1)
# Where a share starts. There are several, since the highest thresholds often have too few answers to pass.
_STARTS = (99, 95, 90, 80, 70, 50)
_MOST_LABELS = 1_000_000


def lowest_threshold(probabilities: np.ndarray, is_wrong: np.ndarray, max_wrong: float, floor: float) -> float | None:
    """From each labelled conversation's first reply. None if no threshold of at least `floor` passes."""
    return _lowest(*_counts(probabilities, is_wrong), max_wrong, floor)


def labels_needed(probabilities: np.ndarray, is_wrong: np.ndarray, max_wrong: float, floor: float) -> int | None:
    """How many labels in all would do, if new ones were like these. None if no number would."""
    answers, wrong = _counts(probabilities, is_wrong)

    def would_pass(labels: int) -> bool:
        scale = labels / len(probabilities)
        return _lowest(np.floor(answers * scale), np.ceil(wrong * scale), max_wrong, floor) is not None

    enough = 2 * len(probabilities)
    while not would_pass(enough):
        enough *= 2
        if enough > _MOST_LABELS:
            return None
    return bisect_left(range(enough), True, max(len(probabilities) + 1, enough // 2), key=would_pass)


def _counts(probabilities: np.ndarray, is_wrong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    answered = probabilities >= np.array(_PERCENTS)[:, None] / 100
    return answered.sum(axis=1), (answered & is_wrong).sum(axis=1)


def _lowest(answers: np.ndarray, wrong: np.ndarray, max_wrong: float, floor: float) -> float | None:
    lowest, share = None, 0.0
    for percent, count, errors in zip(_PERCENTS, answers.tolist(), wrong.tolist(), strict=True):
        if percent / 100 < floor:
            break
        share += (1 - CONFIDENCE) / len(_STARTS) * (percent in _STARTS)
        if share and errors < max_wrong * count and binomial_cdf(int(errors), int(count), max_wrong) <= share:
            lowest = percent / 100
        else:
            share = 0.0
    return lowest


def binomial_cdf(most: int, trials: int, chance: float) -> float:
    counts = np.arange(most)
    ratios = np.log((trials - counts) / (counts + 1) * chance / (1 - chance))  # of each term to the one before
    terms = np.cumsum([trials * math.log1p(-chance), *ratios])
    return float(np.exp(np.logaddexp.reduce(terms)))
