"""The trained model against the model that it started from, and against TF-IDF, on the validation groups."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.data.records import Group
from matcher.evaluation.comparison import conversations_of, mean_difference
from matcher.evaluation.metrics import METRICS
from matcher.evaluation.ranking import measure
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.threads.workers import usable_cpus

logger = logging.getLogger(__name__)

_RECALL, _MRR = METRICS.index("recall@1"), METRICS.index("mrr")
_ROUNDING = 1e-9
_PLAIN_GAIN = 0.1  # over TF-IDF. A few held-out chats give so wide an interval that it would hide any gain


class Entrant(NamedTuple):
    folder: ModelFolder
    table: np.ndarray  # [groups, METRICS]


def enter(folder: ModelFolder, groups: Sequence[Group]) -> Entrant:
    """A model's results, as `matcher evaluate` finds them."""
    engine = Engine(folder, Device(), usable_cpus())
    try:
        return Entrant(folder, measure(engine, groups).model)
    finally:
        engine.close()


def training_wins(trained: Entrant, start: Entrant, name: str) -> bool:
    """Whether to publish the trained model: unless it is worse by recall@1 or by MRR. It logs which."""
    after, before = trained.table.mean(axis=0), start.table.mean(axis=0)
    gains = (after - before)[[_RECALL, _MRR]]
    wins = bool(gains.min() > -_ROUNDING)
    figures = (
        f"recall@1 went from {before[_RECALL]:.3f} to {after[_RECALL]:.3f}, "
        f"and MRR from {before[_MRR]:.3f} to {after[_MRR]:.3f}"
    )
    if wins:
        logger.info("publishing the trained model, which is no worse than %s on validation: %s", name, figures)
    else:
        logger.warning("publishing the weights of %s, since training made them worse: on validation, %s", name, figures)
    return wins


def warn_unless_better_than_tfidf(table: np.ndarray, tfidf: np.ndarray, groups: Sequence[Group]) -> None:
    own, theirs = table[:, _RECALL], tfidf[:, _RECALL]
    gain = mean_difference(own - theirs, conversations_of(groups))
    if gain.low <= 0 and gain.mean < _PLAIN_GAIN:
        logger.warning(
            "on validation, the model is no better than TF-IDF%s: recall@1 is %.3f against %.3f; "
            "give it more chats or more minutes before you rely on it",
            *(" by more than chance" if gain.mean > 0 else "", own.mean(), theirs.mean()),
        )
