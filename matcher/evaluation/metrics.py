"""Ranking metrics. A tie counts as its expected value under a random order, so a constant model scores as chance."""

from collections.abc import Sequence
from math import comb

import numpy as np

METRICS = ("recall@1", "recall@2", "recall@5", "map", "mrr", "p@1", "r2@1")


def is_scorable(labels: Sequence[int]) -> bool:
    return 0 < sum(labels) < len(labels)


def group_metrics(scores: np.ndarray, labels: Sequence[int]) -> list[float]:
    """METRICS for one group that has both a right and a wrong reply."""
    right = np.asarray(labels, bool)
    _, tie, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(tie, weights=right).astype(int)
    at_rank = np.repeat(hits / sizes, sizes)  # the chance that each rank holds a right reply
    precision, reciprocal, above, found = 0.0, 0.0, 0, 0
    for size, hit in zip(sizes.tolist(), hits.tolist(), strict=True):
        if hit:
            places = np.arange(size)
            before = found + places * (hit - 1) / max(size - 1, 1)
            precision += hit / size * ((before + 1) / (above + places + 1)).sum()
        if hit and not found:
            ways = comb(size, hit)
            reciprocal = sum(comb(size - at - 1, hit - 1) / ways / (above + at + 1) for at in range(size - hit + 1))
        above, found = above + size, found + hit
    recalls = [float(at_rank[:k].sum() / found) for k in (1, 2, 5)]
    first_right, first_wrong = scores[right][0], scores[~right][0]
    pairwise = 0.5 if first_right == first_wrong else float(first_right > first_wrong)
    return [*recalls, float(precision / found), reciprocal, float(at_rank[0]), pairwise]


def confidence_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% Wilson interval of a mean of values in 0..1. It is conservative for values that are not 0 or 1."""
    count, mean, z = len(values), float(np.mean(values)), 1.96
    middle = (mean + z * z / (2 * count)) / (1 + z * z / count)
    half = z * (max(mean * (1 - mean), 0) / count + z * z / (4 * count * count)) ** 0.5 / (1 + z * z / count)
    return max(0.0, middle - half), min(1.0, middle + half)


def calibration_error(probabilities: np.ndarray, labels: np.ndarray, bins: int = 10) -> float:
    """Expected calibration error: the gap between stated and true shares, over bins of equal width."""
    which = np.minimum((probabilities * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, weights=probabilities - labels)).sum() / len(labels))
