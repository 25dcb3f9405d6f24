"""The latency gate: measured figures against saved ones, and the file that keeps those."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from matcher.evaluation import machine
from matcher.evaluation.saved_files import read_saved, write_saved
from matcher.evaluation.speed import Figures
from matcher.evaluation.workloads import Sample
from matcher.runtime.errors import InputError
from matcher.runtime.folder import checksum

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
TOLERANCE = 0.15
PASSED, FAILED, TOO_NOISY = 0, 1, 3  # exit codes

_PASSES = 12  # over the cases that are still open, at most
_SECONDS_APART = 2  # from one pass to the next, since noise comes in bursts
_SLOW_RUNS_TO_FAIL, _RUNS_TO_SAVE, _BUSY_RUNS_TO_GIVE_UP = 4, 5, 6
# For each statistic: its field of `Figures`, and its multiple of the tolerance. The tail is noisy, so it gets more.
_JUDGED = {"median": ("ratio", 1), "tail": ("tail_ratio", 4), "throughput": ("mean_ratio", 1)}
_COUNTS = {"graph runs": "graph_runs", "cells": "cells", "cache misses": "cache_misses"}
# A near tie in a pool's shortlist can fall either way on another processor, and moves a count by this much at most.
_COUNT_TOLERANCE = 0.02


class Setup(NamedTuple):
    """What figures were measured with."""

    model: str  # its fingerprint
    corpus: str  # a digest of the texts that were timed
    threads: int
    device: str
    processor: str


class Baseline(NamedTuple):
    cases: dict[str, Figures]
    setup: Setup | None = None  # format 1 has none


@dataclass(frozen=True)
class Verdict:
    name: str
    figures: Figures
    is_noisy: bool = False  # whether its times are still unsettled
    # Of the median, the tail and the throughput: the time over the saved one.
    changes: dict[str, float] = field(default_factory=dict)
    slower: list[str] = field(default_factory=list)  # those of them that are past the tolerance
    more_work: list[str] = field(default_factory=list)  # the counts that got worse


@dataclass
class _Case:
    """The runs of one case. Noise only adds time, so one good run passes it, and it takes several to fail it."""

    name: str
    saved: Figures | None
    tolerance: float
    least_runs: int
    quiet: list[Figures] = field(default_factory=list)
    busy: list[Figures] = field(default_factory=list)  # beside other processes; they are never judged

    @property
    def is_settled(self) -> bool:
        return len(self.quiet) >= self.least_runs and (not self._past_tolerance(self._best()) or bool(self._slower()))

    def verdict(self, judges_counts: bool) -> Verdict:
        runs, changes = self.quiet or self.busy, self._best()
        more_work = _more_work(runs[0], self.saved) if self.saved and judges_counts else []
        figures, is_noisy = _second_best(runs), not self.is_settled
        return Verdict(self.name, figures, is_noisy, changes, self._slower(), more_work)

    def _best(self) -> dict[str, float]:
        changes = [self._changes(run) for run in self.quiet or self.busy]
        return {part: min(change[part] for change in changes) for part in changes[0]}

    def _slower(self) -> list[str]:
        """The statistics that passed in no run, and in several were slower than cache pressure could explain."""
        slow_runs = Counter(part for run in self.quiet for part in self._past_tolerance(self._changes(run), run))
        return [part for part in self._past_tolerance(self._best()) if slow_runs[part] >= _SLOW_RUNS_TO_FAIL]

    def _changes(self, run: Figures) -> dict[str, float]:
        if self.saved is None:
            return {}
        ratios = {part: getattr(run, name) / getattr(self.saved, name) for part, (name, _) in _JUDGED.items()}
        return {part: ratio / self._pressure(run) for part, ratio in ratios.items()}

    def _pressure(self, run: Figures) -> float:
        return run.pressure / self.saved.pressure if self.saved and self.saved.pressure else 1.0

    def _past_tolerance(self, changes: Mapping[str, float], run: Figures | None = None) -> list[str]:
        # Shared caches can slow a request twice as much as the routine that measures them.
        allowance = max(1.0, self._pressure(run)) if run else 1.0
        return [part for part, change in changes.items() if change / allowance > 1 + self.tolerance * _JUDGED[part][1]]


def judge(
    runs: Mapping[str, Callable[[], Figures]],
    saved: Mapping[str, Figures],
    tolerance: float,
    *,
    to_save: bool = False,
    judges_counts: bool = True,
    memory_bound: Container[str] = (),
) -> list[Verdict]:
    """Measure each case until it is settled against its saved figures, if it has any, or noise prevents that.

    The `memory_bound` cases get twice the tolerance, since other machines' use of the memory slows them.
    """
    least_runs = _RUNS_TO_SAVE if to_save else 1
    cases = [_Case(name, saved.get(name), tolerance * (2 if name in memory_bound else 1), least_runs) for name in runs]
    busy_in_a_row, was_busy, next_pass = 0, machine.is_busy(tolerance), 0.0
    for _ in range(_PASSES):
        time.sleep(max(0, next_pass - time.monotonic()))
        next_pass = time.monotonic() + _SECONDS_APART
        for case in (case for case in cases if not case.is_settled):
            figures, is_busy = runs[case.name](), machine.is_busy(tolerance)
            if was_busy or is_busy:
                case.busy.append(figures)
                busy_in_a_row += 1
            else:
                case.quiet.append(figures)
                busy_in_a_row = 0
            was_busy = is_busy
        verdicts = [case.verdict(judges_counts) for case in cases]
        if exit_code(verdicts) != TOO_NOISY or busy_in_a_row >= _BUSY_RUNS_TO_GIVE_UP:
            break
    return verdicts


def exit_code(verdicts: Sequence[Verdict]) -> int:
    """Counts are the same on a busy machine, so they can fail there too."""
    if any(verdict.slower or verdict.more_work for verdict in verdicts):
        return FAILED
    return TOO_NOISY if any(verdict.is_noisy for verdict in verdicts) else PASSED


def corpus_digest(samples: Sequence[Sample]) -> str:
    return texts_digest([samples[0].background, *((sample.history, sample.candidates) for sample in samples)])


def texts_digest(texts: object) -> str:
    return checksum(json.dumps(texts).encode())[:16]


def check_setup(saved: Setup, now: Setup) -> None:
    """Raises `InputError` if the times cannot be compared. Another model or processor can be, and gets a warning."""
    differences = {
        name: f"{name} {before}, and this run has {after}"
        for name, before, after in zip(Setup._fields, saved, now, strict=True)
        if before != after
    }
    refused = [differences[name] for name in ("corpus", "threads", "device") if name in differences]
    if refused:
        raise InputError(
            f"the baseline was saved with {'; with '.join(refused)}; "
            "give the same data, --threads and --device as then, or save it again"
        )
    if "model" in differences:
        logger.warning("the baseline was saved with %s; times are judged, and counts are not", differences["model"])
    if "processor" in differences:
        logger.warning("the baseline was saved with %s; that alone can move a ratio by half", differences["processor"])


def save(path: Path, verdicts: Sequence[Verdict], setup: Setup) -> None:
    cases = {v.name: {key: round(value, 3) for key, value in asdict(v.figures).items()} for v in verdicts}
    write_saved(path, FORMAT_VERSION, {"setup": setup._asdict(), "cases": cases})


def load(path: Path, needed: Sequence[str]) -> Baseline:
    """Cases beyond the `needed` ones may be missing, since earlier releases had fewer."""
    with read_saved(path, FORMAT_VERSION, "bench") as saved:
        cases = {name: _read_figures(figures) for name, figures in saved["cases"].items()}
        baseline = Baseline(cases, Setup(**saved["setup"]) if saved.get("setup") else None)
    missing = [name for name in needed if name not in cases]
    if missing:
        raise InputError(f"the saved run has no case {missing[0]!r}; compare with the options that it was saved with")
    return baseline


def _read_figures(saved: dict[str, Any]) -> Figures:
    """Format 1 has only the median as a ratio. The other two follow from its milliseconds."""
    per_ms = saved["ratio"] / saved["p50_ms"]
    derived = {"tail_ratio": per_ms * saved["p99_ms"], "mean_ratio": per_ms * 1000 / saved["per_second"]}
    return Figures(**derived | {"cache_misses": float("inf")} | saved)


def _more_work(now: Figures, before: Figures) -> list[str]:
    limits = {name: getattr(before, name) * (1 + _COUNT_TOLERANCE) for name in _COUNTS.values()}
    return [count for count, name in _COUNTS.items() if getattr(now, name) > limits[name]]


def _second_best(runs: Sequence[Figures]) -> Figures:
    """A lucky baseline would fail later runs, and an unlucky one would pass slow ones."""
    ranked = sorted(runs, key=lambda run: run.ratio)[:3]
    middle = ranked[len(ranked) // 3]
    return replace(
        middle, **{name: median(getattr(run, name) for run in ranked) for name in ("tail_ratio", "mean_ratio")}
    )
