"""An architecture in one file, as CONTRIBUTING.md describes it: it trains, exports, ranks and explains."""

import pytest
import torch
from torch import nn

from matcher import Matcher
from matcher.models import registry
from matcher.models.network import Encoded, Network
from matcher.models.padding import unit, weighted_sum
from matcher.training import train
from tests.chats import QUICK, TINY, TOPICS, make_chats


class BagOfWords(Network):
    """The sum, over the turns, of the cosine between a turn's and the reply's mean embedding."""

    batch_size = 32

    def __init__(self, config, dropout=0.0):
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocabulary_size, config.embedding_size)
        self.scale = nn.Parameter(torch.tensor([5.0]))

    def encode(self, ids):
        mask = (ids > 0).to(self.scale.dtype)
        tokens = self.embedding(ids) * mask.unsqueeze(-1)
        summary = unit(tokens.sum(dim=1))
        return Encoded(tokens[None], summary, tokens[None], summary)

    def match(self, turns, replies):
        turns, replies = unit(turns[0].sum(dim=2)), unit(replies[0].sum(dim=2))
        return (replies @ turns.transpose(1, 2)).unsqueeze(-1)

    def context(self, turn_summaries, speakers):
        return (speakers > 0).to(turn_summaries.dtype)

    def accumulate(self, matches, reply_summaries, contexts, owners):
        return self.scale * weighted_sum(contexts.index_select(0, owners), matches)[:, 0]


def test_a_registered_architecture_trains_exports_and_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "ARCHITECTURES", dict(registry.ARCHITECTURES))
    registry.register("bag-of-words")(BagOfWords)
    options = {"learning_rate": 0.05, "loss": "cross-entropy"}  # a cosine cannot learn to put a turn's copy last
    train(make_chats(60), tmp_path / "model", arch="bag-of-words", epochs=12, **TINY, **QUICK | options)
    answers = [answer for _, answer in TOPICS.values()]
    with Matcher.load(tmp_path / "model", device="cpu") as matcher:
        assert [matcher.rank(questions[0], answers)[0].text for questions, _ in TOPICS.values()] == answers
        explanation = matcher.explain("I need an invoice", answers[0])
    assert explanation.parts == {"sequential": pytest.approx(explanation.score)}
