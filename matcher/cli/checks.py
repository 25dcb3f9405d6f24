"""`matcher doctor` and `matcher bench`. Both exit with 1 when they find something wrong."""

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
    layout,
)
from matcher.cli.output import print_json, print_table
from matcher.data.sources import Source
from matcher.evaluation import speed, workloads
from matcher.evaluation.doctor import diagnose
from matcher.runtime.matcher import Matcher


def doctor(model: Model = None, device: DeviceName = "auto", as_json: AsJson = False) -> None:
    """Check the install: versions, where each operator runs, parity with the CPU, and latency."""
    result = diagnose(model, device)
    if as_json:
        print_json(result)
    else:
        rows = [*result.versions.items(), ("NVIDIA driver", "found" if result.driver else "none")]
        rows.append(("device", result.device or "did not load"))
        if result.adapter:
            rows.append(("adapter", result.adapter))
        for provider, counts in result.operators.items():
            rows.append((provider, ", ".join(f"{count} {name}" for name, count in counts.items())))
        if result.parity is not None:
            rows.append(("CPU and GPU plans differ by", f"{result.parity:.1e}"))
        rows += [(f"10 turns × 100, {case}", f"{ms:.2f} ms") for case, ms in result.latency_ms.items()]
        print_table(("check", "result"), rows + [("note", note) for note in result.notes])
        print("\n".join(f"Problem: {problem}" for problem in result.problems) or "All is well.")
    raise Exit(bool(result.problems))


def bench(
    data: Annotated[Path | None, Argument(help="Chats or groups to take texts from  [default: generated text]")] = None,
    model: Model = None,
    device: DeviceName = "auto",
    threads: Annotated[int | None, Option(help="1 is the steadiest to compare  [default: the usable CPUs]")] = None,
    turns: Annotated[int, Option(min=1)] = 10,
    candidates: Annotated[int, Option(min=1)] = 100,
    rounds: Annotated[int, Option(min=1, help="Passes over the 20 requests")] = 10,
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the figures")] = None,
    compare: Annotated[Path | None, Option(metavar="FILE", help="Fail if slower than these figures")] = None,
    tolerance: Annotated[float, Option(min=0, help="The slowdown that --compare lets pass")] = speed.TOLERANCE,
    columns: Columns = None,
    roles: Roles = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
) -> None:
    """Measure latency and throughput: cold, warm, a next turn, a changed list, the top 3 of 1,000, and a pool."""
    names = {case: f"{case}, {turns}x{candidates}" for case in (*workloads.CASES, workloads.CHANGED_LIST)}
    names |= {workloads.TOP_THREE: f"{workloads.TOP_THREE}, {turns} turns", workloads.POOL: f"pool, {turns} turns"}
    saved = speed.load(compare, [names[case] for case in workloads.CASES]) if compare else None
    if data:
        source = Source(data, layout(columns, roles, date_order, encoding, skip_bad_rows), once=True)
        samples = workloads.corpus_samples(source, turns, candidates)
    else:
        samples = workloads.generated_samples(turns, candidates)
    with Matcher.load(model, device=device, threads=threads) as matcher:
        runs = {case: partial(speed.measure, matcher, samples, case, rounds) for case in names}
        verdicts = [speed.judge(names[case], run, saved, tolerance) for case, run in runs.items()]
    if save:
        speed.save(save, verdicts)
    if as_json:
        print_json({"cases": verdicts})
    else:
        print_verdicts(verdicts, tolerance)
    raise Exit(any(verdict.more_work or verdict.is_slow(tolerance) for verdict in verdicts))


def print_verdicts(verdicts: Sequence[speed.Verdict], tolerance: float) -> None:
    titles = "case", "p50 ms", "p99 ms", "per s", "ratio", "MB", "runs", "cells", "misses", "change"
    rows = []
    for verdict in verdicts:
        figures, faults = verdict.figures, ["SLOWER"] * verdict.is_slow(tolerance) + verdict.more_work
        change = "" if verdict.slowdown is None else f"{verdict.slowdown - 1:+.0%} {', '.join(faults)}"
        times = f"{figures.p50_ms:.2f}", f"{figures.p99_ms:.2f}", f"{figures.per_second:.0f}", f"{figures.ratio:.2f}"
        counts = f"{figures.graph_runs:.1f}", f"{figures.cells:.0f}", f"{figures.cache_misses:.1f}"
        rows.append((verdict.name, *times, f"{figures.peak_mb:.1f}", *counts, change))
    print_table(titles, rows)
