import json
import os
import shutil
from pathlib import Path

import pytest

from matcher import Matcher, ModelError
from matcher.runtime.folder import STARTER
from matcher.runtime.threads.workers import cpu_share


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.mark.parametrize("name", ["context.onnx", "model.safetensors", "tokenizer.json", "config.json"])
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


def test_the_starter_is_sensible(starter):
    messages = ["I need a table for two", "Which city?", "San Jose"]
    replies = ["Your balance is $420.", "What kind of food would you like to eat in San Jose?", "Try sudo apt update."]
    assert starter.rank(messages, replies)[0].index == 1


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "max 100000", "pod/cpu.max": "150000 100000", "pod/app/cpu.max": "max 100000"}, 1.5),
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
    assert cpu_share(tmp_path, tmp_path / "membership") == expected


@pytest.mark.parametrize("release", ["this", "format-1", "format-2"])
@pytest.mark.parametrize("edit", [{"max_turns": 9}, {"max_tokens": 5}, {"max_tokens": 500}, {"precision": "fp16"}])
def test_a_config_that_was_edited_is_checked_against_the_graphs(model, tmp_path, release, edit):
    source = model if release == "this" else Path(__file__).parents[1] / "fixtures" / release / "hybrid"
    config = shutil.copytree(source, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | edit))
    with pytest.raises(ModelError, match=f"says that {next(iter(edit))} is"):
        Matcher.load(config.parent)


def test_an_edited_calibration_is_refused_and_edited_notes_are_not(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"training": {"note": "mine"}}))
    Matcher.load(folder)
    (folder / "config.json").write_text(json.dumps(config | {"calibration": [1, 9]}))
    with pytest.raises(ModelError, match="says that calibration is"):
        Matcher.load(folder)
