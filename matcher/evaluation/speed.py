"""Latency as a ratio to a reference workload in the same run, and its comparison with a saved run."""

import json
import math
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path

import numpy as np

from matcher.evaluation.workloads import Sample, Workload, workloads_for
from matcher.runtime.errors import InputError
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.matcher import Matcher, engine_of

FORMAT_VERSION = 1
TOLERANCE = 0.15
_RETRIES = 3
# A near tie in a pool's shortlist can fall either way on another processor, and moves a count by this much at most.
_COUNT_TOLERANCE = 0.02


@dataclass(frozen=True)
class Figures:
    p50_ms: float
    p99_ms: float
    per_second: float
    ratio: float  # the median of each request's time over the reference's just before it
    peak_mb: float  # Python's and NumPy's allocations during one request
    graph_runs: float
    cells: float
    cache_hits: float
    cache_misses: float | None = None  # the first release saved none


@dataclass(frozen=True)
class Verdict:
    name: str
    figures: Figures
    slowdown: float | None  # the ratio over the saved one
    more_work: list[str]  # the counts that got worse

    def is_slow(self, tolerance: float) -> bool:
        return self.slowdown is not None and self.slowdown > 1 + tolerance


_MATRIX = np.linspace(-1, 1, 48 * 48, dtype=np.float32).reshape(48, 48)


def reference() -> None:
    """A fixed mix of small matrix products and Python, like a request's, and none of this package's code."""
    for _ in range(40):
        np.tanh(_MATRIX @ _MATRIX).max(axis=0)
        {str(number): number for number in range(20)}


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(matcher: Matcher, samples: Sequence[Sample], case: str, rounds: int = 5) -> Figures:
    with workloads_for(matcher, samples, case) as workloads:
        return _measure(matcher, workloads, case, rounds)


def _measure(matcher: Matcher, samples: Sequence[Workload], case: str, rounds: int) -> Figures:
    counts, work = engine_of(matcher).counts, np.zeros(len(fields(Counts)))
    for sample in samples:  # this pass also warms everything up
        call, before = sample.prepare(matcher, case), astuple(counts)
        call()
        work += np.subtract(astuple(counts), before) / len(samples)
    seconds, yardstick = [], []
    for sample in list(samples) * rounds:
        call = sample.prepare(matcher, case)
        yardstick.append(timed(reference))
        seconds.append(timed(call))
    call = samples[0].prepare(matcher, case)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    p50, p99 = (1000 * np.percentile(seconds, [50, 99])).tolist()
    ratio = float(np.median(np.divide(seconds, yardstick).reshape(rounds, -1), axis=0).mean())
    return Figures(p50, p99, len(seconds) / sum(seconds), ratio, peak, *work[:4].round(2).tolist())


def judge(name: str, run: Callable[[], Figures], saved: dict[str, Figures] | None, tolerance: float) -> Verdict:
    """Noise only ever adds time, so a case that looks slow is measured again, and its best run counts."""
    figures = run()
    if saved is None or name not in saved:
        return Verdict(name, figures, None, [])
    before = saved[name]
    for _ in range(_RETRIES):
        if figures.ratio > before.ratio * (1 + tolerance):
            figures = min(figures, run(), key=lambda measured: measured.ratio)
    counts = {
        "graph runs": (figures.graph_runs, before.graph_runs),
        "cells": (figures.cells, before.cells),
        "cache misses": (figures.cache_misses or 0, math.inf if before.cache_misses is None else before.cache_misses),
    }
    more_work = [count for count, (now, then) in counts.items() if now > then * (1 + _COUNT_TOLERANCE)]
    return Verdict(name, figures, figures.ratio / before.ratio, more_work)


def save(path: Path, verdicts: Sequence[Verdict]) -> None:
    cases = {v.name: {key: round(value, 3) for key, value in asdict(v.figures).items()} for v in verdicts}
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, "cases": cases}, indent=1) + "\n", encoding="utf-8")


def load(path: Path, needed: Sequence[str]) -> dict[str, Figures]:
    """The saved figures by case. Cases beyond the `needed` ones may be missing, since earlier releases had fewer."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise ValueError(f"its format is {saved['format_version']}, newer than this release's")
        cases = {name: Figures(**figures) for name, figures in saved["cases"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"cannot compare with {path} ({error}); write it with --save") from None
    if missing := [name for name in needed if name not in cases]:
        raise InputError(f"the saved run has no case {missing[0]!r}; compare with the options that it was saved with")
    return cases
