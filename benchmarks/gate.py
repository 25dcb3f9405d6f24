"""The regression gate: this checkout against benchmarks/baseline.json."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer

from benchmarks.baselines import load
from matcher import Matcher
from matcher.cli.checks import print_verdicts
from matcher.evaluation import speed
from matcher.evaluation.workloads import ALL_CASES, CASES, generated_samples
from matcher.runtime.matcher import engine_of

BASELINE = Path(__file__).with_name("baseline.json")
# Architecture, case, turns, candidates, requests.
WORKLOADS = [
    *(("hybrid", case, 10, 100, 20) for case in ALL_CASES),
    ("hybrid", "cold", 1, 1, 20),
    *(("smn-dynamic", case, 10, 100, 4) for case in CASES),
    ("dua", "warm", 4, 10, 6),
]


def slow_down(matcher: Matcher, share: float) -> None:
    score = engine_of(matcher).score

    def slower(jobs: list) -> list:
        start = time.perf_counter()
        results = score(jobs)
        end = start + (time.perf_counter() - start) * (1 + share)
        while time.perf_counter() < end:
            pass
        return results

    engine_of(matcher).score = slower


def median_of_three(judge: Callable[[], speed.Verdict]) -> speed.Verdict:
    return sorted((judge() for _ in range(3)), key=lambda verdict: verdict.figures.ratio)[1]


def main(save: bool = False, counts_only: bool = False, plant: float = 0.0) -> None:
    """--save writes a new baseline. --counts-only never fails on time. --plant 0.3 adds 30%, to try the gate."""
    names = [f"{arch}, {case}, {turns}x{candidates}" for arch, case, turns, candidates, _ in WORKLOADS]
    saved, verdicts = None if save else speed.load(BASELINE, names), []
    rounds = 1 if counts_only else 7
    for name, (arch, case, turns, candidates, requests) in zip(names, WORKLOADS, strict=True):
        with load(arch, threads=1) as matcher:  # one thread, since a second one's luck is most of the noise
            if plant:
                slow_down(matcher, plant)
            run = partial(speed.measure, matcher, generated_samples(turns, candidates)[:requests], case, rounds)
            tolerance = float("inf") if counts_only else speed.TOLERANCE
            judge = partial(speed.judge, name, run, saved, tolerance)
            # A lucky baseline would fail every later run, so it is the middle one of three.
            verdicts.append(median_of_three(judge) if save else judge())
    print_verdicts(verdicts, speed.TOLERANCE)
    if save:
        speed.save(BASELINE, verdicts)
    raise typer.Exit(any(verdict.more_work or verdict.is_slow(tolerance) for verdict in verdicts))


if __name__ == "__main__":
    typer.run(main)
