"""Latency over the baselines', all in one run: 10 turns × 100 candidates, text in and scores out."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import typer

from benchmarks.baselines import EagerDua, EagerSmn, OnnxMiniLm, load
from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.speed import timed
from matcher.evaluation.workloads import CASES, Sample, corpus_samples, generated_samples
from matcher.training.hardware.allocator import keep_freed_memory

Timer = Callable[[], float]


def median_ms(call: Callable[[Sample], object], samples: list[Sample]) -> float:
    return 1000 * median(timed(partial(call, sample)) for sample in samples)


def own_ms(matcher: Matcher, samples: list[Sample], case: str) -> float:
    return 1000 * median(timed(sample.prepare(matcher, case)) for sample in samples)


def minilm_timers(samples: list[Sample]) -> dict[str, Timer]:
    other = OnnxMiniLm()
    warm = partial(other.score, known=other.embed(samples[0].candidates))
    return {"cold": partial(median_ms, other.score, samples[:5]), "warm": partial(median_ms, warm, samples)}


def main(
    corpus: Path | None = None,
    model: list[Path] | None = None,
    device: str = "cpu",
    minilm: bool = True,
    rounds: int = 5,
) -> None:
    """--model adds a model folder. --no-minilm spares a download."""
    keep_freed_memory()  # page faults would otherwise slow PyTorch, and flatter us
    samples = corpus_samples(Source(corpus)) if corpus else generated_samples()
    matchers = {arch: load(arch, device) for arch in ("hybrid", "smn-dynamic", "dua")}
    matchers |= {path.name: Matcher.load(path, device=device) for path in model or ()}
    peer, smn, dua, rows = minilm_timers(samples) if minilm else {}, EagerSmn().eval(), EagerDua(), []
    for name, matcher in matchers.items():
        eager = partial(median_ms, dua, samples[:1]) if name == "dua" else partial(median_ms, smn, samples[:3])
        timers = {case: partial(own_ms, matcher, samples, case) for case in CASES}
        timers |= {"eager": eager} | {f"MiniLM {case}": timer for case, timer in peer.items()}
        # All take turns, since a machine's speed drifts. DUA's baseline is slow, so it gets one turn.
        turns = range(1 if name == "dua" else rounds)
        runs = [{key: timer() for key, timer in timers.items()} for _ in turns]
        for case in CASES:
            others = "eager", "MiniLM cold" if case == "cold" else "MiniLM warm"
            ratios = (median(run.get(other, math.nan) / run[case] for run in runs) for other in others)
            rows.append((name, case, median(run[case] for run in runs), *(f"{ratio:.1f}×" for ratio in ratios)))
        baselines = (f"{key} {median(run[key] for run in runs):.0f}" for key in timers if key not in CASES)
        print(f"Beside {name}, in ms: {', '.join(baselines)}")
    print_table(("model", "case", "p50 ms", "over eager", "over MiniLM"), rows)


if __name__ == "__main__":
    typer.run(main)
