"""`evaluate`: the metrics of a model, or of a pool."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from matcher.data.exports import Layout
from matcher.data.sources import Data, Source
from matcher.evaluation.pools import PoolEvaluation, measure_pool
from matcher.evaluation.progress import progress_bar
from matcher.evaluation.ranking import means, measure, read_groups
from matcher.runtime.checks import check_range
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.pool import Location, Pool, backend_of, model_for
from matcher.runtime.pool.retrieval import check_strategy


@dataclass(frozen=True)
class Evaluation:
    """`metrics` and `baseline` (TF-IDF) are means over the `groups` that have both a right and a wrong reply."""

    groups: int
    skipped: int
    metrics: dict[str, float]
    baseline: dict[str, float]
    calibration_error: float


@overload
def evaluate(data: Data, *, pool: None = None, **options: Any) -> Evaluation: ...
@overload
def evaluate(data: Data, *, pool: Location | Pool, **options: Any) -> PoolEvaluation: ...
def evaluate(  # type: ignore[misc]
    data: Data,
    *,
    model: str | os.PathLike[str] | Matcher | None = None,
    pool: Location | Pool | None = None,
    report: str | os.PathLike[str] | None = None,
    device: str = "auto",
    seed: int = 0,
    strategy: str = "combined",
    precision: float = 0.8,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    date_order: str | None = None,
    progress: bool = True,
) -> Evaluation | PoolEvaluation:
    """Evaluate on files, or on chats or groups in memory. The options are `matcher evaluate`'s."""
    source = Source(data, Layout(columns or {}, roles or {}, date_order))
    check_strategy(strategy)
    check_range(precision, "precision", 0, 1)
    if report and pool is not None:
        raise InputError("--report describes a model's ranking, not a pool; drop one of the two")
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar("evaluating", progress))
        if isinstance(pool, Pool):
            return measure_pool(pool, source.chats(), strategy, precision)
        if not isinstance(model, Matcher):
            model = stack.enter_context(Matcher.load(model_for(pool, model), device=device))
        if pool is not None:
            opened = stack.enter_context(Pool.open(pool, model, create=False))
            backend_of(opened).progress = lambda done, total: bar(done / total, f"{done:,} turns")
            return measure_pool(opened, source.chats(), strategy, precision)
        outcomes = measure(engine_of(model), read_groups(source, engine_of(model), seed), bar)
    if report:
        from matcher.reports.evaluation import write_report

        write_report(outcomes, engine_of(model).manifest, Path(report))
    metrics, baseline = means(outcomes.model), means(outcomes.baseline)
    return Evaluation(len(outcomes.groups), outcomes.skipped, metrics, baseline, outcomes.calibration_error)
