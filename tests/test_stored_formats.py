"""What released versions stored still opens, whole. The fixtures are never written again."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from matcher import DeviceError, Matcher, ModelError, Pool
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.training import train
from tests.chats import QUICK
from tests.faqs import nearest

FIXTURES = Path(__file__).with_name("fixtures")
ARCHITECTURES = ["hybrid", "smn-dynamic", "dua"]


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return json.loads(Path("expected.json").read_bytes())


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_model_scores_as_it_did_and_exports_again(expected, arch, cli):
    cli("export", arch, "--out", "again")
    for folder in (arch, "again"):
        scores = Matcher.load(folder, device="cpu").score(expected["messages"], expected["candidates"])
        assert scores == pytest.approx(expected["scores"][arch], abs=1e-4)


@pytest.mark.parametrize("expected", [FIXTURES / "format-3"], indirect=True, ids=["format-3"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_models_gpu_graphs_score_as_it_did(expected, arch):
    tiled = Matcher(Engine(ModelFolder.read(Path(arch)), Device(), tiled=True))
    scores = tiled.score(expected["messages"], expected["candidates"])
    assert scores == pytest.approx(expected["scores"][arch], abs=1e-4)


@pytest.mark.parametrize("expected", [FIXTURES / "format-1", FIXTURES / "format-2"], indirect=True, ids=["1", "2"])
def test_a_model_without_gpu_graphs_runs_on_the_cpu_and_names_the_remedy(expected, monkeypatch, cli):
    monkeypatch.setattr("matcher.runtime.trial.automatic_choices", lambda: ["webgpu"])
    assert Matcher.load("hybrid").device == "cpu"
    with pytest.raises(DeviceError, match=r"run `matcher export \S+hybrid`"):
        Matcher.load("hybrid", device="cuda")
    assert "matcher export" in cli("doctor", "--model", "hybrid", "--device", "cpu").out


@pytest.mark.parametrize("expected", [FIXTURES / "format-1"], indirect=True, ids=["format-1"])
def test_exporting_again_adds_the_graphs_that_a_model_lacks(expected, cli):
    old, candidate = Matcher.load("hybrid", device="cpu"), expected["candidates"][0]
    with pytest.raises(ModelError, match=r"run `matcher export \S+hybrid`"):
        old.explain(expected["messages"], candidate)
    cli("export", "hybrid")
    renewed = Matcher(Engine(ModelFolder.read(Path("hybrid")), Device(), tiled=True))
    parts = renewed.explain(expected["messages"], candidate).parts
    assert renewed.fingerprint == old.fingerprint
    assert sum(parts.values()) == pytest.approx(expected["scores"]["hybrid"][0], abs=1e-4)


def test_a_checkpoint_holds_its_model_and_trains_on(expected):
    shutil.rmtree("hybrid")
    steps, options = expected["steps"]["hybrid"], QUICK | expected.get("options", {})  # format 3 must repeat its own
    assert train("chats.jsonl", "hybrid", resume=True, epochs=12, **options).steps == steps
    scores = Matcher.load("hybrid", device="cpu").score(expected["messages"], expected["candidates"])
    assert scores == pytest.approx(expected["scores"]["hybrid"], abs=1e-2)
    assert train("chats.jsonl", "hybrid", resume=True, epochs=13, **options).steps == steps // 12 * 13


# Pools of later formats are in tests/runtime/pool/test_migration.py.
@pytest.mark.parametrize("expected", [FIXTURES / "format-1"], indirect=True, ids=["format-1"])
def test_a_pool_has_its_replies_history_and_calibration(expected):
    with Pool.open("pool.db", Matcher.load("hybrid", device="cpu"), create=False) as pool:
        entries = json.loads(json.dumps([asdict(replace(entry, revision=0)) for entry in pool]))
        assert entries == [
            {"counterexamples": [], "blanks": [], "revision": 0} | entry for entry in expected["entries"]
        ]
        replies = {reply.id: reply.probability for reply in nearest(pool, expected["messages"])}
        assert replies == pytest.approx(expected["replies"], abs=1e-4)
        assert pool.remove_chats([f"chat-0-{number}" for number in range(30)]) == 30
        assert {entry.text for entry in pool} == {"We open at nine.", "A reply with no history."}
