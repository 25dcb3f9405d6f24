"""The gate's decisions, on figures that are given. Nothing here depends on a clock."""

import json
from dataclasses import replace
from itertools import chain, repeat

import pytest

from matcher import InputError, Pool
from matcher.evaluation import gate, machine, speed
from matcher.evaluation.workloads import generated_samples
from tests.chats import make_chats, write_lines

COUNTS = {"graph_runs": 5, "cells": 100, "cache_hits": 8, "cache_misses": 2}
SAVED = speed.Figures(1, 2, per_second=900, ratio=10, tail_ratio=20, mean_ratio=11, peak_mb=1, pressure=2, **COUNTS)


@pytest.fixture(autouse=True)
def busy(monkeypatch):
    """What the machine says each time that it is asked. After these it is quiet."""
    answers = []
    monkeypatch.setattr(gate, "_SECONDS_APART", 0)
    monkeypatch.setattr(machine, "is_busy", lambda tolerance: answers.pop(0) if answers else False)
    return answers


def verdict(*changes, saved=SAVED, **options):
    """The last change lasts."""
    runs = (replace(SAVED, **change) for change in chain(changes, repeat(changes[-1])))
    (found,) = gate.judge({"warm": lambda: next(runs)}, {"warm": saved} if saved else {}, gate.TOLERANCE, **options)
    return found


@pytest.mark.parametrize(
    ("change", "part"), [({"ratio": 12}, "median"), ({"tail_ratio": 40}, "tail"), ({"mean_ratio": 13}, "throughput")]
)
def test_a_lasting_slowdown_fails_and_a_passing_one_does_not(change, part):
    assert verdict(change).slower == [part]
    assert gate.exit_code([verdict(change)]) == 1
    assert gate.exit_code([verdict(change, change, change, {})]) == 0


def test_a_slower_machine_passes():
    assert not verdict({"p50_ms": 3, "p99_ms": 6, "per_second": 300}).slower


def test_a_stall_on_every_13th_request_shows_in_the_tail_and_the_mean(matcher, monkeypatch):
    def measured(stall):
        seconds = (
            seconds for number in range(10_000) for seconds in (0.001, 0.002 + stall * (number % 13 == 0), 0.002)
        )
        monkeypatch.setattr(speed, "timed", lambda call: next(seconds))
        return speed.measure(matcher, generated_samples(2, 2), "warm")

    (found,) = gate.judge({"warm": lambda: measured(0.1)}, {"warm": measured(0)}, gate.TOLERANCE)
    assert found.slower == ["tail", "throughput"]


@pytest.mark.parametrize("change", [{}, {"ratio": 30}])
def test_a_busy_machine_neither_passes_nor_fails(busy, change):
    busy += [True] * 100
    assert gate.exit_code([verdict(change)]) == 3
    assert gate.exit_code([verdict(change | {"cells": 200})]) == 1


def test_a_moment_of_noise_is_measured_again(busy):
    busy += [False, True]
    assert gate.exit_code([verdict({"ratio": 30}, {"ratio": 30}, {})]) == 0


def test_shared_caches_do_not_fail_a_build_and_do_not_hide_a_far_slower_one():
    codes = [gate.exit_code([verdict({"pressure": 2.4, "ratio": ratio})]) for ratio in (13, 15, 20)]
    assert codes == [0, 3, 1]


def test_a_baseline_is_the_second_best_of_five():
    runs = ({"ratio": ratio} for ratio in (14, 5, 13, 12, 11))
    assert verdict(*runs, saved=None, to_save=True).figures.ratio == 11


def test_more_work_is_named():
    more = {"graph_runs": 6, "cells": 103, "cache_misses": 3}
    assert verdict(more).more_work == ["graph runs", "cells", "cache misses"]
    assert verdict({"graph_runs": 4, "cache_misses": 1}).more_work == []


def test_a_run_of_format_1_still_judges_its_cases(tmp_path):
    figures = {"p50_ms": 1, "p99_ms": 2, "per_second": 900, "ratio": 10, "peak_mb": 1} | COUNTS
    del figures["cache_misses"]
    (file := tmp_path / "saved.json").write_text(json.dumps({"format_version": 1, "cases": {"warm": figures}}))
    saved = gate.load(file, ["warm"]).cases["warm"]
    assert gate.exit_code([verdict({}, saved=saved)]) == 0
    assert verdict({"graph_runs": 6, "cache_misses": 9}, saved=saved).more_work == ["graph runs"]
    assert verdict({"tail_ratio": 1000}, saved=saved).slower == ["tail"]
    with pytest.raises(InputError, match="no case 'cold'"):
        gate.load(file, ["cold"])


@pytest.fixture
def bench(cli, model, tmp_path, monkeypatch):
    """The command, with a saved baseline. Its figures are the saved ones with the given changes."""
    data = write_lines(tmp_path / "chats.jsonl", make_chats(30))

    def run(*options, status=0, data=data, **change):
        monkeypatch.setattr(speed, "measure", lambda *arguments: replace(SAVED, **change))
        return cli("bench", data, "--model", model, "--candidates", 10, "--threads", 1, *options, status=status)

    monkeypatch.chdir(tmp_path)
    run("--save", "saved.json")
    return run


def test_a_run_that_fails_or_is_noisy_is_not_saved(bench, busy, tmp_path):
    both, before = ["--compare", "saved.json", "--save", "saved.json"], (tmp_path / "saved.json").read_text()
    assert "SLOWER median" in bench(*both, ratio=20, status=1).out
    busy += [True] * 100
    assert "too noisy" in bench(*both, ratio=9, status=3).err
    assert (tmp_path / "saved.json").read_text() == before
    busy.clear()
    bench(*both, ratio=9)
    assert gate.load(tmp_path / "saved.json", []).cases["warm, 10x10"].ratio == 9


def test_a_comparison_says_what_differs_from_its_baseline(bench, starter, tmp_path):
    compare, other = ["--compare", "saved.json"], write_lines(tmp_path / "other.jsonl", make_chats(30, seed=1))
    assert "threads 1, and this run has 2" in bench(*compare, "--threads", 2, status=2).err
    assert "saved with corpus" in bench(*compare, data=other, status=2).err
    assert f"this run has {starter.fingerprint}" in bench(*compare, "--model", "starter", cells=500).err


def test_a_baseline_replaces_no_other_file(bench, model):
    for file in ("chats.jsonl", model / "config.json"):
        assert "will not be replaced" in bench("--save", file, status=2).err


def test_a_pool_is_guarded_as_it_grows_and_is_left_as_it_was(cli, matcher, tmp_path, monkeypatch):
    pool, saved = tmp_path / "faq.db", tmp_path / "saved.json"
    reply = {"text": "At nine.", "questions": ["When do you open?"], "metadata": {"shop": "north"}}
    with Pool.open(pool, matcher, tenant_key="shop") as opened:
        opened.add([reply])
    asked = write_lines(tmp_path / "asked.jsonl", [{"messages": ["are you open on a Sunday"], "reply": None}])
    bench, before = ["bench", asked, "--pool", pool, "--rounds", 1], pool.read_bytes()
    assert "shop" in cli(*bench, status=2).err
    bench += ["--where", "shop=north"]
    report = json.loads(cli(*bench, "--json").out)
    assert [case["name"] for case in report["cases"]] == ["own pool, one message", "own pool, conversation"]
    assert report["setup"]["model"] == matcher.fingerprint and pool.read_bytes() == before

    monkeypatch.setattr(speed, "measure_pool", lambda *arguments: SAVED)
    cli(*bench, "--save", saved)
    monkeypatch.setattr(
        speed, "measure_pool", lambda *arguments: replace(SAVED, cells=10 * SAVED.cells, ratio=1.25 * SAVED.ratio)
    )
    cli(*bench, "--compare", saved)
    monkeypatch.setattr(speed, "measure_pool", lambda *arguments: replace(SAVED, ratio=2 * SAVED.ratio))
    assert "SLOWER median" in cli(*bench, "--compare", saved, status=1).out
    assert "will not be replaced" in cli(*bench, "--save", pool, status=2).err
    assert "has no case" in cli("bench", "--compare", saved, status=2).err


def test_a_missing_pool_is_not_made(cli, tmp_path):
    assert "there is no pool" in cli("bench", "--pool", tmp_path / "none.db", status=2).err
    assert not (tmp_path / "none.db").exists()
