"""What released versions stored still opens, whole. The fixtures are never written again."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from matcher import Matcher, Pool
from matcher.training import train
from tests.chats import QUICK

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


def test_a_checkpoint_holds_its_model_and_trains_on(expected):
    shutil.rmtree("hybrid")
    steps = expected["steps"]["hybrid"]
    assert train("chats.jsonl", "hybrid", resume=True, epochs=12, **QUICK).steps == steps
    scores = Matcher.load("hybrid", device="cpu").score(expected["messages"], expected["candidates"])
    assert scores == pytest.approx(expected["scores"]["hybrid"], abs=1e-2)
    assert train("chats.jsonl", "hybrid", resume=True, epochs=13, **QUICK).steps == steps // 12 * 13


# Pools of later formats are in tests/runtime/pool/test_migration.py.
@pytest.mark.parametrize("expected", [FIXTURES / "format-1"], indirect=True, ids=["format-1"])
def test_a_pool_has_its_replies_history_and_calibration(expected):
    with Pool.open("pool.db", Matcher.load("hybrid", device="cpu"), create=False) as pool:
        entries = json.loads(json.dumps([asdict(entry) for entry in pool]))
        assert entries == [{"counterexamples": [], "blanks": []} | entry for entry in expected["entries"]]
        replies = {reply.id: reply.probability for reply in pool.reply(expected["messages"])}
        assert replies == pytest.approx(expected["replies"], abs=1e-4)
        assert pool.remove_chats([f"chat-0-{number}" for number in range(30)]) == 30
        assert {entry.text for entry in pool} == {"We open at nine.", "A reply with no history."}
