"""The shortcuts that training takes, against the network run pair by pair."""

from collections import Counter

import numpy as np
import pytest
import torch

from matcher.data.sources import Source
from matcher.export.weights import load_network
from matcher.runtime.folder import TOKENIZER, ModelFolder
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.batches import make_batch, stage_inputs
from matcher.training.dataset.corpus import training_corpus
from matcher.training.dataset.sampler import BatchSampler
from matcher.training.losses.frozen import FrozenLoss
from matcher.training.losses.in_batch import InBatchLoss
from matcher.training.options import TrainingOptions
from tests.chats import make_chats, sentences


def prepare(path):
    folder = ModelFolder.read(path)
    network, tokenizer = load_network(folder), TextTokenizer(folder.files[TOKENIZER].decode(), 20)
    chats = [[*sentences(4, seed=seed, longest=22), "thanks", "Goodbye"] for seed in range(5)]
    corpus = training_corpus([(Source(chats), False)], tokenizer, 4)
    examples = np.arange(len(corpus))
    return network, corpus, make_batch(network, corpus, examples, examples, corpus.replies)


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])
def test_a_staged_batch_scores_as_pairs_do(trained, arch):
    network, corpus, batch = prepare(trained(arch))
    context = torch.from_numpy(corpus.ids(corpus.contexts.ravel(), 20)).reshape(-1, 4, 20)
    expected = network(context, batch.tensor(corpus.speakers), torch.from_numpy(corpus.ids(corpus.replies, 20)))
    torch.testing.assert_close(network.accumulate(*stage_inputs(network, batch)), expected, atol=1e-4, rtol=0)


def test_bags_of_tokens_give_the_alignments_matching_vectors(model):
    network, corpus, batch = prepare(model)
    batch = make_batch(network, corpus, np.arange(len(corpus)), batch.owners, corpus.contexts[:, 0][::-1])
    from_bags = InBatchLoss(network, corpus, None).encode(batch)[2][batch.contexts, batch.candidates[:, None]]
    assert (batch.contexts == batch.candidates[:, None]).any()  # a text also meets itself
    assert from_bags[..., 1].max() > 0.001
    torch.testing.assert_close(from_bags, stage_inputs(network, batch)[0], atol=1e-5, rtol=0)


@pytest.mark.parametrize("frozen", [False, True])
def test_the_loss_ranks_by_the_networks_own_scores(model, frozen_model, frozen):
    network, corpus, _ = prepare(frozen_model if frozen else model)
    examples = np.arange(len(corpus))
    # Each conversation meets another's reply, and then one of its own turns.
    pairs = examples, np.tile(examples, 2), np.concatenate([corpus.replies[::-1], corpus.contexts[:, 0]])
    batch = make_batch(network, corpus, *pairs)
    expected = network.parts(*stage_inputs(network, batch))
    if frozen:
        parts, expected = FrozenLoss(network, corpus, None).parts(batch), expected[:, 3:]
    else:
        parts = InBatchLoss(network, corpus, None).parts(batch)
    found = torch.stack([part[batch.owners, batch.candidates] for part in parts], dim=1)
    assert (expected.abs().amax(dim=0) > 0.01).all()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)


def test_an_example_meets_other_chats_its_own_turns_and_its_hard_negative(model):
    network, _, _ = prepare(model)
    tokenizer = TextTokenizer(ModelFolder.read(model).files[TOKENIZER].decode(), 20)
    chats = [["order 12", "Order 12 is here", "ok", "bye"], ["hi", "bye", "what", "bye"], ["yes", "no"]]
    corpus = training_corpus([(Source(chats), False)], tokenizer, 4, with_hard_negatives=True)
    corpus.empty_negatives[:2] = False, True
    hard = np.array([*corpus.contexts[4, :1], *corpus.contexts[3, 2:3], 0, 0, 0])  # "yes" and "what"
    batch, targets = InBatchLoss(network, corpus, TrainingOptions(negatives="sampled")).prepare(np.arange(5), hard)
    texts = [[token for token in ids if token] for bucket in batch.ids for ids in bucket.tolist()]

    def weight(weights, example, text):
        return weights[example, texts.index(tokenizer.ids(text)[0])]

    assert [weight(targets.easy, 0, text) for text in ("Order 12 is here", "bye", "no", "order 12")] == [1, 2, 1, 0]
    assert weight(targets.weights, 0, "bye") == 2.5  # twice in another chat, and later in its own
    assert weight(targets.weights, 0, "order 12") > 1 < weight(targets.weights, 0, "")
    assert weight(targets.weights, 0, "ok") == 0
    assert [weight(targets.weights, example, "yes") for example in (0, 1)] == [4, 0]
    assert [weight(targets.weights, example, "what") for example in (0, 1)] == [1, 50]  # empty in any conversation
    assert weight(targets.weights, 3, "bye") == 1  # it stands in the context, and is right all the same


@pytest.mark.parametrize(("balance", "passes"), [(False, [1, 1, 1]), (True, [1, 2, 3])])
def test_balance_passes_over_small_files_more_often(model, balance, passes):
    tokenizer = TextTokenizer(ModelFolder.read(model).files[TOKENIZER].decode(), 20)
    corpus = training_corpus([(Source(make_chats(count, seed=count)), False) for count in (160, 40, 4)], tokenizer, 4)
    batches = BatchSampler(corpus, np.arange(len(corpus)), 10, balance, seed=0).batches(epoch=0)
    counts = Counter(np.concatenate(batches).tolist())
    assert [counts[example] for example in range(len(corpus))] == [passes[file] for file in corpus.files]
    assert sum(len(set(corpus.files[batch])) > 1 for batch in batches) <= 2
