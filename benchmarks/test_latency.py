"""pytest-benchmark suites. Each case's p99 and peak memory are in its `extra_info`; its OPS is the throughput."""

import tracemalloc
from itertools import cycle

import numpy as np
import pytest

from benchmarks.baselines import EagerSmn
from matcher.evaluation.workloads import CASES, generated_samples
from matcher.runtime.matcher import engine_of

ARCHS = pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])


def run(benchmark, matcher, samples, case, rounds=40):
    tracemalloc.start()
    scores = samples[0].prepare(matcher, case)()
    benchmark.extra_info["peak_mb"] = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    assert np.isfinite(scores).sum() == len(samples[0].candidates)
    upcoming = cycle(samples)
    benchmark.pedantic(lambda call: call(), setup=lambda: ((next(upcoming).prepare(matcher, case),), {}), rounds=rounds)
    if benchmark.stats:
        benchmark.extra_info["p99_ms"] = 1000 * np.percentile(benchmark.stats.stats.data, 99)


@pytest.mark.benchmark(group="10 turns x 100 candidates")
def test_eager_baseline(benchmark, samples):
    assert len(benchmark.pedantic(EagerSmn().eval(), (samples[0],), rounds=5, warmup_rounds=1)) == 100


@pytest.mark.benchmark(group="10 turns x 100 candidates")
@pytest.mark.parametrize("case", CASES)
@ARCHS
def test_cases(benchmark, load, samples, arch, case, device):
    run(benchmark, load(arch, device), samples, case)


@pytest.mark.benchmark(group="candidates, cold")
@pytest.mark.parametrize("candidates", [1, 10, 100, 1000])
@ARCHS
def test_candidates(benchmark, load, arch, candidates, device):
    run(benchmark, load(arch, device), generated_samples(candidates=candidates), "cold", rounds=10)


@pytest.mark.benchmark(group="turns, warm")
@pytest.mark.parametrize("turns", [1, 3, 10])
@ARCHS
def test_turns(benchmark, load, arch, turns, device):
    run(benchmark, load(arch, device), generated_samples(turns=turns), "warm", rounds=20)


@pytest.mark.benchmark(group="words in a message, cold")
@pytest.mark.parametrize("words", [4, 20, 60])
@ARCHS
def test_length(benchmark, load, arch, words, device):
    run(benchmark, load(arch, device), generated_samples(words=words), "cold", rounds=10)


@pytest.mark.benchmark(group="20 conversations x 10 candidates in one call, cold")
@ARCHS
def test_throughput(benchmark, load, arch, device):
    matcher = load(arch, device)
    requests = [(sample.messages, sample.candidates) for sample in generated_samples(candidates=10)]
    assert (
        len(benchmark.pedantic(lambda: matcher.rank_many(requests), setup=engine_of(matcher).cache.clear, rounds=10))
        == 20
    )
