"""Checks of an install: what loads, where each operator runs, and whether scores agree with the CPU's."""

import platform
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from matcher.evaluation.speed import measure
from matcher.evaluation.workloads import CASES, generated_samples
from matcher.runtime.engine import Engine
from matcher.runtime.errors import DeviceError
from matcher.runtime.folder import gpu_graphs
from matcher.runtime.graphs.devices import Device, has_driver, installed_version, package_conflict
from matcher.runtime.graphs.sessions import open_session
from matcher.runtime.matcher import Matcher, engine_of

_PACKAGES = (
    "reply-matcher",
    "onnxruntime",
    "onnxruntime-gpu",
    "nvidia-cudnn-cu13",
    "tensorrt-cu13",
    "tokenizers",
    "numpy",
)
_HEAVY = {"Conv", "FusedConv", "MaxPool", "GRU", "MatMul", "FusedMatMul", "Gemm", "Softmax", "ReduceMax"}
# fp32 on a GPU adds in another order than on a CPU.
_TOLERANCE = {"fp32": 2e-3, "fp16": 0.25}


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


def diagnose(model: Path | None, device: str) -> Diagnosis:
    versions = {"python": platform.python_version()} | {name: v for name in _PACKAGES if (v := installed_version(name))}
    result = Diagnosis(versions, has_driver())
    if conflict := package_conflict():
        result.problems.append(conflict)
    if device == "auto":
        device = "cuda" if result.driver else "cpu"
        if not result.driver:
            result.notes.append("no NVIDIA driver was found, so auto means the CPU")
    Device.parse(device)
    try:
        matcher = Matcher.load(model, device=device)
    except DeviceError as error:
        result.problems.append(str(error))
        return result
    with matcher:
        result.device = matcher.device
        _check_placement(engine_of(matcher), result)
        _check_parity(engine_of(matcher), result)
        samples = generated_samples()[:5]
        result.latency_ms = {case: measure(matcher, samples, case, rounds=2).p50_ms for case in CASES}
    return result


def _check_placement(engine: Engine, result: Diagnosis) -> None:
    placed: dict[str, Counter[str]] = {}
    for graph in gpu_graphs(engine.manifest):
        for part in open_session(engine.folder, graph, engine.device, record=True).get_provider_graph_assignment_info():
            placed.setdefault(part.ep_name, Counter()).update(node.op_type for node in part.get_nodes())
    result.operators = {provider: dict(counts.most_common()) for provider, counts in placed.items()}
    if engine.device.kind != "cpu" and (heavy := _HEAVY & placed.get("CPUExecutionProvider", {}).keys()):
        result.problems.append(f"{', '.join(sorted(heavy))} fell back to the CPU; upgrade onnxruntime-gpu")


def _check_parity(engine: Engine, result: Diagnosis) -> None:
    """Against the CPU's plan; on a CPU, against the GPU's plan run there."""
    other = Engine(engine.folder, Device(), tiled=engine.device.kind == "cpu")
    jobs = [engine.read_job(sample.messages, sample.candidates[:12]) for sample in generated_samples()[:2]]
    pairs = zip(engine.score(jobs), other.score(jobs), strict=True)
    result.parity = float(np.max([np.abs(own.scores - theirs.scores).max() for own, theirs in pairs]))
    if not result.parity <= _TOLERANCE[engine.manifest.precision]:
        result.problems.append(f"scores differ from the CPU's by {result.parity:.2g}; use the CPU, or an fp32 export")
