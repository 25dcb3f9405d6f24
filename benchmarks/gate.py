"""The regression gate: this checkout against benchmarks/baseline.json."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import typer

from benchmarks.baselines import load
from matcher.cli.bench import conclude, print_verdicts
from matcher.evaluation import gate, machine, speed
from matcher.evaluation.pool_workloads import POOL_CASES
from matcher.evaluation.workloads import ALL_CASES, CASES, generated_samples

BASELINE = Path(__file__).with_name("baseline.json")
# Architecture, case, turns, candidates, requests.
WORKLOADS = [
    *(("hybrid", case, 10, 100, 20) for case in ALL_CASES),
    ("hybrid", "cold", 1, 1, 20),
    *(("hybrid", case, 10, 100, 20) for case in POOL_CASES),
    *(("smn-dynamic", case, 10, 100, 4) for case in CASES),
    ("dua", "warm", 4, 10, 6),
]


def main(save: bool = False, counts_only: bool = False) -> None:
    """--save writes a new baseline. --counts-only never fails on time."""
    rounds, tolerance = (1, float("inf")) if counts_only else (7, gate.TOLERANCE)
    with ExitStack() as stack:
        runs = {}
        for arch, case, turns, candidates, requests in WORKLOADS:
            # One thread, since a second one's luck is most of the noise.
            matcher = stack.enter_context(load(arch, threads=1))
            samples = generated_samples(turns, candidates)[:requests]
            name = f"FAQ, {case}" if case in POOL_CASES else f"{case}, {turns}x{candidates}"
            runs[f"{arch}, {name}"] = partial(speed.measure, matcher, samples, case, rounds)
        setup = gate.Setup("several", "generated", 1, "cpu", machine.processor())
        saved = gate.Baseline({}) if save else gate.load(BASELINE, list(runs))
        gate.check_setup(saved.setup or setup, setup)
        verdicts = gate.judge(
            runs, saved.cases, tolerance, to_save=save, memory_bound=[name for name in runs if "FAQ" in name]
        )
    print_verdicts(verdicts)
    raise typer.Exit(conclude(verdicts, BASELINE if save else None, setup))


if __name__ == "__main__":
    typer.run(main)
