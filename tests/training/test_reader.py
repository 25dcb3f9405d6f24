"""The recipe of the conversation reader, at a tiny size."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch

from matcher.models.reader import Reader
from matcher.runtime.matcher import engine_of
from matcher.runtime.pool.faq import network
from matcher.runtime.pool.faq.encoding import ModelEncoder
from matcher.runtime.pool.faq.inputs import Inputs
from matcher.runtime.text.wording import plain_words
from matcher.training.reader import fitting
from matcher.training.reader.batches import make_batches
from matcher.training.reader.encoders import Cipher, UnspacedCipher
from matcher.training.reader.examples import Material, make_examples
from matcher.training.reader.sources import Phrases, read_written
from matcher.training.reader.vocabulary import WORD_SIZE, build_lexicon

WRITTEN = Path(__file__).parents[2] / "recipes" / "reader"


@pytest.fixture(scope="module")
def material():
    faqs = [read_written(path) for path in sorted((WRITTEN / "faqs").glob("*.jsonl"))]
    return Material([], faqs, Phrases(WRITTEN / "phrases.toml", []), network.shipped_reader().lexicon)


@pytest.fixture(scope="module")
def examples(material, starter):
    return [one for seed in range(6) for one in make_examples(material, [ModelEncoder(engine_of(starter))] * 3, seed)]


def test_every_written_label_names_a_reply(material):
    for faq in material.written:
        assert {real.reply for real in faq.conversations} <= {None, *(topic.id for topic in faq.topics)}, faq.name


def test_the_graph_gives_the_networks_logits_and_padding_changes_none(examples, material, tmp_path):
    torch.manual_seed(0)
    reader, lexicon = Reader(WORD_SIZE).eval(), material.lexicon
    word_vectors = torch.from_numpy(lexicon.vectors * network.WORD_SCALE)
    batches = make_batches(examples, 8, random.Random(0))
    (tmp_path / network.GRAPH).write_bytes(fitting.export(reader, batches[0], lexicon))
    lexicon.save(tmp_path / network.LEXICON)
    graph = network.ReaderGraph(tmp_path)
    assert any(not batch.is_reply.all() for batch in batches)
    for batch in batches[::3]:
        expected = reader(*fitting.network_inputs(batch, word_vectors))[0][0].detach().numpy()
        replies, words = int(batch.is_reply[0].sum()), int(batch.word_facts[0, :, :, 0].sum(axis=1).max())
        values = batch.matches[0, :replies], batch.word_matches[0, :replies, :, :words], batch.passage_facts[0]
        values = [part.astype(np.float32) for part in (*values, batch.word_facts[0, :, :words])]
        logits, _ = graph.run(Inputs(*values, batch.word_rows[0, :, :words]))
        np.testing.assert_allclose(logits, expected[:replies], atol=1e-4)


def test_training_lowers_the_loss(examples, material):
    batches = make_batches(examples, 16, random.Random(0))
    word_vectors = torch.from_numpy(material.lexicon.vectors * network.WORD_SCALE)
    torch.manual_seed(0)
    untrained = fitting.mean_loss(Reader(WORD_SIZE), batches, word_vectors)
    trained = fitting.fit(fitting.new_network(material.lexicon, 0), batches, batches[:1], material.lexicon, 8, "cpu")
    assert fitting.mean_loss(trained, batches, word_vectors) < 0.9 * untrained


def test_the_lexicon_leaves_typos_unknown(material):
    rng = np.random.default_rng(0)
    lexicon = build_lexicon(material.written, lambda words: rng.standard_normal((len(words), 128)), "starter")
    the, password, typo = lexicon.read(["the", "password", "pasword"]).rarity
    assert the < password < typo == 1 and "pasword" not in lexicon.rows


@pytest.mark.parametrize("language", [Cipher, UnspacedCipher])
def test_a_cipher_hides_every_word_and_reads_back(language):
    cipher, text = language(random.Random(0)), "Where is parcel 12? I didn't get that parcel."
    written = cipher.write(text)
    assert set(plain_words(written)) & set(plain_words(text)) == {"12"}
    assert cipher.read(written) == text
