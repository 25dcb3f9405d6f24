"""A model against labelled groups, beside TF-IDF."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from matcher.data.records import Group
from matcher.data.sampling import chat_key, right_replies, sample_groups
from matcher.data.sources import Source
from matcher.evaluation.metrics import METRICS, calibration_error, group_metrics, is_scorable
from matcher.evaluation.progress import Report
from matcher.runtime.engine import Engine
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TRAINED_CHATS
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.tfidf import TfIdf

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcomes:
    """Group by group, for the report and the studies."""

    groups: list[Group]
    skipped: int
    scores: list[np.ndarray]
    model: np.ndarray  # [groups, METRICS]
    baseline: np.ndarray
    calibration_error: float


def read_groups(source: Source, engine: Engine | None = None, seed: int = 0) -> list[Group]:
    """Groups as they stand, and groups of ten made from plain chats."""
    records = list(source)
    if engine:
        trained = np.frombuffer(engine.folder.files[TRAINED_CHATS], "<u8")
        if seen := int(np.isin(np.fromiter({chat_key(record) for record in records}, "<u8"), trained).sum()):
            logger.warning("the model was trained on %d of these chats, so its figures here are too good", seen)
    examples = list(right_replies(record for record in records if isinstance(record, Chat)))
    return [record for record in records if isinstance(record, Group)] + sample_groups(examples, examples, seed)


def measure(engine: Engine, every_group: Sequence[Group], report: Report = lambda share, note: None) -> Outcomes:
    groups = [group for group in every_group if is_scorable(group.required_labels())]
    if not groups:
        raise InputError(
            f"there is nothing to score: none of the {len(every_group):,} groups has both a right and a wrong reply"
        )
    scores: list[np.ndarray] = []
    for start in range(0, len(groups), 64):
        jobs = [
            Job(group.turns[-engine.manifest.max_turns :], group.candidates) for group in groups[start : start + 64]
        ]
        scores += [scored.scores for scored in engine.score(jobs)]
        report(len(scores) / len(groups), f"{len(scores):,} groups")
    labels = np.concatenate([group.required_labels() for group in groups])
    error = calibration_error(engine.probabilities(np.concatenate(scores)), labels)
    baseline = metric_table(groups, tfidf_scores(groups))
    return Outcomes(groups, len(every_group) - len(groups), scores, metric_table(groups, scores), baseline, error)


def tfidf_scores(groups: Sequence[Group]) -> list[np.ndarray]:
    tfidf = TfIdf(text for group in groups for text in (*(turn.text for turn in group.turns), *group.candidates))
    return [tfidf.score([turn.text for turn in group.turns], group.candidates) for group in groups]


def metric_table(groups: Sequence[Group], scores: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([group_metrics(own, group.required_labels()) for group, own in zip(groups, scores, strict=True)])


def by_context_length(groups: Sequence[Group]) -> dict[str, np.ndarray]:
    """Which groups fall in each of the SMN paper's ranges."""
    turns = np.array([len(group.turns) for group in groups])
    ranges = {"1–2": (1, 2), "3–5": (3, 5), "6–10": (6, 10), "over 10": (11, np.inf)}
    rows = {name: (low <= turns) & (turns <= high) for name, (low, high) in ranges.items()}
    return {name: own for name, own in rows.items() if own.any()}


def means(table: np.ndarray) -> dict[str, float]:
    return dict(zip(METRICS, table.mean(axis=0).tolist(), strict=True))
