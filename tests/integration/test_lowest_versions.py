"""The versions that `pyproject.toml` allows: the lowest of each really work, and the extras agree on other machines."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.servers import serving

pytestmark = pytest.mark.integration
ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = ["parquet", "postgres"]
# Between them, these use each dependency, and none needs torch.
SUITES = ["tests/serve", "tests/data", "tests/runtime/text", "tests/runtime/pool/test_replying.py"]


def run(*command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


def requirements(*extras):
    """Those of a plain install, and of these extras."""
    lines = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return [Requirement(line) for line in PROJECT["dependencies"] + lines]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The interpreter of an environment with the lowest version of each direct dependency, and with pytest."""
    folder = tmp_path_factory.mktemp("lowest")
    source = shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    uv("venv", "--python", sys.executable, folder / "env")
    install = ["pip", "install", "--python", folder / "env"]
    uv(*install, "--resolution", "lowest-direct", f"{source}[{','.join(EXTRAS)}]")
    uv(*install, "filelock", "httpx", "hypothesis", "pytest")
    return folder / "env" / "bin" / "python"


def test_each_floor_can_be_installed(python):
    listed = json.loads(uv("pip", "list", "--python", python, "--format", "json"))
    installed = {canonicalize_name(package["name"]): Version(package["version"]) for package in listed}
    for requirement in requirements(*EXTRAS):
        if requirement.marker is None or requirement.marker.evaluate():
            (floor,) = (Version(bound.version) for bound in requirement.specifier if bound.operator == ">=")
            version = installed[canonicalize_name(requirement.name)]
            assert (version.major, version.minor) == (floor.major, floor.minor), requirement


def test_the_commands_and_the_server_run(python, tmp_path):
    matcher, pool = python.with_name("matcher"), tmp_path / "pool.db"
    assert "--max-queue" in run(matcher, "serve", "--help")
    run(matcher, "pool", "add", pool, ROOT / "examples" / "helpdesk.csv")
    with serving("--pool", pool, python=python) as server:
        answer = httpx.post(f"{server.url}/v1/reply", json={"messages": "How do I cancel my order?"}, timeout=30)
        assert answer.json()["results"][0]["id"] == "cancel"


def test_a_pool_in_postgresql_replies(python, postgres):
    matcher, pool = python.with_name("matcher"), postgres.new_database()
    run(matcher, "pool", "add", pool, ROOT / "examples" / "helpdesk.csv")
    answer = json.loads(run(matcher, "reply", pool, "-m", "How do I cancel my order?", "--json"))
    assert answer["results"][0]["id"] == "cancel"


def test_the_suites_pass(python, model, trained):
    for arch in ("smn-dynamic", "dua"):  # that environment has no torch to train them with
        trained(arch)
    env = os.environ | {"MATCHER_TEST_MODELS": str(model.parents[1])}
    run(python, "-m", "pytest", "-q", "-m", "not integration", "-p", "no:cacheprovider", *SUITES, cwd=ROOT, env=env)


def test_the_lowest_libraries_for_training_load_mpnet_and_export(tmp_path):
    """With this environment's torch, since an old one is a download of gigabytes."""
    uv("venv", "--python", sys.executable, tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).glob("*torch*"):
        (packages / path.name).symlink_to(path)
    (tmp_path / "overrides.txt").write_text("torch; sys_platform == 'none'")
    floors = [
        r for r in requirements("train", "encoder")[len(requirements()) :] if r.name not in ("torch", PROJECT["name"])
    ]
    pins = [f"{r.name}=={bound.version}" for r in floors for bound in r.specifier if bound.operator == ">="]
    others = [*requirements(), "sympy", "networkx", "setuptools"]
    uv("pip", "install", "--python", tmp_path / "env", "--overrides", tmp_path / "overrides.txt", *pins, *others)
    python = tmp_path / "env/bin/python"
    load = "from matcher.training.encoders.pretrained import load_pretrained as load; load(sys.argv[1], 32)"
    run(python, "-c", f"import sys; {load}", "sentence-transformers/all-mpnet-base-v2", cwd=ROOT)
    run(python, "-m", "matcher", "export", "starter", "--format", "single", "--out", tmp_path / "one.onnx", cwd=ROOT)


@pytest.mark.parametrize(
    ("system", "machine", "wheel"),
    [("linux", "x86_64", "onnxruntime-gpu"), ("linux", "aarch64", "onnxruntime"), ("darwin", "arm64", "onnxruntime")],
)
def test_no_extra_brings_a_second_wheel_of_onnx_runtime(system, machine, wheel):
    platform = {"sys_platform": system, "platform_machine": machine}
    wanted = [r for r in requirements(*PROJECT["optional-dependencies"]) if not r.marker or r.marker.evaluate(platform)]
    assert {r.name for r in wanted} & {"onnxruntime", "onnxruntime-gpu"} == {wheel}
