"""`evaluate`: the metrics of a model, or of a pool."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, overload

from matcher.data.layout import Layout
from matcher.data.records import Record
from matcher.data.sources import Data, Source
from matcher.evaluation import regressions
from matcher.evaluation.comparison import Comparison, Results, compare_results, load_results, save_results
from matcher.evaluation.judges import Judge, load_judge
from matcher.evaluation.pools import PoolEvaluation, measure_pool, within
from matcher.evaluation.progress import Report, progress_bar
from matcher.evaluation.ranking import count_seen_chats, means, measure, read_groups, scorable
from matcher.evaluation.saved_files import check_saved
from matcher.runtime.checks import check_range
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.outputs import check_page
from matcher.runtime.pool.pool import Pool, backend_of, model_for
from matcher.runtime.pool.request import check_strategy
from matcher.runtime.pool.scope import read_where
from matcher.runtime.pool.store import Location

logger = logging.getLogger(__name__)

Model = str | os.PathLike[str] | Matcher | None


@dataclass(frozen=True)
class Evaluation:
    """`metrics` and `baseline` (TF-IDF) are means over the `groups` that have both a right and a wrong reply.

    `beats_own_turns` is the share of them whose right reply scores above a copy of each of the last ten messages.
    `comparison` is there if two models were given, or a saved run.
    """

    groups: int
    skipped: int
    metrics: dict[str, float]
    baseline: dict[str, float]
    calibration_error: float
    beats_own_turns: float
    comparison: Comparison | None


class _Files(NamedTuple):
    data: list[str]  # their names
    report: str | os.PathLike[str] | None
    save: str | os.PathLike[str] | None
    compare: str | os.PathLike[str] | None


@overload
def evaluate(data: Data, *, pool: None = None, **options: Any) -> Evaluation: ...
@overload
def evaluate(data: Data | None = None, *, pool: Location | Pool, **options: Any) -> PoolEvaluation: ...
def evaluate(  # type: ignore[misc]
    data: Data | None = None,
    *,
    model: Model | Sequence[Model] = None,
    pool: Location | Pool | None = None,
    where: Mapping[str, Any] | None = None,
    report: str | os.PathLike[str] | None = None,
    save: str | os.PathLike[str] | None = None,
    compare: str | os.PathLike[str] | None = None,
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
        model: A model folder or a `Matcher`. By default the pool's model, or the starter. Of a list of two, the
            second is measured, and compared with the first.
        pool: A pool's location, or an open `Pool`, to measure in place of the model alone.
        where: Keeps to the part of the pool with this metadata, such as one tenant.
        report: Where to write an HTML page of the results. Customers' details are masked on it.
        save: Where to keep the results, for `compare`. They are not kept if they are the worse of two.
        compare: A file that `save` wrote from the same data, to compare the model or the pool with.
        device: As for `Matcher.load`.
        seed: Seeds the choice of wrong replies, for the groups that are made from chats.
        strategy: As for `Pool.reply`.
        precision: The precision to suggest a pool's `min_probability` for.
        judge: A Sentence Transformers model, or a function from texts to vectors, to judge a pool's replies by meaning.
        columns: A table's own name for each kind of column, such as {"text": "Body"}.
        roles: For each speaker's name, "user", "assistant" or "skip". The name "*" covers all others.
        date_order: "dmy" or "mdy", for dates such as 01/02/2024.
        encoding: The encoding of text files. The default is UTF-8.
        skip_bad_rows: Log the rows that cannot be read, and go on without them.
        progress: Whether to show a progress bar.

    Returns:
        A `PoolEvaluation` if there is a pool, or else an `Evaluation`.

    Raises:
        InputError: The data cannot be read or measured, the options do not go together, or an output would replace
            something other than an earlier one.
        ModelError: The model or the judge cannot be loaded.
        DeviceError: The device that was named cannot run the model.
        PoolError: The pool is missing, unreachable or not indexed for the model.
    """
    where = read_where(where)
    layout = Layout(columns or {}, roles or {}, date_order, encoding, skip_bad_rows, tuple(where))
    source = None if data is None else Source(data, layout)
    check_strategy(strategy)
    check_range(precision, "precision", 0, 1)
    if (judge is not None or where) and pool is None:
        raise InputError("--judge and --where are for a pool's replies; name the pool with --pool")
    models: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    if not models or len(models) + bool(compare) > 2:
        raise InputError("evaluate compares two models: give --model twice, or once beside --compare")
    if pool is not None and len(models) > 1:
        raise InputError("a pool is measured with one model; --save that run, and --compare the other model's with it")
    if pool is not None and source is None and (save or compare):
        raise InputError("--save and --compare need a file of conversations, since a pool's own change with its edits")
    inputs = [*(getattr(item, "path", None) for item in (source.items if source else ())), *models, pool]
    if save:
        check_saved(
            Path(save), "by_group" if pool is None else regressions.KEY, inputs
        )  # it may renew the file that it is compared with
    if report:
        check_page(Path(report), [*inputs, compare])
    if report and save and os.path.realpath(report) == os.path.realpath(save) != os.devnull:
        raise InputError("--report and --save name the same file; give each its own")
    names = source.names if source else []
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar("evaluating", progress))
        if isinstance(pool, Pool):
            models = [backend_of(pool).matcher]
        matchers, location = [], None if isinstance(pool, Pool) else pool
        for one in models:
            if not isinstance(one, Matcher):
                one = stack.enter_context(Matcher.load(model_for(location, one), device=device))
            matchers.append(one)
        if pool is None:
            if source is None:
                raise InputError("name the data to evaluate on; only a pool can be evaluated without any")
            return _evaluate_models(matchers, list(source), seed, _Files(names, report, save, compare), bar)
        if not isinstance(pool, Pool):
            pool = stack.enter_context(Pool.open(pool, matchers[0], create=False))
            backend_of(pool).progress = lambda done, total: bar(done / total, f"{done:,} turns")
        items = None if source is None else within(pool, source.labelled(), where)
        judge = load_judge(judge) if isinstance(judge, str) else judge
        saved = regressions.load_answers(Path(compare)) if compare else None
        result, answers, mistakes = measure_pool(pool, items, where, strategy, precision, judge, saved)
        if save and result.comparison and result.comparison.broken:
            logger.warning("some answers are no longer right, so %s is not written", save)
        elif save:
            regressions.save_answers(Path(save), answers)
        if report:
            from matcher.reports.pool_evaluation import write_pool_report

            chats = [item.turns for item in items or ()]
            write_pool_report(result, mistakes, pool, where, Path(report), chats, names)
        return result


def _evaluate_models(
    matchers: list[Matcher], records: list[Record], seed: int, files: _Files, bar: Report
) -> Evaluation:
    """The last model's evaluation."""
    every_group, engine = read_groups(records, seed), engine_of(matchers[-1])
    groups = scorable(every_group)
    other = load_results(Path(files.compare), groups) if files.compare else None
    if len(matchers) > 1:
        count_seen_chats(engine_of(matchers[0]), records, "the first model")
        other = Results(matchers[0].fingerprint, measure(engine_of(matchers[0]), groups, bar).model)
    seen = count_seen_chats(engine, records, "the second model" if len(matchers) > 1 else "the model")
    outcomes = replace(measure(engine, every_group, bar), seen_chats=seen)
    comparison = compare_results(groups, outcomes.model, other) if other else None
    if files.save and comparison and comparison.verdict == "worse":
        logger.warning("the model is the worse one, so %s is not written", files.save)
    elif files.save:
        save_results(Path(files.save), groups, Results(engine.manifest.fingerprint, outcomes.model))
    if files.report:
        from matcher.reports.evaluation import write_report

        write_report(outcomes, engine.manifest, Path(files.report), records, files.data)
    metrics, baseline, own_turns = means(outcomes.model), means(outcomes.baseline), outcomes.beats_own_turns.mean()
    return Evaluation(
        len(groups), outcomes.skipped, metrics, baseline, outcomes.calibration_error, float(own_turns), comparison
    )
