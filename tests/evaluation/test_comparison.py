import json

import numpy as np
import pytest

from matcher.evaluation import evaluate
from matcher.evaluation.comparison import mean_difference
from tests.chats import make_chats, write_lines


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_lines(tmp_path / "chats.jsonl", make_chats(60, seed=9))


@pytest.fixture(scope="module")
def weak(trained):
    return trained("smn-dynamic", "replace-m")


def test_two_models_stand_side_by_side(cli, data, model, weak):
    out = cli("evaluate", data, "--model", weak, "--model", model).out
    alone = [evaluate(data, model=one).metrics["recall@1"] for one in (weak, model)]
    row = next(line for line in out.splitlines() if line.startswith("recall@1")).split()
    assert row[1:4] == [f"{alone[0]:.3f}", f"{alone[1]:.3f}", f"{alone[1] - alone[0]:+.3f}"]
    assert f"{model} is better than {weak}" in out
    assert "two models" in cli("evaluate", data, *["--model", model] * 3, status=2).err


def test_a_model_that_is_really_worse_fails_and_is_not_saved(cli, data, model, weak, tmp_path):
    cli("evaluate", data, "--model", model, "--save", "saved.json")
    saved, both = (tmp_path / "saved.json").read_text(), ["--compare", "saved.json", "--save", "saved.json"]
    assert "refund" not in saved
    assert "no more than chance" in cli("evaluate", data, "--model", model, *both).out
    comparison = json.loads(cli("evaluate", data, "--model", weak, *both, "--json", status=1).out)["comparison"]
    mean, low, high = comparison["differences"]["recall@1"]
    assert low < mean < high < 0 and comparison["verdict"] == "worse"
    assert (tmp_path / "saved.json").read_text() == saved
    assert "other data, or with another --seed" in cli("evaluate", data, *both, "--seed", 1, status=2).err
    assert "is an input" in cli("evaluate", data, "--save", data, status=2).err


@pytest.mark.parametrize("chats", [4, 60])
def test_equal_models_differ_by_chance_one_time_in_twenty_though_a_chats_turns_go_together(chats):
    rng, owners = np.random.default_rng(0), np.arange(chats).repeat(10)
    gains = (rng.normal(0, 0.1, chats).repeat(10) + rng.normal(0, 0.1, len(owners)) for _ in range(1000))
    differences = [mean_difference(gain, owners) for gain in gains]
    assert 30 <= sum(not found.low <= 0 <= found.high for found in differences) <= 70


def test_a_trained_chat_that_has_grown_is_named(model, caplog):
    grown = [chat | {"id": "new", "messages": chat["messages"] * 2} for chat in make_chats(100)]
    evaluate(grown, model=model)
    assert "was trained on 90 of these chats" in caplog.text
