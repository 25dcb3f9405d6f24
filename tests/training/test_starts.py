"""Where training starts, and what it keeps of that start."""

import logging
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from matcher import InputError, Matcher
from matcher.data.conversations import digest
from matcher.data.sources import Source
from matcher.export.weights import load_network
from matcher.runtime.folder import ModelFolder
from matcher.runtime.matcher import engine_of
from matcher.training import train
from matcher.training.dataset.augmentation import swap_content_words
from matcher.training.dataset.split import split_data
from matcher.training.distillation.targets import EmbeddingTargets
from matcher.training.initialization.initial_model import base_folder, choose_initial_model
from matcher.training.options import TrainingOptions
from tests.chats import QUICK, TINY, make_chats, sentences
from tests.encoders import write_encoder

ENGLISH = ["Where is my order?", "I am sorry to hear that. Could you give me your account number?"] * 10
OTHER_LANGUAGES = {
    "chinese": ["我的订单在哪里？", "很抱歉，请告诉我您的账号。"],
    "german": ["Wo bleibt meine Bestellung?", "Das tut mir leid. Können Sie mir Ihre Kundennummer nennen?"],
    "spanish": ["¿Dónde está mi pedido?", "Lo siento mucho. ¿Puede darme su número de cuenta, por favor?"],
    "russian": ["Где мой заказ?", "Назовите, пожалуйста, номер вашего счёта."],
}
FIRST_REVISION = Path(__file__).parents[1] / "fixtures" / "format-1" / "hybrid"


def start_for(texts, shape=None, init=None):
    options = TrainingOptions(init=init, **shape or {})
    return choose_initial_model(options, base_folder(options), None, [[text] for text in texts], 0.0)


def test_english_starts_from_the_starter_and_its_own_words_get_tokens(caplog, starter):
    with caplog.at_level(logging.INFO, "matcher"):
        start = start_for(ENGLISH + [f"My zorblatt broke on day {day}." for day in range(10)])
    assert not start.is_new and "starting from the starter, which knows" in caplog.text
    assert len(engine_of(starter).tokenizer.ids("zorblatt")[0]) > 1
    assert start.tokenizer.ids("Zorblatt")[0] == [start.network.config.vocabulary_size - 1]
    assert len(start.network.alignment.codes.unique(dim=0)) == start.network.config.vocabulary_size


@pytest.mark.parametrize("language", OTHER_LANGUAGES)
def test_another_language_starts_from_scratch(language, caplog):
    with caplog.at_level(logging.INFO, "matcher"):
        assert start_for(OTHER_LANGUAGES[language] * 10).is_new
    assert "from scratch, since the starter knows only" in caplog.text


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"init": "none"}, "--init none"),
        ({"shape": {"max_turns": 4, "hidden_size": 8}}, "--hidden-size"),
        ({"shape": {"arch": "dua"}}, "--arch"),
    ],
)
def test_a_named_size_or_architecture_starts_from_scratch(options, reason, caplog):
    with caplog.at_level(logging.INFO, "matcher"):
        assert start_for(ENGLISH, **options).is_new
    assert f"from scratch, since {reason} is given" in caplog.text


def test_a_model_of_the_first_revision_goes_on_as_the_latest_with_its_words():
    network, stored = (
        start_for(ENGLISH, init=str(FIRST_REVISION)).network,
        load_network(ModelFolder.read(FIRST_REVISION)),
    )
    assert (stored.config.revision, network.config.revision) == (1, 3)
    assert torch.equal(network.word_embeddings(), stored.word_embeddings())


def test_a_short_training_learns_the_chats_and_remembers_other_subjects(starter, tmp_path):
    result = train(make_chats(40), tmp_path / "model", epochs=2, batch_size=32, device="cpu", progress=False)
    assert result.metrics["recall@1"] > 0.7
    texts = ["My card was swallowed by the cash machine", "Is the mattress good for back pain?", "Book me a flight"]
    with Matcher.load(tmp_path / "model", device="cpu") as trained:
        before, after = (engine_of(matcher).vectors(texts, "turn") for matcher in (starter, trained))
    assert (before * after).sum(axis=1).min() > 0.9


def test_validation_avoids_the_chats_that_the_start_was_trained_on(caplog):
    old, new = make_chats(60), make_chats(20, seed=1)
    seen = {digest(record) for record in Source(old)}
    renamed = [chat | {"id": f"other-{number}"} for number, chat in enumerate(old)]
    split = split_data(Source(renamed + new), None, 0, seen)
    assert split.held_out and not split.held_out & seen
    assert "already trained on 60 of these chats; validation leaves them out" in caplog.text


def test_a_seed_that_is_too_large_is_refused(tmp_path):
    with pytest.raises(InputError, match="seed"):
        train(make_chats(12), tmp_path / "model", seed=2**64)


def test_a_checkpoint_that_cannot_be_written_and_a_budget_that_is_too_short_are_named(tmp_path, caplog, monkeypatch):
    (tmp_path / ".model.checkpoint.partial").mkdir()
    with pytest.raises(InputError, match="cannot write the checkpoint"):
        train(make_chats(12), tmp_path / "model", epochs=1, **TINY, **QUICK)
    monkeypatch.setattr("matcher.training.run.publish_best", lambda *arguments: {})
    train(make_chats(600), tmp_path / "other", minutes=0.001, **TINY, **QUICK)
    assert "of the data; raise --minutes" in caplog.text


def test_swapped_words_keep_the_grammar_and_mostly_one_subject():
    words = [f"{subject}{'x' * size}" for size in range(400) for subject in ("bank", "food")]
    vectors = np.array([[word.startswith("bank"), word.startswith("food")] for word in words], float)
    messages = [f"Where is the {'y' * size} {'z' * size}?" for size in range(3, 19)]
    swapped = swap_content_words(messages, words, vectors)
    assert all(text.startswith("Where is the ") and text.endswith("?") for text in swapped)
    fewer, more = sorted(" ".join(swapped).count(subject) for subject in ("bank", "food"))
    assert more > max(12, 3 * fewer)
    assert swapped == swap_content_words(messages, words, vectors)


def test_a_teacher_teaches_a_vocabulary_without_whole_words(tmp_path, monkeypatch):
    monkeypatch.setattr("matcher.training.run.publish_best", lambda *arguments: {})
    monkeypatch.setattr("matcher.training.distillation.pretraining._MIN_STEPS", 1)
    options = {"teacher": write_encoder(tmp_path / "teacher"), "vocabulary_size": 400, "epochs": 1, **TINY, **QUICK}
    assert train(make_chats(20), tmp_path / "model", **options).steps > 0


def test_a_teachers_vectors_are_learned_and_computed_once(tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    texts = [text for text in sentences(120, longest=6) if text.isascii()]
    chats = [texts[first : first + 2] for first in range(len(texts) - 1)]
    words = sorted({word for text in texts for word in re.findall(r"\w+|\.", text.lower())})
    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    teacher = BertModel(BertConfig(vocab_size=len(vocabulary), **sizes))
    for table in (teacher.embeddings.position_embeddings, teacher.embeddings.token_type_embeddings):
        torch.nn.init.zeros_(table.weight)  # or its random vectors would mostly tell a text's length
    for part in (BertTokenizer(vocabulary), teacher):
        part.save_pretrained(tmp_path / "teacher")
    options = {"teacher": str(tmp_path / "teacher"), "vocabulary_size": 800, "epochs": 2, **TINY, **QUICK}
    losses, loss = [], EmbeddingTargets.loss
    monkeypatch.setattr(EmbeddingTargets, "loss", lambda *arguments: losses.append(loss(*arguments)) or losses[-1])
    train(chats, tmp_path / "model", **options)
    assert len(losses) > 100  # alone, and then beside the reply loss
    assert sum(losses[90:100]) < 0.9 * sum(losses[:10])

    taught = SentenceTransformer(options["teacher"], device="cpu").encode(texts, normalize_embeddings=True)
    with Matcher.load(tmp_path / "model", device="cpu") as matcher:
        assert engine_of(matcher).manifest.meanings
        learned = engine_of(matcher).vectors(texts, "turn")
    taught, learned = (vectors - vectors.mean(axis=0) for vectors in (taught, learned))
    pairs = np.triu_indices(len(texts), 1)
    assert np.corrcoef((taught @ taught.T)[pairs], (learned @ learned.T)[pairs])[0, 1] > 0.6

    monkeypatch.setattr(SentenceTransformer, "encode", lambda *_, **__: pytest.fail("the teacher read a text again"))
    monkeypatch.setattr("matcher.training.run.publish_best", lambda *arguments: {})
    assert train(chats, tmp_path / "model", resume=True, **options).steps > 0
