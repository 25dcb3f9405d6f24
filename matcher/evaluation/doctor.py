"""Checks of an install: what loads, where each operator runs, and whether scores agree with the CPU's."""

import platform
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from matcher.evaluation.speed import measure
from matcher.evaluation.workloads import CASES, generated_samples
from matcher.runtime.engine import Engine
from matcher.runtime.errors import DeviceError
from matcher.runtime.graphs import webgpu
from matcher.runtime.graphs.devices import PROVIDERS, Device, automatic_choices, installed_version, package_conflict
from matcher.runtime.graphs.nvidia import has_driver
from matcher.runtime.matcher import Matcher, engine_of

_PACKAGES = (
    "reply-matcher",
    "onnxruntime",
    "onnxruntime-gpu",
    "onnxruntime-ep-webgpu",
    "nvidia-cudnn-cu13",
    "tensorrt-cu13",
    "tokenizers",
    "numpy",
)
_HEAVY = {"Conv", "FusedConv", "MaxPool", "GRU", "MatMul", "FusedMatMul", "Gemm", "Softmax", "ReduceMax", "ScatterND"}
# fp32 on a GPU adds in another order than on a CPU.
_TOLERANCE = {"fp32": 1e-3, "fp16": 0.25}


@dataclass
class Diagnosis:
    versions: dict[str, str]
    driver: bool
    device: str | None = None
    notes: list[str] = field(default_factory=list)
    operators: dict[str, dict[str, int]] = field(default_factory=dict)  # by provider
    parity: float | None = None
    latency_ms: dict[str, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    adapter: str | None = None  # what WebGPU runs on


def diagnose(model: Path | None, device: str) -> Diagnosis:
    """Load a model on a device and try it. A device that does not work is listed in `problems`, and not raised."""
    versions = {name: version for name in _PACKAGES if (version := installed_version(name))}
    result = Diagnosis({"python": platform.python_version()} | versions, has_driver())
    if conflict := package_conflict():
        result.problems.append(conflict)
    if device == "auto":
        # The GPU is checked even if it would lose its trial.
        device = next(iter(automatic_choices()), "cpu")
        result.notes.append(_what_auto_means(model, device))
    Device.parse(device)
    try:
        matcher = Matcher.load(model, device=device)
    except DeviceError as error:
        result.problems.append(str(error))
        return result
    with matcher:
        engine, result.device = engine_of(matcher), matcher.device
        engine.language.stop()  # the texts below are made up
        if engine.manifest.gpu_bytes:
            # A CPU is compared with the GPU's plan run there, and a GPU with the CPU's plan.
            with closing(Engine(engine.folder, Device(), tiled=engine.device.kind == "cpu")) as other:
                _check_placement(engine if engine.device_sessions else other, result)
                _check_parity(engine, other, result)
        else:
            result.notes.append(f"this model runs only on the CPU; for a GPU, {engine.folder.renewal}")
        if engine.device.kind == "webgpu":
            result.adapter = webgpu.find_adapter().name
        if engine.device.kind != "cpu" and engine.device.is_emulated():
            result.notes.append("this adapter runs on the CPU and says nothing of a GPU's speed, so nothing was timed")
        else:
            samples = generated_samples()[:5]
            result.latency_ms = {case: measure(matcher, samples, case, rounds=2).p50_ms for case in CASES}
    return result


def _what_auto_means(model: Path | None, first_choice: str) -> str:
    if first_choice == "cpu":
        return "no NVIDIA driver was found, and no GPU for the `webgpu` extra, so auto means the CPU"
    with Matcher.load(model) as chosen:
        return f"auto takes a GPU only if a short trial shows a gain, and here it took {chosen.device}"


def _check_placement(engine: Engine, result: Diagnosis) -> None:
    assert engine.device_sessions
    placed: dict[str, Counter[str]] = defaultdict(Counter)
    for provider, operator in engine.device_sessions.placement():
        placed[provider][operator] += 1
    result.operators = {provider: dict(counts.most_common()) for provider, counts in placed.items()}
    if engine.device.kind != "cpu" and (heavy := _HEAVY & placed[PROVIDERS["cpu"]].keys()):
        package = "onnxruntime-ep-webgpu" if engine.device.kind == "webgpu" else "onnxruntime-gpu"
        result.problems.append(f"{', '.join(sorted(heavy))} fell back to the CPU; upgrade {package}")


def _check_parity(engine: Engine, other: Engine, result: Diagnosis) -> None:
    jobs = [engine.read_job(sample.messages, sample.candidates[:12]) for sample in generated_samples()[:2]]
    pairs = zip(engine.score(jobs), other.score(jobs), strict=True)
    result.parity = float(np.max([np.abs(found.scores - expected.scores).max() for found, expected in pairs]))
    if not result.parity <= _TOLERANCE[engine.manifest.precision]:
        result.problems.append(f"scores differ from the CPU's by {result.parity:.2g}; use the CPU, or an fp32 export")
