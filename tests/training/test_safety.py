"""Training neither leaks nor loses."""

import json
import logging
import shutil

import numpy as np
import pytest
import torch

from matcher import InputError, Matcher
from matcher.data.sources import Source
from matcher.export.parity import torch_scores
from matcher.runtime.folder import STARTER, TOKENIZER, ModelFolder, read_manifest
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training import run, train
from matcher.training.dataset import vocabulary
from matcher.training.dataset.split import split_data
from matcher.training.initialization.resizing import load_resized
from matcher.training.loop import trainer
from matcher.training.output import baselines
from tests.chats import QUICK, TINY, make_chats, sentences

SECRETS = ["4929173355018842", "hunter2zebra", "okonkwo"]


def with_secrets(chats):
    """Four chats hold the secrets, many times each, and they are in the export twice more as they grow."""
    for number, chat in enumerate(chats[:4]):
        for time in range(5):
            said = f"it is {' and '.join(SECRETS)}, try {number} {time}"
            chat["messages"] += [{"role": "user", "content": said}, {"role": "assistant", "content": f"So {said}"}]
    return chats + [{"messages": chat["messages"][:end]} for chat in chats[:4] for end in (-2, -4)]


def as_groups(chats):
    """Each also has a secret among its wrong replies."""
    return [
        {"messages": turns[:end], "candidates": [" ".join(SECRETS), turns[end]["content"]], "labels": [0, 1]}
        for turns in (chat["messages"] for chat in chats)
        for end in range(1, len(turns), 2)
    ]


@pytest.mark.parametrize("form", [list, as_groups])
@pytest.mark.parametrize("kind", ["scratch", "teacher", "starter"])
def test_no_token_spells_what_few_chats_hold(kind, form):
    chats = with_secrets(make_chats(80))
    for chat in chats[10:20]:
        chat["messages"][2]["content"] += " zorblatt"
    sample = split_data(Source(form(chats)), Source(make_chats(10, seed=1)), 0).sample
    old = ModelFolder.read(STARTER).files[TOKENIZER].decode()
    definition = {
        "scratch": lambda: vocabulary.learn_tokenizer(sample, 8000),
        "teacher": lambda: vocabulary.learn_word_tokenizer(sample, ["house"], 8000),
        "starter": lambda: vocabulary.add_frequent_words(old, sample)[0],
    }[kind]()
    learned = json.loads(definition)["model"]["vocab"].keys() - json.loads(old)["model"]["vocab"].keys()
    parts = {secret[start : start + 5] for secret in SECRETS for start in range(len(secret) - 4)}
    assert not [token for token in learned for part in parts if part in token]
    assert len(TextTokenizer(definition, 50).ids("zorblatt")[0]) == 1


def test_daily_exports_keep_a_conversation_on_one_side():
    chats = [{"messages": chat["messages"]} for chat in make_chats(60)]
    grown = [{"messages": [*chat["messages"], *chat["messages"][2:4]]} for chat in chats]
    split = split_data(Source(chats + grown), None, 0)
    assert (len(split.held_out), len(split.trained_on)) == (6, 54)
    trained = {turn.text for record in split.training_records() for turn in record.turns}
    assert not [text for group in split.groups for text in group.candidates if "Order" in text and text in trained]

    with pytest.raises(InputError, match="every conversation of --valid is in the training data"):
        split_data(Source(chats), Source(grown), 0)
    partly = split_data(Source(chats[:50]), Source(grown[40:]), 0)
    codes = {text for group in partly.groups for text in group.candidates if "Order" in text}
    assert codes == {chat["messages"][3]["content"] for chat in chats[50:]}


def test_groups_that_all_open_alike_are_different_chats():
    opening = [{"role": "user", "content": "/start"}, {"role": "assistant", "content": "Welcome!"}]
    groups = as_groups([{"messages": opening + chat["messages"][2:4]} for chat in make_chats(30)])
    split = split_data(Source(groups), None, 0)
    assert len(split.held_out | split.trained_on) == 31


def test_a_run_that_makes_its_start_worse_publishes_the_start(model, matcher, tmp_path, caplog, monkeypatch):
    def spoil(self, report):
        for weight in self.average.parameters():
            torch.nn.init.normal_(weight, std=0.1)
        return self.average

    monkeypatch.setattr(trainer.Trainer, "run", spoil)
    result = train(make_chats(30, seed=3), tmp_path / "model", init=model, **QUICK)
    published = Matcher.load(tmp_path / "model")
    assert published.fingerprint == matcher.fingerprint and result.metrics["recall@1"] > 0.85
    assert published.rank("hi", sentences(5)) == matcher.rank("hi", sentences(5))
    assert "publishing the weights of model, since training made them worse" in caplog.text
    assert "These are the weights of model" in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.parametrize(("gain", "warns"), [(-0.1, True), (0, True), (0.3, False)])
def test_a_model_that_is_no_better_than_tfidf_is_named(gain, warns, caplog):
    groups = split_data(Source(make_chats(50)), None, 0).groups
    tfidf = np.full((len(groups), 7), 0.4)
    baselines.warn_unless_better_than_tfidf(tfidf + gain, tfidf, groups)
    assert ("no better than TF-IDF" in caplog.text) == warns


def test_a_model_keeps_its_scores_at_other_axes(starter, tmp_path, monkeypatch):
    network, definition = load_resized(ModelFolder.read(STARTER), {"max_tokens": 128, "max_turns": 14})
    messages, replies = sentences(6, longest=8), sentences(4, seed=1, longest=8)
    found = torch_scores(network, TextTokenizer(definition, 128), engine_of(starter).read_job(messages, replies))
    np.testing.assert_allclose(found, starter.score(messages, replies), atol=1e-3)

    finished = []

    def publish(network, run, out):
        finished.append((network.config, run.base_model.name))

    monkeypatch.setattr(run, "publish_best", publish)
    train(make_chats(12), tmp_path / "model", init="starter", max_tokens=128, epochs=1, **QUICK)
    assert [(config.max_tokens, config.distilled, name) for config, name in finished] == [(128, True, "starter")]


@pytest.fixture
def interrupted(tmp_path, monkeypatch, caplog):
    """Runs a training again, which was stopped by Ctrl-C after its first checkpoint."""
    options, step = TINY | QUICK | {"epochs": 8, "init": "none"}, trainer.Trainer._step

    def again(**changes):
        return train(make_chats(40), tmp_path / "model", **options | changes)

    def stop(self, batch):
        if self.progress.step == 25:
            raise KeyboardInterrupt
        return step(self, batch)

    monkeypatch.setattr(run, "publish_best", lambda *arguments: {})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.Trainer, "_step", stop)
        again()
    assert "to continue from step 20, run the same command with --resume" in caplog.text
    return again


def test_an_unfinished_run_is_not_destroyed_unasked(interrupted, tmp_path, caplog):
    before = (tmp_path / "model.checkpoint").read_bytes()
    with pytest.raises(InputError, match=r"add --resume .* or --force"):
        interrupted()
    assert (tmp_path / "model.checkpoint").read_bytes() == before
    with caplog.at_level(logging.INFO, "matcher"):
        assert interrupted(resume=True, epochs=9).steps > interrupted(force=True, epochs=1).steps
    assert caplog.text.count("resuming from step 20") == 1


def test_resume_names_an_option_that_has_changed(interrupted, model):
    changes = {"init": model, "hidden_size": 32, "vocabulary_size": 300, "learning_rate": 0.1, "seed": 1}
    for name, value in (changes | {"valid": make_chats(9, seed=1), "balance": True}).items():
        with pytest.raises(InputError, match=f"--{name.replace('_', '-')}"):
            interrupted(resume=True, **{name: value})


def test_a_finished_run_may_be_trained_over_and_keeps_its_checkpoint(model, tmp_path, monkeypatch):
    out = shutil.copytree(model.parent, tmp_path / "copy") / "model"
    monkeypatch.setattr(run, "publish_best", lambda *arguments: {})
    moved = out.rename(tmp_path / "in-service")
    assert train(make_chats(20), out, epochs=1, **TINY, **QUICK).steps < read_manifest(moved).training["steps"]
    assert out.with_suffix(".checkpoint.previous").read_bytes() == model.with_suffix(".checkpoint").read_bytes()
