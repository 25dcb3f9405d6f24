"""`evaluate`: the metrics of a model, or of a pool."""

import math
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from matcher.data.layout import Layout
from matcher.data.sources import Data, Source
from matcher.evaluation.judges import Judge, load_judge
from matcher.evaluation.pools import PoolEvaluation, measure_pool
from matcher.evaluation.progress import progress_bar
from matcher.evaluation.ranking import means, measure_source
from matcher.runtime.checks import check_range
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.pool import Location, Pool, backend_of, model_for
from matcher.runtime.pool.request import check_strategy


@dataclass(frozen=True)
class Evaluation:
    """`metrics` and `baseline` (TF-IDF) are means over the `groups` that have both a right and a wrong reply.

    `beats_own_turns` is the share of them whose right reply scores above a copy of each of the last ten messages.
    """

    groups: int
    skipped: int
    metrics: dict[str, float]
    baseline: dict[str, float]
    calibration_error: float
    beats_own_turns: float = math.nan


@overload
def evaluate(data: Data, *, pool: None = None, **options: Any) -> Evaluation: ...
@overload
def evaluate(data: Data | None = None, *, pool: Location | Pool, **options: Any) -> PoolEvaluation: ...
def evaluate(  # type: ignore[misc]
    data: Data | None = None,
    *,
    model: str | os.PathLike[str] | Matcher | None = None,
    pool: Location | Pool | None = None,
    report: str | os.PathLike[str] | None = None,
    device: str = "auto",
    seed: int = 0,
    strategy: str = "combined",
    precision: float = 0.8,
    judge: str | Judge | None = None,
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
    progress: bool = True,
) -> Evaluation | PoolEvaluation:
    """Measure a model's ranking, or a pool's replies.

    Args:
        data: Files, or chats, groups and labelled conversations in memory. A pool needs none: its own example
            questions are then held out in turn.
        model: A model folder or a `Matcher`. By default the pool's model, or the starter.
        pool: A pool's location, or an open `Pool`, to measure in place of the model alone.
        report: Where to write an HTML page of the results.
        device: As for `Matcher.load`.
        seed: For the groups that are made from chats.
        strategy: As for `Pool.reply`.
        precision: The precision to suggest a pool's `min_probability` for.
        judge: A Sentence Transformers model, or a function from texts to vectors, to judge a pool's replies by meaning.
        columns, roles, date_order, encoding, skip_bad_rows: How to read files, as on the command line.
        progress: Whether to show a bar.

    Returns:
        A `PoolEvaluation` if there is a pool, or else an `Evaluation`.

    Raises:
        InputError: For data that cannot be read or measured, or options that do not go together.
        ModelError, PoolError: If the model, the judge or the pool cannot be opened.
    """
    layout = Layout(columns or {}, roles or {}, date_order, encoding, skip_bad_rows)
    source = None if data is None else Source(data, layout)
    check_strategy(strategy)
    check_range(precision, "precision", 0, 1)
    if judge is not None and pool is None:
        raise InputError("--judge judges a pool's replies; name the pool with --pool")
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar("evaluating", progress))
        if isinstance(pool, Pool):
            model = backend_of(pool).matcher
        elif not isinstance(model, Matcher):
            model = stack.enter_context(Matcher.load(model_for(pool, model), device=device))
        if pool is not None:
            if not isinstance(pool, Pool):
                pool = stack.enter_context(Pool.open(pool, model, create=False))
                backend_of(pool).progress = lambda done, total: bar(done / total, f"{done:,} turns")
            items = None if source is None else source.labelled()
            judge = load_judge(judge) if isinstance(judge, str) else judge
            result = measure_pool(pool, items, strategy, precision, judge)
            if report:
                from matcher.reports.pool_evaluation import write_pool_report

                write_pool_report(result, pool, Path(report))
            return result
        if source is None:
            raise InputError("name the data to evaluate on; only a pool can be evaluated without any")
        outcomes = measure_source(engine_of(model), source, seed, bar)
    if report:
        from matcher.reports.evaluation import write_report

        write_report(outcomes, engine_of(model).manifest, Path(report))
    metrics, baseline = means(outcomes.model), means(outcomes.baseline)
    own_turns = float(outcomes.beats_own_turns.mean())
    return Evaluation(len(outcomes.groups), outcomes.skipped, metrics, baseline, outcomes.calibration_error, own_turns)
