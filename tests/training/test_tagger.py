"""The recipe of the tagger of customers' details, at a tiny size."""

import gzip
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.masking import count, matcher_masker
from matcher import InputError
from matcher.runtime.masking import tagger
from matcher.runtime.masking.tokens import Tokens, Vocabulary
from matcher.runtime.text.messages import USER, Turn
from matcher.training.tagger import fitting, lexicon, teachers
from matcher.training.tagger.examples import Material, draw_epoch
from matcher.training.tagger.marked import UNSURE, Message, Part, read_written
from matcher.training.tagger.public import mark_people
from matcher.training.tagger.run import train_tagger
from matcher.training.tagger.swapping import Supply, Swapper
from tests.chats import make_chats, write_lines

RECIPE = Path(__file__).parents[2] / "recipes" / "tagger"


@pytest.fixture(scope="module")
def words():
    """With random vectors in place of the teacher's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lexicon, "_WORDS", {"en": 4000})
        noise = np.random.default_rng(0).normal
        return lexicon.build_lexicon(lambda texts: noise(size=(len(texts), 130)), lambda texts: [*map(len, texts)])


@pytest.fixture(scope="module")
def material(words):
    written = read_written(RECIPE / "train" / "shops.txt")
    return Material(written, [], [], Supply(written, words, 8, 0), Vocabulary(words.words))


def shares(chats, folder=tagger.FOLDER):
    counts = count(chats, matcher_masker(folder)([[message.turn for message in chat] for chat in chats]))
    return counts["left"] / counts["marked"], counts["kept"] / counts["other"]


def test_the_shipped_weights_hold_on_the_validation_chats():
    left, kept = shares(read_written(RECIPE / "valid" / "english.txt"))
    assert left < 0.03 and kept > 0.96


def test_every_written_file_is_well_formed_and_a_bad_line_is_named(tmp_path):
    messages = [message for path in RECIPE.glob("*/*.txt") for chat in read_written(path) for message in chat]
    assert messages and not [message for message in messages if {"{", "}"} & set(message.turn.text)]
    (tmp_path / "bad.txt").write_text("u: hi\na: Hello {nme|Ana}")
    with pytest.raises(InputError, match="line 2"):
        read_written(tmp_path / "bad.txt")


def test_a_detail_gets_one_stand_in_throughout_its_chat(material):
    said = [Part("Ana Lopez", "name"), Part("ANA", "name"), Part("KX-4471", "order"), Part("KX-4471", "order")]
    chats = [Swapper(material.supply, random.Random(seed)).chat([Message(USER, said)]) for seed in range(20)]
    swapped = [[part.text for part in message.parts] for (message,) in chats]
    assert all(full.upper().startswith(first) and order == again for full, first, order, again in swapped)
    assert len({order for _, _, order, _ in swapped}) > 15


def test_what_the_teacher_may_have_missed_teaches_nothing():
    chats = [[Turn(USER, "I am Ana")], [Turn(USER, "it is for ana and costs $1250, ref 88123")]]
    _, (second,) = mark_people(chats, lambda texts: [[(5, 8)] if text == "I am Ana" else [] for text in texts])
    assert [part.text for part in second.parts if part.kind == UNSURE] == ["ana", "88123"]


def test_the_graph_gives_the_networks_probabilities(material, words, tmp_path):
    network = fitting.fit(material, words, epochs=1, seed=0)
    fitting.save(network, words, draw_epoch(material, random.Random(0))[0].inputs, tmp_path)
    turns = [message.turn for message in material.written[0]]
    chat = Tokens.read(turns, material.vocabulary)
    probabilities = tagger.Tagger(tmp_path).tag(chat)
    inputs = tagger.inputs_of(chat, *tagger.with_evidence(chat), slice(None))
    expected = network(*(torch.from_numpy(part[None]) for part in inputs))[0].detach().numpy()
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_a_trained_tagger_finds_details_in_other_chats(words, tmp_path, monkeypatch):
    (tmp_path / "tagger" / "train").mkdir(parents=True)
    shutil.copy(RECIPE / "train" / "shops.txt", tmp_path / "tagger" / "train")
    words.save(tmp_path / teachers.LEXICON)
    monkeypatch.setattr(teachers, "_find_people", lambda texts: [[] for _ in texts])
    real = {"id": "bank-1", "messages": [{"text": "pin 4821", "details": [["4821", "password"]]}]}
    (tmp_path / "details.jsonl.gz").write_bytes(gzip.compress(json.dumps(real).encode()))
    corpus = write_lines(tmp_path / "chats.jsonl", make_chats(30))
    train_tagger([corpus], tmp_path / "details.jsonl.gz", tmp_path, tmp_path, tmp_path / "out", epochs=8)
    left, kept = shares(read_written(RECIPE / "valid" / "english.txt"), tmp_path / "out")
    assert left < 0.2 and kept > 0.8
