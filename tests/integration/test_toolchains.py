"""Other people's tools at work on ours: torchrun, TensorRT, Hugging Face and pip."""

import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import onnx
import pytest

from benchmarks.baselines import model_folder
from matcher import DeviceError, Matcher
from matcher.evaluation import evaluate
from matcher.export.engines import build_engine, load_tensorrt, self_contained
from matcher.runtime.engine import CACHE_MB
from matcher.runtime.folder import ModelFolder
from matcher.runtime.gpu.tiles import Tiles
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.nvidia import tensorrt_options
from matcher.runtime.masking import tagger
from matcher.runtime.pool.faq import network
from matcher.training import train
from tests.chats import QUICK, TINY, make_chats, write_lines
from tests.export.cuda_kernels import missing_kernels
from tests.servers import free_port
from tests.variants import VARIANTS

pytestmark = pytest.mark.integration
ROOT = Path(__file__).parents[2]
tensorrt = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no TensorRT-RTX wheels"
)


def test_two_processes_write_one_model_and_resume(tmp_path, model):
    data, out = write_lines(tmp_path / "chats.jsonl", make_chats(100)), tmp_path / "model"
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()} -m matcher"
    )
    options = [f"--{name.replace('_', '-')}={value}" for name, value in (TINY | QUICK).items() if name != "progress"]
    command = [sys.executable, *launch.split(), "train", data, "--out", out, "--json", "--resume", *options]
    first, second = (
        subprocess.run(
            [*command, "--epochs", epochs],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
            capture_output=True,
            text=True,
        )
        for epochs in ("3", "8")
    )
    assert first.returncode == second.returncode == 0, first.stderr + second.stderr
    assert f"resuming from step {json.loads(first.stdout)['steps']}" in second.stderr
    together, alone = (evaluate(make_chats(100, seed=5), model=own).metrics["recall@1"] for own in (out, model))
    assert together > alone - 0.05


@tensorrt
@pytest.mark.parametrize(
    ("arch", "ablation", "precision"),
    [(*variant, "fp32") for variant in VARIANTS] + [(arch, None, "fp16") for arch in ("hybrid", "smn-dynamic", "dua")],
)
def test_tensorrt_builds_every_architecture(trained, arch, ablation, precision, tmp_path, cli):
    cli("export", trained(arch, ablation), "--format", "tensorrt", "--precision", precision, "--out", tmp_path)
    facts = json.loads((tmp_path / "engines.json").read_text())
    assert facts["precision"] == precision and facts["profiles"]["encode"]["ids"]["min"] == [4, 20]
    assert all((tmp_path / f"{name}.engine").stat().st_size > 1000 for name in ("encode", "score"))


@tensorrt
@pytest.mark.parametrize("model", ["starter", "smn-dynamic", "dua"])
def test_tensorrt_builds_each_session_of_a_full_size_model_within_its_cap(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MATCHER_ENGINE_CACHE", str(tmp_path))
    folder, trt = model_folder(model), load_tensorrt()
    graphs = Tiles(folder.manifest, Device("tensorrt"), CACHE_MB * 2**20).graphs.values()
    for fixed in graphs:
        options = tensorrt_options(0, fixed, folder.manifest)
        profile = defaultdict(list)
        for bound in ("min", "opt", "max"):
            for name, shape in (entry.split(":") for entry in options[f"trt_profile_{bound}_shapes"].split(",")):
                profile[name].append(tuple(map(int, shape.split("x"))))
        engine = build_engine(trt, self_contained(folder, fixed.graph), profile, options["trt_max_workspace_size"])
        assert len(engine) > 1000, fixed


@tensorrt
@pytest.mark.parametrize(
    "graph", [network.FOLDER / network.GRAPH, tagger.FOLDER / tagger.GRAPH], ids=["reader", "tagger"]
)
def test_tensorrt_builds_the_pools_networks(graph):
    inputs = onnx.load(graph).graph.input

    def shape(one, size):
        return tuple(
            axis.dim_value or size * (4 if axis.dim_param == "spans" else 1) for axis in one.type.tensor_type.shape.dim
        )

    profile = {one.name: [shape(one, size) for size in (1, 12, 32)] for one in inputs}
    assert len(build_engine(load_tensorrt(), graph.read_bytes(), profile)) > 1000


@tensorrt
def test_a_cap_that_is_too_low_fails_the_build():
    folder = model_folder("starter")
    widest = next(iter(Tiles(folder.manifest, Device("tensorrt"), 0).graphs.values()))
    with pytest.raises(DeviceError, match="could not build"):
        build_engine(load_tensorrt(), self_contained(folder, widest.graph), widest.profile(folder.manifest), 2**20)


@tensorrt
def test_minilm_is_tuned_exported_and_built(tmp_path, cli):
    name, out = "sentence-transformers/all-MiniLM-L6-v2", tmp_path / "model"
    train(
        make_chats(20),
        out,
        encoder=name,
        tune_encoder=True,
        epochs=1,
        max_turns=2,
        max_tokens=14,
        batch_size=32,
        progress=False,
    )
    # The training data has none of these words.
    assert Matcher.load(out).rank("my puppy is ill", ["Try rebooting.", "Take the dog to a vet."])[0].index == 1
    assert not missing_kernels(self_contained(ModelFolder.read(out), "encode-14"))
    cli("export", out, "--format", "tensorrt")
    assert (out / "tensorrt" / "encode.engine").stat().st_size > 10**7


def test_the_wheel_adds_one_name_and_ranks_outside_the_checkout(tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size <= 30e6
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {"matcher"}
    assert {"matcher/py.typed", "matcher/serve/static/index.html", "matcher/reports/templates/page.html"} <= set(names)
    assert {"matcher/examples/helpdesk.csv", "matcher/reports/styles/theme.css"} <= set(names)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "-q", wheel], check=True)
    command = [tmp_path / "env/bin/matcher", "rank", "-m", "Thanks, bye", "-c", "Which city?", "-c", "Have a nice day."]
    assert json.loads(subprocess.check_output([*command, "--json"], cwd=tmp_path))["results"][0]["index"] == 1
    assert not list((tmp_path / "env").glob("lib/*/site-packages/torch"))
