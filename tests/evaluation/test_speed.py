import json
from dataclasses import asdict, replace

import pytest

from matcher import InputError, Matcher
from matcher.evaluation import speed
from matcher.evaluation.workloads import CASES, CHANGED_LIST, POOL, TOP_THREE, generated_samples

SAVED = speed.Figures(1, 2, per_second=900, ratio=10, peak_mb=1, graph_runs=5, cells=100, cache_hits=8, cache_misses=2)


def verdict(*changes):
    runs = iter(replace(SAVED, **change) for change in changes)
    return speed.judge("warm", lambda: next(runs), {"warm": SAVED}, speed.TOLERANCE)


def test_a_lasting_slowdown_fails_and_a_passing_one_does_not():
    assert verdict(*[{"ratio": 13}] * 4).is_slow(speed.TOLERANCE)
    assert not verdict({"ratio": 20}, {"ratio": 10.5}).is_slow(speed.TOLERANCE)
    assert not verdict({"p50_ms": 3}).is_slow(speed.TOLERANCE)  # a slower machine


def test_more_work_is_named():
    more = {"graph_runs": 6, "cells": 103, "cache_misses": 3}
    assert verdict(more).more_work == ["graph runs", "cells", "cache misses"]
    assert verdict({"graph_runs": 4, "cache_misses": 1}).more_work == []


def test_a_run_saved_by_the_first_release_still_judges_its_cases(tmp_path):
    figures = {name: value for name, value in asdict(SAVED).items() if name != "cache_misses"}
    (file := tmp_path / "saved.json").write_text(json.dumps({"format_version": 1, "cases": {"warm": figures}}))
    saved, more = speed.load(file, ["warm"]), replace(SAVED, graph_runs=6, cache_misses=9)
    assert speed.judge("warm", lambda: more, saved, speed.TOLERANCE).more_work == ["graph runs"]
    assert speed.judge(POOL, lambda: more, saved, speed.TOLERANCE).slowdown is None
    with pytest.raises(InputError, match="no case 'cold'"):
        speed.load(file, ["cold"])


def test_each_case_finds_the_caches_as_its_name_says(model):
    loaded, samples = Matcher.load(model, threads=1), generated_samples(turns=4, candidates=5)[:1]
    cases = (*CASES, CHANGED_LIST, TOP_THREE, POOL)
    *misses, pool = (speed.measure(loaded, samples, case, rounds=1).cache_misses for case in cases)
    # The list, its candidates and the turns; the turns; two of them; the list too; the turns.
    assert misses == [1 + 5 + 4, 4, 2, 1 + 2, 4]
    assert 1 < pool <= 3  # the new messages and the shortlist, but none of its replies


def test_a_changed_list_has_a_fifth_swapped_and_the_rest_in_another_order():
    (sample, *_) = generated_samples()
    changed = sample.requests(CHANGED_LIST)[-1].candidates
    kept = [text for text in changed if text in sample.candidates]
    assert (len(changed), len(kept)) == (100, 80) and kept != sample.candidates[20:]
