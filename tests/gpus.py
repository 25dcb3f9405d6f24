"""Which GPU providers this machine can test, and requests to test them with."""

import os
import random
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from matcher import DeviceError
from matcher.runtime.engine import Engine
from matcher.runtime.graphs import webgpu
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.devices import PROVIDERS, Device
from matcher.runtime.matcher import engine_of
from tests.chats import sentences

GPUS = ("webgpu", "cuda", "tensorrt")
_ADD = '<ir_version: 10, opset_import: ["": 18]> add (float[2] x) => (float[2] y) { y = Add(x, x) }'


@cache
def why_missing(name):
    """Why a provider does not load, or None if it does. No model is tried, so a fault of ours is never a reason."""
    if name == "webgpu":
        _use_swiftshader_without_a_card()
    try:
        Device(name).prepare()
    except DeviceError as error:
        return str(error)
    if name == "webgpu":
        return None
    try:
        graph = onnx.parser.parse_model(_ADD).SerializeToString()
        loaded = onnxruntime.InferenceSession(graph, providers=[PROVIDERS[name]]).get_providers()
    except Exception as error:  # ONNX Runtime's errors have no common base
        return str(error)
    return None if PROVIDERS[name] in loaded else f"ONNX Runtime cannot load {PROVIDERS[name]}"


def _use_swiftshader_without_a_card():
    """Chromium brings a software adapter, on which WebGPU has device memory and kernels of its own."""
    with suppress(DeviceError):
        webgpu.find_adapter()
        return
    if chromium := shutil.which("chromium"):
        places = Path(chromium).resolve().parent, Path(chromium).parents[1] / "lib" / "chromium"
        for driver in filter(Path.exists, (place / "vk_swiftshader_icd.json" for place in places)):
            os.environ.update({"VK_DRIVER_FILES": str(driver), webgpu.ALLOW_SOFTWARE: "1"})
            os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())


def counted(loaded, *request):
    """The work that a request takes."""
    counts = engine_of(loaded).counts
    before = replace(counts)
    loaded.score(*request)
    return Counts(**{name: count - getattr(before, name) for name, count in vars(counts).items()})


def work(loaded, *request):
    """The times that a request waits for the device, and the candidates that it encodes."""
    counts = counted(loaded, *request)
    return counts.waits, counts.encoded


def assert_same_as_cpu(loaded, requests):
    engine = engine_of(loaded)
    # fp32 on a GPU adds in another order than on a CPU.
    tolerance = 1e-4 if engine.device.kind == "cpu" else 1e-3
    jobs = [engine.read_job(*request) for request in requests]
    for found, expected in zip(engine.score(jobs), Engine(engine.folder, Device()).score(jobs), strict=True):
        np.testing.assert_allclose(found.scores, expected.scores, atol=tolerance)
        np.testing.assert_array_equal(found.truncated, expected.truncated)


def mixed_requests(seed, count, most):
    """Short and long turns and lists, with texts that recur as a turn and as a reply."""
    rng, texts = random.Random(seed), ["", *sentences(300, longest=8), *sentences(200, seed=1, longest=45)]
    sources = [texts[:300], texts[300:], texts]
    return [
        (rng.sample(rng.choice(sources), rng.randint(1, 5)), rng.choices(rng.choice(sources), k=rng.randint(0, most)))
        for _ in range(count)
    ]
