"""Two models on the same groups: how they differ, and whether that is more than chance."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from matcher.data.conversations import conversation_keys
from matcher.data.records import Group
from matcher.evaluation.metrics import METRICS
from matcher.evaluation.ranking import means
from matcher.evaluation.saved_files import read_saved, write_saved

FORMAT_VERSION = 1
_Z = 1.96
_DIGITS = 6  # that a saved file keeps


class Difference(NamedTuple):
    """A mean difference, and its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """The model against another, whose `fingerprint` and `metrics` these are.

    `differences` are the model's metrics minus the other's. `verdict` is "better", "worse" or "within chance", by the
    interval of recall@1.
    """

    fingerprint: str
    metrics: dict[str, float]
    differences: dict[str, Difference]
    verdict: str


class Results(NamedTuple):
    """What a comparison needs of one model."""

    fingerprint: str
    table: np.ndarray  # [groups, METRICS]


def compare_results(groups: Sequence[Group], own: np.ndarray, other: Results) -> Comparison:
    chats = conversations_of(groups)
    gains = (own.round(_DIGITS) - other.table.round(_DIGITS)).T
    differences = {name: mean_difference(gain, chats) for name, gain in zip(METRICS, gains, strict=True)}
    first = differences["recall@1"]
    verdict = "better" if first.low > 0 else "worse" if first.high < 0 else "within chance"
    return Comparison(other.fingerprint, means(other.table), differences, verdict)


def conversations_of(groups: Sequence[Group]) -> np.ndarray:
    """For each group, the number of its conversation."""
    keys = np.fromiter(map(conversation_keys(groups), groups), np.uint64)
    return np.unique(keys, return_inverse=True)[1]


def mean_difference(gains: np.ndarray, chats: np.ndarray) -> Difference:
    """`gains` are in -1..1. Those of one conversation are correlated, so the error is clustered by conversation."""
    mean, count = float(gains.mean()), int(chats.max()) + 1
    if count < 2:
        return Difference(mean, -1.0, 1.0)
    residuals = np.bincount(chats, gains - mean)
    error = math.sqrt(count / (count - 1) * float(residuals @ residuals)) / len(gains)
    half = _student(count - 1) * error
    return Difference(mean, max(-1.0, mean - half), min(1.0, mean + half))


def save_results(path: Path, groups: Sequence[Group], results: Results) -> None:
    """The file holds no text of the data."""
    columns = dict(zip(METRICS, results.table.T.round(_DIGITS).tolist(), strict=True))
    content = {"fingerprint": results.fingerprint, "data": _digest(groups), "by_group": columns}
    write_saved(path, FORMAT_VERSION, content, indent=None)


def load_results(path: Path, groups: Sequence[Group]) -> Results:
    """Raises `InputError` unless the file was saved from exactly these groups."""
    with read_saved(path, FORMAT_VERSION, "evaluate") as saved:
        table = np.array([saved["by_group"][name] for name in METRICS], float).T
        if saved["data"] != _digest(groups) or len(table) != len(groups):
            raise ValueError("it was saved from other data, or with another --seed")
        return Results(str(saved["fingerprint"]), table)


def _digest(groups: Sequence[Group]) -> str:
    digest = hashlib.sha256()
    for group in groups:
        digest.update(json.dumps([group.turns, group.candidates, group.labels]).encode())
    return digest.hexdigest()[:16]


def _student(freedom: int) -> float:
    """The 97.5% quantile of Student's t: exact for one and two degrees of freedom, and else by its expansion."""
    if freedom <= 2:
        return (12.71, 4.30)[freedom - 1]
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
