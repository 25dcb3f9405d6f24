"""Choosing a device, and what is said when one does not load."""

import logging
import os
import sys

import onnxruntime
import pytest

from matcher import DeviceError, Matcher
from matcher.runtime.folder import read_manifest
from matcher.runtime.gpu.tiles import Tiles
from matcher.runtime.graphs import devices, nvidia, vulkan, webgpu
from matcher.runtime.graphs.devices import Device, automatic_choices
from matcher.runtime.graphs.vulkan import Adapter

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
    monkeypatch.setattr("matcher.runtime.engine.automatic_choices", lambda: ["cuda:99"])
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
    limits = Tiles(manifest, Device("tensorrt"), 0).limits["store-20"]
    with_tf32 = nvidia.tensorrt_options(1, limits, manifest, "store-20")
    nvidia.load_libraries(tensorrt=True)
    options = nvidia.tensorrt_options(1, limits, manifest, "store-20")
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
    assert options["trt_engine_cache_path"].startswith(str(tmp_path))
    assert options["trt_engine_cache_path"] != with_tf32["trt_engine_cache_path"]
    shapes = [options[f"trt_profile_{bound}_shapes"].split(",")[0] for bound in ("min", "max")]
    assert shapes == ["ids:16x20", "ids:1024x20"]
    cuda = nvidia.cuda_options(1, limits)
    assert (cuda["device_id"], cuda["gpu_mem_limit"], cuda["use_tf32"]) == (1, limits.memory, 0)
