import json
import logging
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

from matcher import DeviceError, InputError, Matcher, ModelError
from matcher.data.sources import Source
from matcher.evaluation import evaluate
from matcher.export.weights import load_network
from matcher.models import encoders
from matcher.runtime.folder import ModelFolder, read_manifest
from matcher.training import train
from matcher.training.dataset.split import split_data
from matcher.training.encoders.pretrained import load_pretrained
from matcher.training.loop import trainer
from tests.chats import QUICK, TINY, TOPICS, make_chats, write_lines

SMALL = TINY | QUICK | {"max_tokens": 14}


@pytest.mark.parametrize("arch", ["smn-last", "smn-static", "smn-dynamic", "dua"])
def test_the_papers_architectures_learn(trained, arch):
    assert evaluate(make_chats(40, seed=5), model=trained(arch)).metrics["recall@1"] > 0.5


def test_whole_chats_are_held_out_with_their_copies():
    split = split_data(Source(make_chats(50) * 2), None, seed=0)
    assert (len(split.held_out), len(split.trained_on)) == (5, 45)
    assert {split.key(record) for record in split.training_records()} == split.trained_on
    trained = {turn.text for record in split.training_records() for turn in record.turns}
    assert not [text for group in split.groups for text in group.candidates if "Order" in text and text in trained]


def test_twelve_chats_train_and_stop_by_themselves(tmp_path):
    result = train(make_chats(12), tmp_path / "model", **SMALL, patience=1)
    assert result.steps > 0 and 0 < result.metrics["recall@1"] <= 1
    assert "Training read 9 chats" in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": make_chats(3)}, "at least 8 different chats.*has 3"),
        ({"arch": "bert"}, "choose one of hybrid"),
        ({"arch": "dua", "ablation": "only-m1"}, "dua has no ablation"),
        ({"arch": "dua", "encoder": "x"}, "--encoder is for the hybrid"),
        ({"init": "a", "embeddings": "b"}, "choose one"),
        ({"minutes": 0}, "minutes must be"),
        ({"negatives": "given"}, "needs labelled wrong replies"),
        ({"valid": [["only one message"]]}, "validation data has no"),
    ],
)
def test_a_bad_request_is_refused_before_training(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train(**{"data": make_chats(12), "out": tmp_path / "model"} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_cuda_that_is_not_there_is_an_error(tmp_path):
    with pytest.raises(DeviceError, match="0 CUDA devices"):
        train(make_chats(12), tmp_path / "model", device="cuda")


def test_a_folder_of_other_files_is_not_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(InputError, match="not a model folder"):
        train(make_chats(12), tmp_path)


@pytest.mark.parametrize(("arch", "loss"), [("smn-last", "cross-entropy"), ("hybrid", "listwise")])
def test_labelled_negatives_are_used_as_given(tmp_path, arch, loss):
    # Only the file's own wrong replies show that "never" is wrong.
    lines = [
        f"{label}\t{questions[number % 3]} {number}\t{answer if label else 'never ' + answer}"
        for number in range(20)
        for questions, answer in TOPICS.values()
        for label in (1, 0)
    ]
    (data := tmp_path / "train.txt").write_text("\n".join([*lines, "0\ta lone wrong pair\tnever"]))
    (valid := tmp_path / "valid.txt").write_text("\n".join(line.replace("\t", "\thello ", 1) for line in lines))
    train(data, tmp_path / "model", valid=valid, arch=arch, loss=loss, negatives="given", epochs=10, **SMALL)
    assert evaluate(data, model=tmp_path / "model").metrics["r2@1"] > 0.95


def test_slow_validation_keeps_to_its_first_groups_and_the_result_has_all(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_VALIDATION_SHARE", 0)
    monkeypatch.setattr(trainer, "_MIN_VALIDATION_SECONDS", 0)
    scored, validate = [], trainer.validate
    monkeypatch.setattr(trainer, "validate", lambda parts, data: scored.append(len(data)) or validate(parts, data))
    data, out = make_chats(40), tmp_path / "model"
    for epochs in (1, 2):
        train(data, out, valid=make_chats(100, seed=1), minutes=60, epochs=epochs, resume=True, **SMALL)
    assert len(scored) >= 2 and len(set(scored)) == 1
    assert 80 <= scored[0] < read_manifest(out).training["groups"] / 2


def test_init_goes_on_from_a_model_and_keeps_its_shape(model, tmp_path):
    result = train(make_chats(30, seed=3), tmp_path / "model", init=model, epochs=1, **QUICK)
    assert result.metrics["recall@1"] > 0.85
    assert read_manifest(tmp_path / "model").network == read_manifest(model).network
    assert (tmp_path / "model" / "trained-chats.bin").stat().st_size == 8 * (90 + 27)
    with pytest.raises(InputError, match="hidden_size is 16, not 5"):
        train(make_chats(30), tmp_path / "other", init=model, hidden_size=5)


def test_killed_runs_leave_the_old_model_and_resume_to_the_same_weights(model, tmp_path, caplog):
    data, out = write_lines(tmp_path / "chats.jsonl", make_chats(100)), shutil.copytree(model, tmp_path / "model")
    (out / "notes.txt").write_text("mine")
    options, before = SMALL | {"epochs": 3}, Matcher.load(out).fingerprint
    code = """
import json, os, sys
from matcher.export import publishing
from matcher.training import train
from matcher.training.loop import trainer
def die(*arguments): os.kill(os.getpid(), 9)
step = trainer.Trainer._step
if sys.argv[1] == "training":
    trainer.Trainer._step = lambda self, batch: die() if self.progress.step == 25 else step(self, batch)
publishing._swap = die
train(*sys.argv[2:4], resume=True, **json.loads(sys.argv[4]))
"""
    for moment in ("training", "export"):
        killed = subprocess.run([sys.executable, "-c", code, moment, data, out, json.dumps(options)])
        assert killed.returncode == -signal.SIGKILL
        assert Matcher.load(out).fingerprint == before
    with caplog.at_level(logging.INFO, "matcher"):
        resumed = train(data, out, resume=True, **options)
    assert f"resuming from step {resumed.steps}" in caplog.text
    train(data, tmp_path / "straight", **options)
    assert before != Matcher.load(out).fingerprint == Matcher.load(tmp_path / "straight").fingerprint
    assert (out / "notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="other data"):
        train(make_chats(20), out, resume=True, **options)
    (tmp_path / "model.checkpoint").write_bytes(b"cut")
    with pytest.raises(ModelError, match="not a whole checkpoint"):
        train(data, out, resume=True, **options)


def test_a_transformer_in_a_folder_is_tuned_and_exported(tmp_path, monkeypatch):
    from transformers import BertConfig, BertModel, BertTokenizer

    words = {word for chat in make_chats(50) for message in chat["messages"] for word in message["content"].split()}
    vocabulary = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)])}
    tokenizer = BertTokenizer(vocabulary, do_lower_case=False)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    pretrained = BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).eval()
    for part in (tokenizer, pretrained):
        part.save_pretrained(tmp_path / "encoder")
    expected = pretrained(**tokenizer("when do you open", return_tensors="pt")).last_hidden_state.mean(dim=1)
    found = load_pretrained(str(tmp_path / "encoder"), 4).vectors(["when do you open", "a"])[:1]
    torch.testing.assert_close(found, expected.detach(), atol=1e-5, rtol=0)

    monkeypatch.setattr(encoders, "_MAX_TUNED_WORDS", 10)
    result = train(
        make_chats(50),
        tmp_path / "model",
        encoder=str(tmp_path / "encoder"),
        tune_encoder=True,
        epochs=8,
        **TINY,
        **QUICK,
    )
    shutil.rmtree(tmp_path / "encoder")
    assert result.metrics["recall@1"] > 0.5
    empty, padded = Matcher.load(tmp_path / "model").score("hi", ["", "[PAD]"])
    assert np.isfinite(empty) and empty != padded
    tuned = load_network(ModelFolder.read(tmp_path / "model")).encoder.model.state_dict()
    kept = [name for name, weight in tuned.items() if weight.equal(pretrained.state_dict()[name].half().float())]
    assert "embeddings.word_embeddings.weight" in kept and "encoder.layer.0.output.dense.weight" not in kept
