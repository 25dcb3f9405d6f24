"""Latency in milliseconds, and as a ratio to a reference workload in the same run."""

import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields

import numpy as np

from matcher.evaluation.workloads import Sample, Workload, workloads_for
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.matcher import Matcher, engine_of


@dataclass(frozen=True)
class Figures:
    p50_ms: float
    p99_ms: float
    per_second: float
    # Of each request's time over the reference's just before it: the median, the 99th percentile and the mean.
    ratio: float
    tail_ratio: float
    mean_ratio: float
    peak_mb: float  # Python's and NumPy's allocations during one request
    graph_runs: float
    cells: float
    cache_hits: float
    cache_misses: float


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
    ratios = np.divide(seconds, yardstick)
    summary = np.median(ratios.reshape(rounds, -1), axis=0).mean(), np.percentile(ratios, 99), ratios.mean()
    median, tail, mean = map(float, summary)
    return Figures(p50, p99, len(seconds) / sum(seconds), median, tail, mean, peak, *work[:4].round(2).tolist())
