"""The trained model against the model that it started from, and against TF-IDF, on the validation groups."""

import logging
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from matcher.data.records import Group
from matcher.evaluation.comparison import conversations_of, mean_difference
from matcher.evaluation.metrics import METRICS
from matcher.evaluation.ranking import metric_table
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.threads.workers import usable_cpus

logger = logging.getLogger(__name__)

_RECALL, _MRR = METRICS.index("recall@1"), METRICS.index("mrr")
_ROUNDING = 1e-9
_BATCH_SIZE = 64
# A gain over TF-IDF of this size needs no significance test: a few held-out chats would fail it at any gain.
_CLEAR_GAIN = 0.1


def measure_folder(folder: ModelFolder, groups: Sequence[Group]) -> np.ndarray:
    """A model's metrics [groups, METRICS], as `matcher evaluate` finds them."""
    max_turns, scores = folder.manifest.max_turns, []
    with closing(Engine(folder, Device(), usable_cpus())) as engine:
        for start in range(0, len(groups), _BATCH_SIZE):
            jobs = [Job(group.turns[-max_turns:], group.candidates) for group in groups[start : start + _BATCH_SIZE]]
            scores += [scored.scores for scored in engine.answer(jobs)]
    return metric_table(groups, scores)


def training_wins(trained: np.ndarray, base: np.ndarray, name: str) -> bool:
    """Whether the trained model is no worse than the base model `name`, by recall@1 and by MRR. It logs the result."""
    after, before = trained.mean(axis=0), base.mean(axis=0)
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
    if gain.low <= 0 and gain.mean < _CLEAR_GAIN:
        logger.warning(
            "on validation, the model is no better than TF-IDF%s: recall@1 is %.3f against %.3f; "
            "give it more chats or more minutes before you rely on it",
            *(" by more than chance" if gain.mean > 0 else "", own.mean(), theirs.mean()),
        )
