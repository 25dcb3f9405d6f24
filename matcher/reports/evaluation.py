"""An evaluation as a page: how often the model is right, how far to trust its probabilities, and where it is wrong."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from matcher.data.records import Group, Record
from matcher.evaluation.metrics import METRICS, confidence_interval
from matcher.evaluation.ranking import Outcomes, by_context_length
from matcher.reports.masking import Turns, mask_excerpts
from matcher.reports.pages import write_page
from matcher.runtime.calibration import sigmoid
from matcher.runtime.folder import Manifest
from matcher.runtime.text.messages import ASSISTANT, Turn

_MISTAKES_SHOWN = 25
_BANDS = 5
_RIGHT_FIRST = METRICS.index("p@1")
_MEANINGS = {
    "recall@1": "The share of the right replies that are ranked first.",
    "recall@2": "The share of the right replies that are among the first two.",
    "recall@5": "The share of the right replies that are among the first five.",
    "map": "Mean average precision: the share of right replies down to each right one, averaged.",
    "mrr": "Mean reciprocal rank: 1 if a right reply is first, ½ if it is second, and so on.",
    "p@1": "The share of groups whose first reply is right.",
    "r2@1": "How often a right reply beats a single wrong one. Guessing gives 0.5.",
}


class Estimate(NamedTuple):
    """A mean, with its 95% confidence interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        return cls(float(values.mean()), *confidence_interval(values))


class Comparison(NamedTuple):
    name: str
    groups: int
    model: Estimate
    baseline: Estimate


class Band(NamedTuple):
    """The candidates whose probability lies from `low` to `high`."""

    low: float
    high: float
    candidates: int
    stated: float
    right: Estimate


class Candidate(NamedTuple):
    text: str
    probability: float
    right: bool


class Mistake(NamedTuple):
    turns: Turns
    ranked: list[Candidate]
    right_rank: int
    repeats: bool  # whether the first reply repeats a message of the conversation


def write_report(
    outcomes: Outcomes, manifest: Manifest, path: Path, records: Sequence[Record] = (), files: Sequence[str] = ()
) -> None:
    """Write a self-contained page of `outcomes`, which the model of `manifest` gave, to `path`.

    Its texts are masked. `records` are the data that the groups were made from, if that is more than the groups.
    """
    slope, bias = manifest.calibration
    probabilities = [sigmoid(slope * scores.astype(np.float64) + bias) for scores in outcomes.scores]
    everything = np.ones(len(outcomes.groups), bool)
    mistakes = [
        _mistake(outcomes.groups[index], outcomes.scores[index], probabilities[index])
        for index in np.flatnonzero(outcomes.model[:, _RIGHT_FIRST] < 1)
    ]
    mistakes.sort(key=lambda mistake: -mistake.ranked[0].probability)
    labels = [group.required_labels() for group in outcomes.groups]
    write_page(
        path,
        "evaluation.html",
        outcomes=outcomes,
        model=manifest,
        files=files,
        metrics={name: _compare(outcomes, name, everything, column) for column, name in enumerate(METRICS)},
        meanings=_MEANINGS,
        guessing=float(np.mean([np.mean(group_labels) for group_labels in labels])),
        by_turns=_slices(outcomes, by_context_length(outcomes.groups)),
        by_message=_slices(outcomes, _by_last_message(outcomes.groups)),
        bands=_bands(np.concatenate(probabilities), np.concatenate(labels)),
        mistakes=mistakes,
        shown=_masked(mistakes[:_MISTAKES_SHOWN], records or outcomes.groups, manifest.max_turns),
    )


def _compare(outcomes: Outcomes, name: str, chosen: np.ndarray, column: int) -> Comparison:
    model, baseline = outcomes.model[chosen, column], outcomes.baseline[chosen, column]
    return Comparison(name, len(model), Estimate.of(model), Estimate.of(baseline))


def _slices(outcomes: Outcomes, slices: Mapping[str, np.ndarray]) -> list[Comparison]:
    return [_compare(outcomes, name, chosen, _RIGHT_FIRST) for name, chosen in slices.items() if chosen.any()]


def _by_last_message(groups: list[Group]) -> dict[str, np.ndarray]:
    """Lengths are in characters, since not every language puts spaces between words."""
    lengths = np.array([len(group.turns[-1].text) for group in groups])
    ranges = {"up to 15": (0, 15), "16–50": (16, 50), "51–150": (51, 150), "over 150": (151, np.inf)}
    return {name: (low <= lengths) & (lengths <= high) for name, (low, high) in ranges.items()}


def _bands(probabilities: np.ndarray, labels: np.ndarray) -> list[Band]:
    band_of = np.minimum((probabilities * _BANDS).astype(int), _BANDS - 1)
    bands = []
    for band in np.unique(band_of).tolist():
        stated, right = probabilities[band_of == band], labels[band_of == band]
        bands.append(Band(band / _BANDS, (band + 1) / _BANDS, len(stated), float(stated.mean()), Estimate.of(right)))
    return bands


def _mistake(group: Group, scores: np.ndarray, probabilities: np.ndarray) -> Mistake:
    labels = group.required_labels()
    order = np.lexsort((np.array(labels), -scores))  # in a tie, the wrong reply comes first
    ranked = [Candidate(group.candidates[index], probabilities[index], bool(labels[index])) for index in order]
    right_rank = 1 + [candidate.right for candidate in ranked].index(True)
    repeats = any(turn.text.strip() == ranked[0].text.strip() for turn in group.turns)
    return Mistake(group.turns, ranked, right_rank, repeats)


def _masked(mistakes: Sequence[Mistake], records: Sequence[Record], max_turns: int) -> list[Mistake]:
    """The mistakes as the page shows them: masked, and with only the turns that the model read."""
    excerpts = [(*one.turns, *(Turn(ASSISTANT, candidate.text) for candidate in one.ranked)) for one in mistakes]
    masked = []
    for mistake, texts in zip(mistakes, mask_excerpts(excerpts, _whole_chats(records)), strict=True):
        said, replies = texts[: len(mistake.turns)], texts[len(mistake.turns) :]
        turns = tuple(Turn(turn.speaker, text) for turn, text in zip(mistake.turns, said, strict=True))
        ranked = [candidate._replace(text=text) for candidate, text in zip(mistake.ranked, replies, strict=True)]
        masked.append(mistake._replace(turns=turns[-max_turns:], ranked=ranked))
    return masked


def _whole_chats(records: Sequence[Record]) -> Iterator[Turns]:
    """A group's chat goes on with its right replies."""
    for record in records:
        if isinstance(record, Group):
            labelled = zip(record.candidates, record.required_labels(), strict=True)
            yield (*record.turns, *(Turn(ASSISTANT, text) for text, label in labelled if label))
        else:
            yield record.turns
