"""Latency in milliseconds, and as a ratio to a reference workload in the same run."""

import json
import textwrap
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any

import numpy as np

from matcher.evaluation.pool_workloads import POOL_CASES, Chat, asking, asking_an_faq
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
    pressure: float = 0  # the time of `cache_probe` over the reference's, or 0 if that is not known


_MATRIX = np.linspace(-1, 1, 48 * 48, dtype=np.float32).reshape(48, 48)
_ROW = np.linspace(0, 1, 300)
_PROSE = "A line of some plain words, to be wrapped. " * 16


def reference() -> None:
    """A fixed mix of small matrix products and Python, like a request's, and none of this package's code."""
    for _ in range(40):
        np.tanh(_MATRIX @ _MATRIX).max(axis=0)
        {str(number): number for number in range(20)}


def cache_probe() -> None:
    """Many different routines, each briefly. Like a request, and unlike `reference`, it depends on the CPU's caches.

    So it slows down when those are shared, as with another virtual machine, which no count of CPU time shows.
    """
    for _ in range(3):
        np.percentile(_ROW, 50)
        np.unique(np.convolve(_ROW, _ROW[:9]))
        np.histogram(np.pad(np.interp(_ROW, _ROW, _ROW), 2))
        json.loads(json.dumps(textwrap.wrap(_PROSE, 40)))


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(matcher: Matcher, samples: Sequence[Sample], case: str, rounds: int = 5) -> Figures:
    """`case` is one of `workloads`, or one of `pool_workloads` for an FAQ."""
    with (asking_an_faq if case in POOL_CASES else workloads_for)(matcher, samples, case) as workloads:
        return _measure(matcher, workloads, case, rounds)


def measure_pool(
    matcher: Matcher, location: str, where: Mapping[str, Any], chats: Sequence[Chat], case: str, rounds: int
) -> Figures:
    with asking(matcher, location, where, chats, case) as workloads:
        return _measure(matcher, workloads, case, rounds)


def _measure(matcher: Matcher, samples: Sequence[Workload], case: str, rounds: int) -> Figures:
    counts, work = engine_of(matcher).counts, np.zeros(len(fields(Counts)))
    for sample in samples:  # this pass also warms everything up
        call, before = sample.prepare(matcher, case), astuple(counts)
        call()
        work += np.subtract(astuple(counts), before) / len(samples)
    seconds, references, probes = [], [], []
    for sample in list(samples) * rounds:
        call = sample.prepare(matcher, case)
        references.append(timed(reference))
        seconds.append(timed(call))
        probes.append(timed(cache_probe))
    call = samples[0].prepare(matcher, case)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    p50, p99 = (1000 * np.percentile(seconds, [50, 99])).tolist()
    ratios = np.divide(seconds, references)
    summary = np.median(ratios.reshape(rounds, -1), axis=0).mean(), np.percentile(ratios, 99), ratios.mean()
    median, tail, mean = map(float, summary)
    runs, cells, hits, misses = work[:4].round(2).tolist()
    per_second, pressure = len(seconds) / sum(seconds), float(np.median(np.divide(probes, references)))
    return Figures(p50, p99, per_second, median, tail, mean, peak, runs, cells, hits, misses, pressure)
