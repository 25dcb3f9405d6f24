"""Choosing a device, and what is said when one does not load."""

import logging
import os
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import onnxruntime as ort
import pytest

from matcher import DeviceError, Matcher, ModelError
from matcher.runtime import trial
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder, read_manifest
from matcher.runtime.gpu.tiles import Store, Tiles
from matcher.runtime.graphs import devices, nvidia, vulkan, webgpu
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.devices import Device, automatic_choices
from matcher.runtime.graphs.sessions import session_options
from matcher.runtime.graphs.vulkan import Adapter
from tests.pools import FIXTURES

without_nvidia = pytest.mark.skipif(nvidia.has_driver(), reason="this machine has an NVIDIA driver")
linux = pytest.mark.skipif(sys.platform != "linux", reason="WebGPU uses Vulkan on Linux only")
SOFTWARE, CARD = Adapter("llvmpipe", software=True), Adapter("Radeon", software=False)


@pytest.fixture
def adapters(monkeypatch):
    """The list of what Vulkan offers to an installed plugin."""
    offered = []
    monkeypatch.setattr(webgpu, "is_installed", lambda: True)
    monkeypatch.setattr(vulkan, "adapters", lambda: offered)
    monkeypatch.delenv(webgpu.ALLOW_SOFTWARE, raising=False)
    return offered


@pytest.mark.parametrize("device", ["gpu", "webgpu:1", "cuda:", None])
def test_an_unknown_device_lists_the_known_ones(model, device):
    with pytest.raises(DeviceError, match=r"choose auto, cpu.*webgpu"):
        Matcher.load(model, device=device)


@without_nvidia
@pytest.mark.parametrize("device", ["cuda", "cuda:1", "tensorrt"])
def test_a_gpu_that_is_not_there_is_an_error(model, device):
    with pytest.raises(DeviceError, match=f"cannot run on {device}: no NVIDIA driver"):
        Matcher.load(model, device=device)


@without_nvidia
def test_a_quiet_fall_back_to_the_cpu_is_caught(model, monkeypatch):
    monkeypatch.setattr(Device, "prepare", lambda self: None)
    with pytest.raises(DeviceError, match="cannot run on cuda"):
        Matcher.load(model, device="cuda")


@without_nvidia
def test_two_runtimes_installed_together_are_pointed_out(model, monkeypatch):
    monkeypatch.setattr(devices, "installed_version", lambda package: onnxruntime.__version__)
    with pytest.raises(DeviceError, match="both onnxruntime and onnxruntime-gpu"):
        Matcher.load(model, device="cuda")


@without_nvidia
@linux
def test_auto_takes_a_card_and_never_a_software_adapter(model, adapters, monkeypatch, caplog):
    monkeypatch.setenv(webgpu.ALLOW_SOFTWARE, "1")
    adapters.append(SOFTWARE)
    with caplog.at_level(logging.INFO, "matcher.runtime"):
        assert Matcher.load(model).device == "cpu"
    assert "no NVIDIA driver" in caplog.text
    adapters.insert(0, CARD)
    assert automatic_choices() == ["webgpu"]


def test_auto_passes_over_a_gpu_that_fails_with_a_warning(model, monkeypatch, caplog):
    monkeypatch.setattr("matcher.runtime.trial.automatic_choices", lambda: ["cuda:99"])
    assert Matcher.load(model).device == "cpu"
    assert [record.levelname for record in caplog.records if "cannot run on cuda:99" in record.message] == ["WARNING"]


def test_webgpu_without_its_plugin_names_the_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_webgpu", None)
    with pytest.raises(DeviceError, match="install the `webgpu` extra"):
        Matcher.load(model, device="webgpu")


@linux
def test_webgpu_without_a_loader_names_its_package(model, monkeypatch):
    monkeypatch.setattr(webgpu, "is_installed", lambda: True)
    monkeypatch.setattr(vulkan, "LOADER", "libvulkan-that-is-not-installed.so")
    with pytest.raises(DeviceError, match="libvulkan1"):
        Matcher.load(model, device="webgpu")


@linux
def test_webgpu_without_a_card_names_the_remedy(model, adapters):
    with pytest.raises(DeviceError, match="no adapter; install your GPU's Vulkan driver"):
        Matcher.load(model, device="webgpu")
    adapters.append(SOFTWARE)
    with pytest.raises(DeviceError, match=f"llvmpipe, runs on the CPU.*{webgpu.ALLOW_SOFTWARE}=1"):
        Matcher.load(model, device="webgpu")


def test_tensorrt_gets_profiles_a_cache_and_no_tf32(model, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"MATCHER_ENGINE_CACHE": str(tmp_path)})
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    manifest = read_manifest(model)
    fixed = Tiles(manifest, Device("tensorrt"), 0).graphs[Store(128, 20)]
    with_tf32 = nvidia.tensorrt_options(1, fixed, manifest)
    nvidia.load_libraries(tensorrt=True)
    options = nvidia.tensorrt_options(1, fixed, manifest)
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
    assert options["trt_engine_cache_path"].startswith(str(tmp_path))
    assert options["trt_engine_cache_path"] != with_tf32["trt_engine_cache_path"]
    assert {options[f"trt_profile_{bound}_shapes"].split(",")[0] for bound in ("min", "opt", "max")} == {"ids:128x20"}
    assert options["trt_max_workspace_size"] == fixed.memory
    cuda = nvidia.cuda_options(1, fixed.memory)
    assert (cuda["device_id"], cuda["gpu_mem_limit"], cuda["use_tf32"]) == (1, fixed.memory, 0)


def test_a_missing_cudnn_has_its_own_remedy(model, monkeypatch):
    monkeypatch.setattr(nvidia, "loads", lambda library: library == nvidia.DRIVER)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    with pytest.raises(DeviceError, match=r"cuDNN was not found.*install the `cuda` extra") as raised:
        Matcher.load(model, device="cuda")
    assert "gpu_memory_mb" not in str(raised.value)


@pytest.mark.parametrize(
    ("known_ms", "new_ms", "chosen"), [(1, 1, "cuda"), (3, 1, "cpu"), (1, 3, "cpu"), (1.9, 1.9, "cpu")]
)
def test_auto_takes_a_gpu_only_if_it_wins_each_case(model, monkeypatch, caplog, known_ms, new_ms, chosen):
    """The GPU's plan runs on the CPU, under a clock by which the CPU takes 2 ms."""
    now, engines = [0.0], {}

    class Timed(Engine):
        def score(self, jobs):
            encoded = self.counts.encoded
            scored = super().score(jobs)
            on_gpu = new_ms if self.counts.encoded > encoded else known_ms
            now[0] += (on_gpu if self.device_sessions else 2) / 1000
            return scored

    def load(device):
        engines[device.kind] = Timed(ModelFolder.read(model), Device(), cache_mb=8, tiled=device.kind != "cpu")
        return engines[device.kind]

    monkeypatch.setattr(trial, "automatic_choices", lambda: ["cuda"])
    monkeypatch.setattr(trial, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    with caplog.at_level(logging.INFO, "matcher.runtime"):
        winner = trial.quickest(load, 4096)
    assert winner is engines.pop(chosen) and (winner.counts, winner.cache.size) == (Counts(), 0)
    assert f"known candidates take {known_ms:.2f} ms, and 2.00 on the CPU" in caplog.text
    with pytest.raises(ModelError, match="closed"):
        Matcher(*engines.values()).score("hi", ["hello"])


def test_an_fp16_graph_for_webgpu_has_fp32_grus_and_the_same_results(tmp_path, cli):
    cli("export", FIXTURES / "format-2/hybrid", "--precision", "fp16", "--out", tmp_path / "half")
    folder = ModelFolder.read(tmp_path / "half")
    graph = folder.files["encode-turn.onnx"]
    changed = webgpu.with_fp32_grus(graph)
    typed = onnx.shape_inference.infer_shapes(onnx.load_from_string(changed)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in typed.value_info}
    assert {types[node.input[0]] for node in typed.node if node.op_type == "GRU"} == {onnx.TensorProto.FLOAT}
    ids = {"ids": np.arange(1, 9)[None]}
    before, after = (ort.InferenceSession(one, session_options(folder)).run(None, ids) for one in (graph, changed))
    np.testing.assert_allclose(after[0], before[0], atol=0.01)
