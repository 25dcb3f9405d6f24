"""The record of options, its keywords, its flags and its documentation agree."""

import inspect
import re
from dataclasses import FrozenInstanceError, asdict, replace
from typing import get_type_hints

import pytest

from matcher import InputError
from matcher.cli.train import train as train_command
from matcher.training import train
from matcher.training.checkpoints.checkpoint import checkpoint_path, load_checkpoint, save_checkpoint
from matcher.training.options import TrainingKeywords, TrainingOptions

DEFAULTS = asdict(TrainingOptions())


def test_the_keywords_are_the_records_fields():
    assert get_type_hints(TrainingKeywords) == get_type_hints(TrainingOptions)


def test_each_option_is_documented_once():
    arguments = inspect.getdoc(train).partition("Args:")[2].partition("Returns:")[0]
    assert sorted(re.findall(r"^    (\w+):", arguments, re.MULTILINE)) == sorted(["data", "out", "valid", *DEFAULTS])


def test_the_flags_have_the_records_defaults():
    flags = {name: flag.default for name, flag in inspect.signature(train_command).parameters.items()}
    for name in ("data", "out", "valid", "as_json"):
        del flags[name]
    assert flags | {"progress": True} == DEFAULTS


def test_the_record_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        TrainingOptions().epochs = 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epoch": 1}, "no option 'epoch'; did you mean 'epochs'"),
        ({"zzz": 1}, "no option 'zzz'; choose from arch, "),
        ({"resume": True, "force": True}, "choose one"),
    ],
)
def test_a_bad_keyword_is_refused_before_the_data_is_read(options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "missing.jsonl", tmp_path / "model", **options)


def test_a_stored_setting_that_is_no_option_does_not_prevent_resuming(model, tmp_path):
    checkpoint, path = load_checkpoint(checkpoint_path(model)), tmp_path / "model.checkpoint"
    save_checkpoint(path, replace(checkpoint, options=checkpoint.options | {"pretrained_embeddings": False}))
    assert load_checkpoint(path).options == checkpoint.options
