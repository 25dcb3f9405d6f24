"""`matcher bench`. It exits with 1 if the latency is too high, and with 3 if the machine is too noisy to tell."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from matcher.cli.options import (
    AsJson,
    Columns,
    DateOrder,
    DeviceName,
    Encoding,
    Model,
    Roles,
    SkipBadRows,
    Where,
    layout,
)
from matcher.cli.output import print_json, print_table
from matcher.data.sources import Source
from matcher.evaluation import gate, machine, pool_workloads, speed, workloads
from matcher.evaluation.saved_files import check_saved
from matcher.evaluation.server_load import MOST_CLIENTS, RankClient, measure_server
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.pool import model_for
from matcher.runtime.pool.scope import parse_where
from matcher.runtime.threads.workers import usable_cpus

logger = logging.getLogger(__name__)

_CLIENTS, _SECONDS = 8, 10
_NOISY = "this machine is too noisy to judge times, since other work is using its CPUs or their caches"


def bench(
    data: Annotated[Path | None, Argument(help="Chats or groups to take texts from  [default: generated text]")] = None,
    model: Model = None,
    pool: Annotated[str | None, Option(help="Time this pool's replies, with the model that it is indexed for")] = None,
    where: Where = None,
    device: DeviceName = "auto",
    threads: Annotated[int | None, Option(help="1 is the steadiest to compare  [default: the usable CPUs]")] = None,
    turns: Annotated[int, Option(min=1)] = 10,
    candidates: Annotated[int, Option(min=1)] = 100,
    rounds: Annotated[int, Option(min=1, help="Passes over the requests")] = 10,
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the figures, unless the run fails")] = None,
    compare: Annotated[Path | None, Option(metavar="FILE", help="Fail if slower than these figures")] = None,
    tolerance: Annotated[float, Option(min=0, help="The slowdown that --compare allows")] = gate.TOLERANCE,
    url: Annotated[str | None, Option(help="Measure the server at this address; its key is MATCHER_API_KEY")] = None,
    clients: Annotated[int | None, Option(min=1, max=MOST_CLIENTS, help=f"With --url  [default: {_CLIENTS}]")] = None,
    seconds: Annotated[float | None, Option(min=0, max=3600, help=f"With --url  [default: {_SECONDS}]")] = None,
    p99: Annotated[float | None, Option(min=0, metavar="MS", help="With --url: fail over this budget")] = None,
    list_name: Annotated[str | None, Option("--list", metavar="NAME", help="With --url: rank this list")] = None,
    columns: Columns = None,
    roles: Roles = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
) -> None:
    """Measure latency and throughput, of a model, a pool or a running server."""
    for_model = {"--model": model, "--pool": pool, "--threads": threads, "--save": save, "--compare": compare}
    for_server = {"--clients": clients, "--seconds": seconds, "--p99": p99, "--list": list_name}
    for flag, value in (for_model if url else for_server).items():
        if value is not None:
            raise InputError(f"{flag} does not go with --url; drop one of the two" if url else f"{flag} needs --url")
    if where and not pool:
        raise InputError("--where needs --pool")
    if pool:
        needed = names = {case: f"own pool, {case}" for case in pool_workloads.POOL_CASES}
    else:
        names = workloads.case_names(turns, candidates) | {case: f"FAQ, {case}" for case in pool_workloads.POOL_CASES}
        needed = {case: names[case] for case in workloads.CASES}
    baseline = gate.load(compare, list(needed.values())) if compare else gate.Baseline({})
    if save:
        check_saved(save, "cases", [data, model, Path(pool) if pool else None])
    source = Source(data, layout(columns, roles, date_order, encoding, skip_bad_rows), once=True) if data else None
    if pool and source:
        chats = pool_workloads.chats_of_records(source)
    elif source:
        samples = workloads.corpus_samples(source, turns, candidates)
    else:
        samples = workloads.generated_samples(turns, candidates)
        chats = pool_workloads.chats_of_samples(samples)
    if url:
        client = RankClient(url, os.environ.get("MATCHER_API_KEY", "").strip(), samples, list_name)
        raise Exit(_bench_server(client, clients or _CLIENTS, seconds or _SECONDS, p99, tolerance, as_json))

    with Matcher.load(model_for(pool, model), device=device, threads=threads) as matcher:
        if not data:
            engine_of(matcher).language.stop()  # the texts are made up
        if pool:
            corpus = gate.texts_digest(chats)
            measure = partial(speed.measure_pool, matcher, pool, parse_where(where), chats)
        else:
            corpus, measure = gate.corpus_digest(samples), partial(speed.measure, matcher, samples)
        setup = gate.Setup(matcher.fingerprint, corpus, threads or usable_cpus(), matcher.device, machine.processor())
        if baseline.setup:
            gate.check_setup(baseline.setup, setup)
        runs = {name: partial(measure, case, rounds) for case, name in names.items()}
        # A pool's counts change with what it holds.
        judges_counts = not pool and (baseline.setup is None or baseline.setup.model == setup.model)
        of_pools = [names[case] for case in pool_workloads.POOL_CASES]
        verdicts = gate.judge(
            runs, baseline.cases, tolerance, to_save=bool(save), judges_counts=judges_counts, memory_bound=of_pools
        )
    if as_json:
        print_json({"setup": setup._asdict(), "cases": verdicts})
    else:
        print_verdicts(verdicts)
    code = conclude(verdicts, save, setup)
    raise Exit(code if save or compare else gate.PASSED)


def conclude(verdicts: Sequence[gate.Verdict], save: Path | None, setup: gate.Setup) -> int:
    """Save a run that has passed, say why another has not, and return the exit code."""
    code = gate.exit_code(verdicts)
    if code != gate.PASSED:
        cause = _NOISY if code == gate.TOO_NOISY else "this run is slower than the baseline, or does more work"
        logger.warning("%s%s", cause, f"; {save} is not written" if save else "")
    elif save:
        gate.save(save, verdicts, setup)
    return code


def print_verdicts(verdicts: Sequence[gate.Verdict]) -> None:
    titles = ["case", "p50 ms", "p99 ms", "per s", "ratio", "MB", "runs", "cells", "misses"]
    rows = []
    for verdict in verdicts:
        figures = verdict.figures
        times = f"{figures.p50_ms:.2f}", f"{figures.p99_ms:.2f}", f"{figures.per_second:.0f}", f"{figures.ratio:.2f}"
        counts = f"{figures.graph_runs:.1f}", f"{figures.cells:.0f}", f"{figures.cache_misses:.1f}"
        changes = " ".join(f"{change - 1:+.0%}" for change in verdict.changes.values())
        faults = ", ".join([*(f"SLOWER {part}" for part in verdict.slower), *verdict.more_work])
        note = " ".join(filter(None, [changes, faults, "(unsettled)" * verdict.is_noisy]))
        rows.append((verdict.name, *times, f"{figures.peak_mb:.1f}", *counts, note))
    print_table([*titles, "change in p50, p99, mean" if any(v.changes for v in verdicts) else ""], rows)


def _bench_server(
    client: RankClient, clients: int, seconds: float, budget: float | None, tolerance: float, as_json: bool
) -> int:
    was_busy = machine.is_busy(tolerance)
    figures = measure_server(client, clients, seconds)
    if as_json:
        print_json(figures)
    else:
        times = f"{figures.per_second:.0f}", f"{figures.p50_ms:.2f}", f"{figures.p99_ms:.2f}"
        row = figures.fingerprint, clients, figures.requests, sum(figures.failed.values()), *times
        print_table(("model", "clients", "requests", "failed", "per s", "p50 ms", "p99 ms"), [row])
    if figures.failed:
        logger.warning("requests failed: %s", ", ".join(f"{n:,} with {cause}" for cause, n in figures.failed.items()))
        return gate.FAILED
    if budget is None or figures.p99_ms <= budget:  # noise only adds time, so a pass stands
        return gate.PASSED
    is_noisy = was_busy or machine.is_busy(tolerance)
    logger.warning("p99 is over the budget of %g ms%s", budget, f", but {_NOISY}" if is_noisy else "")
    return gate.TOO_NOISY if is_noisy else gate.FAILED
