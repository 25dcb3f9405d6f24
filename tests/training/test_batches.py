"""The shortcuts that training takes, against the network run pair by pair."""

import numpy as np
import pytest
import torch

from matcher.data.sources import Source
from matcher.export.weights import load_network
from matcher.models.alignment import overlap
from matcher.runtime.folder import TOKENIZER, ModelFolder
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.batches import make_batch, stage_inputs
from matcher.training.corpus import training_corpus
from matcher.training.hybrid_loss import HybridLoss, overlap_matrix
from tests.chats import sentences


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


def test_bags_of_tokens_give_the_alignments_overlap(model):
    network, corpus, batch = prepare(model)
    _, in_turns, in_replies = HybridLoss(network, corpus, None)._encode(batch, sequential=False)
    from_bags = overlap_matrix(batch, in_turns, in_replies)[batch.contexts, batch.owners[:, None]]
    assert from_bags.max() > 0.01
    torch.testing.assert_close(from_bags, overlap(stage_inputs(network, batch)[0]), atol=1e-5, rtol=0)


def test_the_same_text_and_the_same_chat_are_no_negatives(model):
    network, corpus, batch = prepare(model)
    rows = np.arange(len(corpus))
    usable = HybridLoss(network, corpus, None)._usable(rows, batch, rows, np.zeros(len(rows), bool))
    # Each chat has three replies, and its third is "Goodbye".
    assert np.flatnonzero(usable[0]).tolist() == [0, *range(3, 15)]
    assert np.flatnonzero(usable[2]).tolist() == [2, 3, 4, 6, 7, 9, 10, 12, 13]
