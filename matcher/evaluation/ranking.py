"""A model against labelled groups, beside TF-IDF."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from matcher.data.conversations import conversation_keys, trained_conversations
from matcher.data.records import Group, Record
from matcher.data.sampling import right_replies, sample_groups
from matcher.evaluation.metrics import METRICS, calibration_error, group_metrics, is_scorable
from matcher.evaluation.progress import Report
from matcher.runtime.engine import Engine
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TRAINED_CHATS
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.tfidf import TfIdf

logger = logging.getLogger(__name__)

_OWN_TURNS = 10


@dataclass(frozen=True)
class Outcomes:
    """Group by group, for the report and the studies."""

    groups: list[Group]
    skipped: int
    scores: list[np.ndarray]
    model: np.ndarray  # [groups, METRICS]
    baseline: np.ndarray
    calibration_error: float
    beats_own_turns: np.ndarray  # [groups]: 1 where a right reply scores above each of the conversation's last messages
    seen_chats: int = 0  # that the model was trained on


def read_groups(source: Iterable[Record], seed: int = 0) -> list[Group]:
    """Groups as they are given, and groups of ten made from plain chats."""
    records = list(source)
    chats = [record for record in records if isinstance(record, Chat)]
    examples = list(right_replies(chats, conversation_keys(chats)))
    return [record for record in records if isinstance(record, Group)] + sample_groups(examples, examples, seed)


def trained_keys(engine: Engine, records: Sequence[Record]) -> list[int | None]:
    """For each record, the key of its conversation if the model was trained on that, and otherwise None."""
    key, digests = conversation_keys(records), np.frombuffer(engine.folder.files[TRAINED_CHATS], "<u8")
    trained = trained_conversations(records, key, set(digests.tolist()))
    return [own if own in trained else None for own in map(key, records)]


def count_seen_chats(engine: Engine, records: Sequence[Record], name: str = "the model") -> int:
    """How many of these chats the model was trained on, whatever their ids. It warns if there are any."""
    seen = len(set(trained_keys(engine, records)) - {None})
    if seen:
        logger.warning("%s was trained on %d of these chats, so its figures here are too good", name, seen)
    return seen


def scorable(groups: Sequence[Group]) -> list[Group]:
    found = [group for group in groups if is_scorable(group.required_labels())]
    if found:
        return found
    raise InputError(
        f"there is nothing to score: none of the {len(groups):,} groups has both a right and a wrong reply"
    )


def measure(engine: Engine, every_group: Sequence[Group], report: Report = lambda share, note: None) -> Outcomes:
    groups = scorable(every_group)
    scores, beats_own_turns = [], []
    for start in range(0, len(groups), 64):
        batch = groups[start : start + 64]
        jobs = [Job(group.turns[-engine.manifest.max_turns :], group.candidates + _echoes(group)) for group in batch]
        for group, scored in zip(batch, engine.answer(jobs), strict=True):
            given, echoes = np.split(scored.scores, [len(group.candidates)])
            scores.append(given)
            beats_own_turns.append(given[np.array(group.required_labels(), bool)].max() > echoes.max(initial=-np.inf))
        report(len(scores) / len(groups), f"{len(scores):,} groups")
    labels = np.concatenate([group.required_labels() for group in groups])
    return Outcomes(
        groups=groups,
        skipped=len(every_group) - len(groups),
        scores=scores,
        model=metric_table(groups, scores),
        baseline=metric_table(groups, tfidf_scores(groups)),
        calibration_error=calibration_error(engine.probabilities(np.concatenate(scores)), labels),
        beats_own_turns=np.array(beats_own_turns, float),
    )


def _echoes(group: Group) -> tuple[str, ...]:
    """The conversation's last messages, except one that a right reply really repeats."""
    labelled = zip(group.candidates, group.required_labels(), strict=True)
    right = {tuple(text.casefold().split()) for text, label in labelled if label}
    return tuple(turn.text for turn in group.turns[-_OWN_TURNS:] if tuple(turn.text.casefold().split()) not in right)


def tfidf_scores(groups: Sequence[Group]) -> list[np.ndarray]:
    tfidf = TfIdf(text for group in groups for text in (*(turn.text for turn in group.turns), *group.candidates))
    return [tfidf.score([turn.text for turn in group.turns], group.candidates) for group in groups]


def metric_table(groups: Sequence[Group], scores: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([group_metrics(row, group.required_labels()) for group, row in zip(groups, scores, strict=True)])


def by_context_length(groups: Sequence[Group]) -> dict[str, np.ndarray]:
    """Which groups fall in each of the SMN paper's ranges."""
    turns = np.array([len(group.turns) for group in groups])
    ranges = {"1–2": (1, 2), "3–5": (3, 5), "6–10": (6, 10), "over 10": (11, np.inf)}
    rows = {name: (low <= turns) & (turns <= high) for name, (low, high) in ranges.items()}
    return {name: members for name, members in rows.items() if members.any()}


def means(table: np.ndarray) -> dict[str, float]:
    return dict(zip(METRICS, table.mean(axis=0).tolist(), strict=True))
