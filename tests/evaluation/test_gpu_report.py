"""The parts of `make gpu-report` and of the GPU's gate that need no GPU."""

import subprocess

from benchmarks import gpu_report
from benchmarks.gpu_counts import bucketed_cells
from benchmarks.gpu_report import Section, latency_table, page
from benchmarks.gpu_timing import Timing, time_provider
from matcher.evaluation.workloads import generated_samples
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device


def test_each_case_is_timed_on_three_sides(model):
    timings = time_provider("cpu", [str(model)], None, requests=1)
    assert [(timing.candidates, timing.case) for timing in timings] == [
        (candidates, case) for candidates in (100, 1000) for case in ("cold", "warm", "next turn")
    ]
    assert all(min(timing.gpu, timing.cpu, timing.eager) > 0 for timing in timings)


def test_a_quicker_gpu_has_ratios_over_one():
    table = latency_table("cuda", [Timing("starter", 100, "cold", gpu=2, cpu=10, eager=1)])
    assert table.endswith("| starter | 100 | cold | 2.00 | 10.00 | 1.00 | 5.00× | 0.50× |")


def test_the_page_names_a_crash_and_each_missing_provider(monkeypatch):
    crash = subprocess.CompletedProcess([], -11, stdout="", stderr="Segmentation fault")
    monkeypatch.setattr(gpu_report, "run_module", lambda *arguments: crash)
    sections = {"cuda": [Section("Tests", True, ""), gpu_report.doctor_section("cuda")]}
    text = page(sections, {"webgpu": "no\nadapter"})
    assert "| cuda | **failed**: doctor |" in text and "Segmentation fault\nexit status -11" in text
    assert "| webgpu | not run: no adapter |" in text


def test_the_gates_reference_is_what_the_cpus_buckets_match(trained):
    engine, sample = Engine(ModelFolder.read(trained("smn-dynamic")), Device()), generated_samples(4, 300)[0]
    engine.score([engine.read_job(sample.messages, sample.candidates)])
    assert 1 <= engine.counts.cells / bucketed_cells(engine, sample) < 1.2
