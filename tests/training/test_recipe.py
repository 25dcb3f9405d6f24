"""The recipe of all shipped weights, at a tiny size, with made-up data and encoders."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from matcher import InputError, Matcher
from matcher.runtime import folder, pretrained_starters
from matcher.runtime.masking.tagger import Tagger
from matcher.runtime.pool.faq.network import ReaderGraph
from matcher.training.loop.trainer import Trainer
from matcher.training.recipe import steps
from matcher.training.recipe.corpora import PublicData
from matcher.training.recipe.plan import Encoder, Plan
from matcher.training.tagger import lexicon, teachers
from tests.chats import TOPICS, make_chats, write_lines
from tests.encoders import write_encoder, write_unigram_encoder

RECIPES = Path(__file__).parents[2] / "recipes"


def write_data(root):
    def write(name, content):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())

    corpora = [f"{name}/{split}" for name in ("sgd", "star", "ubuntu-irc") for split in ("train", "valid")]
    for seed, name in enumerate([*corpora, "wide/taskmaster4", "wide/other"]):
        write(f"{name}.jsonl.gz", "\n".join(map(json.dumps, make_chats(14, seed))))
    marked = {"id": "bank-1", "messages": [{"text": "pin 4821", "details": [["4821", "password"]]}]}
    write("details/train.jsonl.gz", json.dumps(marked))
    write("wordnet/data.noun", '  a licence\n1 06 n 01 box_file 0 000 | a flat case; "she shut the box file"\n')
    write("debian/Translation-en", "Package: a\nDescription-en: plan a trip\n It finds\n trains.\n .\n It is small.\n")
    (root / "talk/desk-train").mkdir(parents=True)
    replies = [{"id": id, "text": text, "questions": questions} for id, (questions, text) in TOPICS.items()]
    write_lines(root / "talk/desk-train/replies.jsonl", replies)
    return PublicData(root)


@pytest.fixture
def plan(tmp_path, monkeypatch):
    written = tmp_path / "recipes"
    shutil.copytree(RECIPES / "reader", written / "reader")
    for name in ("tagger/train/shops.txt", "starter/questions/databases.txt"):
        (written / name).parent.mkdir(parents=True)
        shutil.copy(RECIPES / name, written / name)
    english, multilingual = write_encoder(tmp_path / "english", width=192), write_unigram_encoder(tmp_path / "other")
    monkeypatch.setattr(
        pretrained_starters, "fetch", lambda sources, name, model: Path(sources["repository"], name).read_bytes()
    )
    monkeypatch.setattr(lexicon, "_WORDS", {"en": 4000})
    monkeypatch.setattr(teachers, "WORD_TEACHER", english)
    monkeypatch.setattr(teachers, "NAME_TEACHER", english)
    monkeypatch.setattr(teachers, "_find_people", lambda texts: [[] for _ in texts])
    encoders = {"english": Encoder(english, "", {}), "multilingual": Encoder(multilingual, "", {})}
    paths = written, tmp_path / "work", tmp_path / "out"
    return Plan(write_data(tmp_path / "data"), *paths, scale=0.001, device="cpu", word_teacher=english, **encoders)


@pytest.mark.integration
def test_it_makes_every_model_and_goes_on_after_an_interruption(plan, monkeypatch):
    taken, step, save = [], Trainer._step, Trainer._save
    monkeypatch.setattr(Trainer, "_step", lambda *arguments: taken.append(1) or step(*arguments))

    def save_and_stop(trainer):
        save(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_validation_due", lambda self, steps, seconds: steps == 5)
        patch.setattr(Trainer, "_save", save_and_stop)
        steps.run_recipe(plan, list(steps.STEPS))
    steps.run_recipe(plan, list(steps.STEPS))
    starters = ("starter", *folder.PRETRAINED_STARTERS)
    assert len(taken) == sum(folder.read_manifest(plan.out / name).training["steps"] for name in starters)

    # The package's files, with the encoders, give the models that were trained.
    monkeypatch.setattr(folder, "STARTER", plan.out / "starter")
    for name in starters:
        with Matcher.load(name, device="cpu") as packaged, Matcher.load(plan.work / name, device="cpu") as trained:
            assert packaged.fingerprint == trained.fingerprint
            assert np.ptp(packaged.score("I forgot my password", ["We open at nine.", "password"])) > 0
    ReaderGraph(plan.out / "pool/faq/reader"), Tagger(plan.out / "masking/weights")
    for name, (_, place) in steps.STEPS.items():
        card = (plan.out / place / "README.md").read_text(encoding="utf-8")
        assert f"recipe DATA --only {name} --seed 0 --scale 0.001` made" in card and "Credits" in card

    written = {path: path.stat().st_mtime_ns for path in plan.out.rglob("*")}
    steps.run_recipe(plan, list(steps.STEPS))
    assert written == {path: path.stat().st_mtime_ns for path in plan.out.rglob("*")}


def test_it_refuses_at_once_what_would_fail_later(plan):
    steps.run_recipe(plan, [])
    with pytest.raises(InputError, match=r'"seed": 0.*another --work'):
        steps.run_recipe(replace(plan, seed=1), ["starter"])
    with pytest.raises(InputError, match="makes no 'large'"):
        steps.run_recipe(plan, ["large"])
    plan.data.debian.unlink()
    with pytest.raises(InputError, match=r"needs .*Translation-en"):
        steps.run_recipe(plan, ["tagger"])
