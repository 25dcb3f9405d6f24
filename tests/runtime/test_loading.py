import json
import logging
import os
import shutil

import onnxruntime
import pytest

from matcher import DeviceError, Matcher, ModelError
from matcher.runtime.folder import STARTER, read_manifest
from matcher.runtime.graphs import devices
from matcher.runtime.graphs.devices import Device, has_driver
from matcher.runtime.threads.workers import usable_cpus

without_gpu = pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.mark.parametrize("name", ["match-20x10.onnx", "model.safetensors", "tokenizer.json", "config.json"])
def test_a_file_cut_short_or_missing_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:100])
    with pytest.raises(ModelError, match=name):
        Matcher.load(folder)
    (folder / name).unlink()
    with pytest.raises(ModelError, match=name):
        Matcher.load(folder)


def test_another_models_tokenizer_is_named(folder):
    shutil.copy(STARTER / "tokenizer.json", folder)
    with pytest.raises(ModelError, match=r"tokenizer\.json.*another model"):
        Matcher.load(folder)


def test_a_newer_format_is_refused_by_its_version(folder):
    (folder / "config.json").write_text(json.dumps({"format_version": 7, "unheard_of": True}))
    with pytest.raises(ModelError, match="format 7"):
        Matcher.load(folder)


def test_a_loaded_model_outlives_its_folder(folder):
    loaded = Matcher.load(folder)
    shutil.rmtree(folder)
    assert loaded.explain("hi", "hello").score == pytest.approx(loaded.score("hi", ["hello"])[0])


def test_the_starter_is_small_and_sensible(starter):
    assert sum(file.stat().st_size for file in STARTER.iterdir()) <= 10_000_000
    messages = ["I need a table for two", "Which city?", "San Jose"]
    replies = ["Your balance is $420.", "What kind of food would you like to eat in San Jose?", "Try sudo apt update."]
    assert starter.rank(messages, replies)[0].index == 1


@without_gpu
@pytest.mark.parametrize("device", ["cuda", "cuda:1", "tensorrt"])
def test_a_gpu_that_is_not_there_is_an_error(model, device):
    with pytest.raises(DeviceError, match=f"cannot run on {device}: no NVIDIA driver"):
        Matcher.load(model, device=device)


@without_gpu
def test_a_quiet_fall_back_to_the_cpu_is_caught(model, monkeypatch):
    monkeypatch.setattr(Device, "prepare", lambda self: None)
    with pytest.raises(DeviceError, match="cannot run on cuda"):
        Matcher.load(model, device="cuda")


@without_gpu
def test_auto_falls_back_and_says_why(model, caplog):
    with caplog.at_level(logging.INFO, "matcher.runtime"):
        assert Matcher.load(model).device == "cpu"
    assert "no NVIDIA driver" in caplog.text


@without_gpu
def test_two_runtimes_installed_together_are_pointed_out(model, monkeypatch):
    monkeypatch.setattr(devices, "installed_version", lambda package: onnxruntime.__version__)
    with pytest.raises(DeviceError, match="both onnxruntime and onnxruntime-gpu"):
        Matcher.load(model, device="cuda")


def test_an_unknown_device_lists_the_known_ones(model):
    with pytest.raises(DeviceError, match="choose auto, cpu"):
        Matcher.load(model, device="gpu")


def test_tensorrt_gets_profiles_caches_and_a_memory_cap(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MATCHER_ENGINE_CACHE", str(tmp_path))
    (_, tensorrt), (_, cuda) = Device("tensorrt", 1, memory_mb=2).providers(read_manifest(model), "encode-20")
    shapes = [tensorrt[f"trt_profile_{bound}_shapes"] for bound in ("min", "opt", "max")]
    assert shapes == ["ids:4x20", "ids:128x20", "ids:128x20"]
    assert tensorrt["trt_engine_cache_path"].startswith(str(tmp_path))
    assert (cuda["device_id"], cuda["gpu_mem_limit"]) == (1, 2**20)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "max 100000", "pod/cpu.max": "150000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_a_containers_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    for name, content in (files | {"membership": "0::/pod/app\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert usable_cpus(tmp_path, tmp_path / "membership") == expected
