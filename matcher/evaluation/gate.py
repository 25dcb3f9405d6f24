"""The latency gate: measured figures against saved ones, and the file that keeps those."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from matcher.evaluation import machine
from matcher.evaluation.saved_files import read_saved, write_saved
from matcher.evaluation.speed import Figures
from matcher.evaluation.workloads import Sample
from matcher.runtime.errors import InputError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
TOLERANCE = 0.15
PASSED, FAILED, TOO_NOISY = 0, 1, 3  # exit codes

_TRIES, _TRIES_TO_SAVE, _MOST_NOISY_TRIES = 4, 3, 4
# By what is judged: its field of `Figures`, and its multiple of the tolerance. A tail rests on a few requests.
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
    is_noisy: bool = False  # whether the machine was too busy for its times to be judged
    changes: dict[str, float] = field(
        default_factory=dict
    )  # of the median, the tail and the throughput: time over saved
    slower: list[str] = field(default_factory=list)  # those of them that are past the tolerance
    more_work: list[str] = field(default_factory=list)  # the counts that got worse
    slowdown: float | None = None  # the median's change


def judge(
    runs: Mapping[str, Callable[[], Figures]],
    saved: Mapping[str, Figures],
    tolerance: float,
    *,
    to_save: bool = False,
    judges_counts: bool = True,
) -> list[Verdict]:
    """Measure each case, and set it against its saved figures if it has any.

    Noise only adds time, so a case that looks slow is measured again after the others, and its best run counts. A run
    on a busy machine does not count. A lucky baseline would fail every later run, so one `to_save` is a median.
    """
    quiet: dict[str, list[Figures]] = {name: [] for name in runs}
    noisy: dict[str, Figures] = {}

    def is_settled(name: str) -> bool:
        if len(quiet[name]) < (_TRIES_TO_SAVE if to_save else 1):
            return False
        return len(quiet[name]) >= _TRIES or not _slower(_changes(quiet[name], saved.get(name)), tolerance)

    noisy_in_a_row, was_busy = 0, machine.is_busy(tolerance)
    for _ in range(_TRIES + _MOST_NOISY_TRIES):
        for name in runs:
            has_given_up = noisy_in_a_row >= _MOST_NOISY_TRIES and (quiet[name] or name in noisy)
            if is_settled(name) or has_given_up:
                continue
            figures, is_busy = runs[name](), machine.is_busy(tolerance)
            if was_busy or is_busy:
                noisy[name], noisy_in_a_row = figures, noisy_in_a_row + 1
            else:
                quiet[name].append(figures)
                noisy_in_a_row = 0
            was_busy = is_busy

    verdicts = []
    for name in runs:
        tries, before, is_noisy = quiet[name] or [noisy[name]], saved.get(name), not is_settled(name)
        changes = _changes(tries, before)
        slower = [] if is_noisy else _slower(changes, tolerance)
        more_work = _more_work(tries[0], before) if before and judges_counts else []
        verdicts.append(Verdict(name, _typical(tries), is_noisy, changes, slower, more_work, changes.get("median")))
    return verdicts


def exit_code(verdicts: Sequence[Verdict]) -> int:
    """Counts are the same on a busy machine, so they can fail there too."""
    if any(verdict.slower or verdict.more_work for verdict in verdicts):
        return FAILED
    return TOO_NOISY if any(verdict.is_noisy for verdict in verdicts) else PASSED


def corpus_digest(samples: Sequence[Sample]) -> str:
    texts = [samples[0].background, *((sample.history, sample.candidates) for sample in samples)]
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def check_setup(saved: Setup, now: Setup) -> None:
    """Raises `InputError` if the times cannot be compared. Another model or processor can be, and gets a warning."""
    differences = {
        name: f"{name} {before}, and this run has {after}"
        for name, before, after in zip(Setup._fields, saved, now, strict=True)
        if before != after
    }
    if refused := [differences[name] for name in ("corpus", "threads", "device") if name in differences]:
        raise InputError(
            f"the baseline was saved with {'; with '.join(refused)}; "
            "give the same data, --threads and --device as then, or save it again"
        )
    if "model" in differences:
        logger.warning("the baseline was saved with %s; times are judged, and counts are not", differences["model"])
    if "processor" in differences:
        logger.warning("the baseline was saved with %s; that alone can move a ratio by half", differences["processor"])


def save(path: Path, verdicts: Sequence[Verdict], setup: Setup | None) -> None:
    cases = {v.name: {key: round(value, 3) for key, value in asdict(v.figures).items()} for v in verdicts}
    write_saved(path, FORMAT_VERSION, {"setup": setup and setup._asdict(), "cases": cases})


def load(path: Path, needed: Sequence[str]) -> Baseline:
    """Cases beyond the `needed` ones may be missing, since earlier releases had fewer."""
    with read_saved(path, FORMAT_VERSION, "bench") as saved:
        cases = {name: _read_figures(figures) for name, figures in saved["cases"].items()}
        baseline = Baseline(cases, Setup(**saved["setup"]) if saved.get("setup") else None)
    if missing := [name for name in needed if name not in cases]:
        raise InputError(f"the saved run has no case {missing[0]!r}; compare with the options that it was saved with")
    return baseline


def _read_figures(saved: dict[str, Any]) -> Figures:
    """Format 1 has only the median as a ratio. The other two follow from its milliseconds."""
    per_ms = saved["ratio"] / saved["p50_ms"]
    derived = {"tail_ratio": per_ms * saved["p99_ms"], "mean_ratio": per_ms * 1000 / saved["per_second"]}
    return Figures(**derived | {"cache_misses": float("inf")} | saved)


def _changes(tries: Sequence[Figures], before: Figures | None) -> dict[str, float]:
    if before is None:
        return {}
    best = {part: min(getattr(figures, name) for figures in tries) for part, (name, _) in _JUDGED.items()}
    return {part: best[part] / getattr(before, name) for part, (name, _) in _JUDGED.items()}


def _slower(changes: Mapping[str, float], tolerance: float) -> list[str]:
    return [part for part, change in changes.items() if change > 1 + tolerance * _JUDGED[part][1]]


def _more_work(now: Figures, before: Figures) -> list[str]:
    limits = {name: getattr(before, name) * (1 + _COUNT_TOLERANCE) for name in _COUNTS.values()}
    return [count for count, name in _COUNTS.items() if getattr(now, name) > limits[name]]


def _typical(tries: Sequence[Figures]) -> Figures:
    return replace(tries[0], **{name: median(getattr(one, name) for one in tries) for name in asdict(tries[0])})
