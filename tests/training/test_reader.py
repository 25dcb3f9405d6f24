"""The recipe of the conversation reader, at a tiny size."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch

from matcher.models.reader import Reader
from matcher.models.reader_features import features
from matcher.runtime.graphs.sessions import small_session
from matcher.runtime.matcher import engine_of
from matcher.runtime.pool.faq import network
from matcher.runtime.pool.faq.answers import Answer
from matcher.runtime.pool.faq.encoding import ModelEncoder
from matcher.runtime.pool.faq.inputs import SHORTLIST, build_inputs, rank_replies
from matcher.runtime.pool.faq.matching import Faq
from matcher.runtime.pool.faq.passages import read_passages
from matcher.runtime.text.messages import alternate
from matcher.runtime.text.tokens import pad_ids
from matcher.runtime.text.wording import plain_words
from matcher.training.reader import fitting, graphs
from matcher.training.reader.batches import make_batches
from matcher.training.reader.encoders import Cipher, UnspacedCipher
from matcher.training.reader.examples import Example, Material, make_examples
from matcher.training.reader.sources import Phrases, read_written
from matcher.training.reader.vocabulary import WORD_SIZE, build_lexicon

WRITTEN = Path(__file__).parents[2] / "recipes" / "reader"


@pytest.fixture(scope="module")
def material():
    faqs = [read_written(path) for path in sorted((WRITTEN / "faqs").glob("*.jsonl"))]
    return Material([], faqs, Phrases(WRITTEN / "phrases.toml", []), network.shipped_reader().lexicon)


@pytest.fixture(scope="module")
def examples(material, starter):
    features, models = small_session(graphs.features_graph(Reader(WORD_SIZE))), [ModelEncoder(engine_of(starter))] * 3
    return [one for seed in range(6) for one in make_examples(material, models, features, seed)]


def test_every_written_label_names_a_reply(material):
    for faq in material.written:
        assert {real.reply for real in faq.conversations} <= {None, *(topic.id for topic in faq.topics)}, faq.name


@pytest.mark.parametrize("replies", [1, 5, 20])
def test_the_graph_gives_what_training_computes_in_a_padded_batch(replies, material, starter):
    torch.manual_seed(0)
    reader, lexicon, encoder = Reader(WORD_SIZE).eval(), material.lexicon, ModelEncoder(engine_of(starter))
    topics = [(topic.text, topic.questions[:number]) for number, topic in enumerate(material.written[0].topics)]
    answers = [Answer(text, asked, encoder.vectors([*asked, text]), lexicon) for text, asked in topics[:replies]]
    faq = Faq(answers, encoder, lexicon)
    passages = read_passages(faq, alternate(["I lost 2 bags at the airpoort", "Which flight?", "no idea"]))
    inputs = build_inputs(faq, passages, rank_replies(passages)[:SHORTLIST].tolist())
    logits, weights = small_session(graphs.reader_graph(reader)).run(None, inputs._asdict())

    values = [part.numpy() for part in features(*(torch.tensor(part) for part in inputs))]
    rows = pad_ids([[word.row for word in one.match.words] for one in passages], inputs.said_words.shape[1])
    example = Example(values, rows, np.zeros(SHORTLIST + 1, bool), "")
    (batch,) = make_batches([example, example], 8, random.Random(0))
    expected = [part[1].detach() for part in reader(*fitting.network_inputs(batch, fitting.word_vectors_of(lexicon)))]
    np.testing.assert_allclose(logits, expected[0][: len(logits)], atol=1e-4)
    np.testing.assert_allclose(weights, expected[1][:, : len(logits)], atol=1e-4)


def test_words_are_matched_by_stem_and_by_pair(material, starter):
    lexicon, encoder = material.lexicon, ModelEncoder(engine_of(starter))
    stored = [("Ring us.", ["lost parcels", "parcel late", "no box", "box late"]), ("Parcels cost 5.", [])]
    answers = [Answer(text, asked, encoder.vectors([*asked, text]), lexicon) for text, asked in stored]
    faq = Faq(answers, encoder, lexicon)
    inputs = build_inputs(faq, read_passages(faq, alternate(["lost parcel"])), [0, 1])
    found = features(*(torch.tensor(part) for part in inputs))
    in_questions, in_text, share, text_share, is_asked, has_pair = found.word_matches[0, 1].tolist()
    assert in_questions == pytest.approx([1, 0], abs=1e-6) and in_text[0] < 0.6 < 0.999 < in_text[1]
    assert (share, text_share, is_asked, has_pair) == ([0.5, 0], [0, 1], [1, 0], [1, 0])


def test_training_lowers_the_loss(examples, material):
    batches = make_batches(examples, 16, random.Random(0))
    word_vectors = fitting.word_vectors_of(material.lexicon)
    torch.manual_seed(0)
    untrained = fitting.mean_loss(Reader(WORD_SIZE), batches, word_vectors)
    trained = fitting.fit(fitting.new_network(material.lexicon, 0), batches, batches[:1], material.lexicon, 8, "cpu")
    assert fitting.mean_loss(trained, batches, word_vectors) < 0.9 * untrained


def test_the_lexicon_leaves_typos_unknown(material):
    rng = np.random.default_rng(0)
    lexicon = build_lexicon(material.written, lambda words: rng.standard_normal((len(words), 128)), "starter")
    the, password, typo = (word.rarity for word in lexicon.read(["the", "password", "pasword"]))
    assert the < password < typo == 1 and "pasword" not in lexicon.rows


@pytest.mark.parametrize("language", [Cipher, UnspacedCipher])
def test_a_cipher_hides_every_word_and_reads_back(language):
    cipher, text = language(random.Random(0)), "Where is parcel 12? I didn't get that parcel."
    written = cipher.write(text)
    assert set(plain_words(written)) & set(plain_words(text)) == {"12"}
    assert cipher.read(written) == text
