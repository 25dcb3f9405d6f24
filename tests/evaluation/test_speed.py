from dataclasses import replace

import pytest

from matcher import Matcher
from matcher.evaluation import speed
from matcher.evaluation.workloads import CASES, generated_samples

SAVED = speed.Figures(p50_ms=1, p99_ms=2, per_second=900, ratio=10, peak_mb=1, graph_runs=5, cells=100, cache_hits=8)


def verdict(*changes):
    runs = iter(replace(SAVED, **change) for change in changes)
    return speed.judge("warm", lambda: next(runs), {"warm": SAVED}, speed.TOLERANCE)


def test_a_lasting_slowdown_fails_and_a_passing_one_does_not():
    assert verdict(*[{"ratio": 13}] * 4).is_slow(speed.TOLERANCE)
    assert not verdict({"ratio": 20}, {"ratio": 10.5}).is_slow(speed.TOLERANCE)
    assert not verdict({"p50_ms": 3}).is_slow(speed.TOLERANCE)  # a slower machine


def test_more_work_is_named():
    assert verdict({"graph_runs": 6, "cells": 101, "cache_hits": 7}).more_work == ["graph runs", "cells", "cache hits"]
    assert verdict({"graph_runs": 4, "cache_hits": 9}).more_work == []


def test_each_case_finds_the_caches_as_its_name_says(model):
    samples = generated_samples(turns=4, candidates=5)[:3]
    hits = [speed.measure(Matcher.load(model), samples, case, rounds=1).cache_hits for case in CASES]
    assert hits == pytest.approx([0, 1, 3])  # nothing; the list; the list and two turns
