"""An evaluation as a page: metrics with intervals, results by context length, and the worst groups."""

from pathlib import Path

import numpy as np

from matcher.evaluation.metrics import METRICS, confidence_interval
from matcher.evaluation.ranking import Outcomes, by_context_length
from matcher.reports.pages import write_page
from matcher.runtime.folder import Manifest

_WORST = 25


def write_report(outcomes: Outcomes, manifest: Manifest, path: Path) -> None:
    def cell(values: np.ndarray) -> str:
        low, high = confidence_interval(values)
        return f"{values.mean():.3f} ({low:.3f}–{high:.3f})"

    metrics = [(name, cell(outcomes.model[:, at]), cell(outcomes.baseline[:, at])) for at, name in enumerate(METRICS)]
    lengths = [
        (name, int(rows.sum()), cell(outcomes.model[rows, 0]), cell(outcomes.baseline[rows, 0]))
        for name, rows in by_context_length(outcomes.groups).items()
    ]
    reciprocal = outcomes.model[:, METRICS.index("mrr")]
    worst = []
    for at in np.argsort(reciprocal, kind="stable")[: min(_WORST, int((reciprocal < 1).sum()))]:
        group = outcomes.groups[at]
        ranked = sorted(zip(outcomes.scores[at], group.required_labels(), group.candidates, strict=True), reverse=True)
        worst.append(([turn.as_dict() for turn in group.turns[-manifest.max_turns :]], ranked))
    write_page(
        path, "evaluation.html", outcomes=outcomes, model=manifest, metrics=metrics, lengths=lengths, worst=worst
    )
