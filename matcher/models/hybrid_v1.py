"""The hybrid's first revision, which model folders and checkpoints of format 1 hold.

Beside the two exact channels it has SMN's M₁ on embeddings and M₂ on states, and sums each channel under six weights.
Its sequential score is a GRU over each turn's match with the reply, as in SMN.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.accumulation import Accumulation, Dynamic
from matcher.models.alignment import Alignment
from matcher.models.encoders import Tokens
from matcher.models.hybrid import Conversation, Hybrid, ReplySummary, zero
from matcher.models.matching import similarity_matrices
from matcher.models.padding import unit

_CHANNELS, _WIDTH, _WEIGHTS = 4, 32, 6


class HybridV1(Hybrid):
    learns_hard_negatives = False

    def _alignment(self) -> Alignment:
        return SoftAlignment(self.config.vocabulary_size, self.encoder.embedding_size, self.encoder.hidden_size)

    def _add_sequential_layers(self) -> None:
        match = self.key_size = self.turn_terms = self.config.match_size
        self.from_match = nn.Linear(self.alignment.features, match, bias=False)
        self.query = nn.Linear(self.config.hidden_size, match)
        self.key = nn.Linear(2 * self.encoder.hidden_size, match)
        self.place = nn.Embedding(3 * self.config.max_turns, match)
        self.accumulation = Accumulation(match, Dynamic(match))
        nn.init.normal_(self.place.weight, std=0.1)
        zero(self.accumulation.output)

    def summarize(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        pooled = tokens.pooled()
        topic, pooled = self.topic(ids, tokens, pooled), self.dropout(pooled)
        as_turn, key = (layer(pooled).to(topic.dtype) for layer in (self.as_turn, self.key))
        return torch.cat([topic, as_turn], dim=1), torch.cat([unit(topic + self.as_reply(pooled)), key], dim=1)

    def _by_turn(self, topics: Tensor, states: Tensor, places: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """What each turn looks for in a reply, and who spoke when."""
        return self.query(states).to(mask.dtype), self.place(places)

    def sequential(self, matches: Tensor, row: Conversation, reply: ReplySummary) -> Tensor:
        if self.config.ablation == "no-sequential":
            return torch.zeros_like(reply.key[:, 0])
        return self.accumulation(self._steps(matches, row, reply), row.terms, row.mask).to(reply.key.dtype)

    def trace(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> dict[str, Tensor]:
        row, reply = self._by_row(contexts, owners), self.unpack_replies(reply_summaries)
        return self.accumulation.trace(self._steps(matches, row, reply), row.terms, row.mask)

    def trace_turns(self, turn_summaries: Tensor, speakers: Tensor) -> dict[str, Tensor]:
        return {}

    def _steps(self, matches: Tensor, row: Conversation, reply: ReplySummary) -> Tensor:
        """What its GRU reads, [N, T, match]: the words' match, the whole messages' match, and the turn's place."""
        return torch.tanh(self.from_match(4 * matches) + row.keys * reply.key.unsqueeze(1) + row.terms)


class SoftAlignment(Alignment):
    features = _CHANNELS * _WEIGHTS

    def __init__(self, vocabulary_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__(vocabulary_size, hidden_size)
        del self.gates  # a checkpoint's optimizer state follows the order of the layers
        self.word = nn.Linear(embedding_size, _WIDTH, bias=False)
        self.state = nn.Linear(hidden_size, 2 * _WIDTH)
        self.gates = nn.Linear(hidden_size, 2 + _WEIGHTS)

    def encode(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        exact_turn, exact_reply = super().encode(ids, tokens)
        mask = tokens.mask.unsqueeze(-1)
        free = torch.sigmoid(self.gates(tokens.states)[..., 4:].to(mask.dtype)) * mask / 4
        weights = torch.cat([self.weights(ids, tokens)[1], free], dim=2)
        word = unit(self.word(tokens.embedded).to(mask.dtype))
        state = self.state(tokens.states).to(mask.dtype) * mask
        exact_reply = torch.cat([exact_reply[..., :-1], torch.stack([weights, weights])], dim=3)
        return (
            torch.cat([F.pad(exact_turn, (0, _WEIGHTS - 1)), torch.stack([word, unit(state[..., :_WIDTH])])]),
            torch.cat([exact_reply, torch.stack([word, unit(state[..., _WIDTH:])])]),
        )

    def forward(self, turns: Tensor, replies: Tensor) -> Tensor:
        groups, count, length = turns.shape[1], turns.shape[2], int(replies.shape[3])
        best = self.best_matches(turns, replies).permute(1, 3, 2, 0, 4)  # [G, B, T, C, L′]
        with torch.autocast(turns.device.type, enabled=False):
            weights = replies[:1, ..., -_WEIGHTS:].reshape(-1, length, _WEIGHTS)
            return (best.reshape(-1, count * _CHANNELS, length) @ weights).reshape(groups, -1, count, self.features)

    def overlap(self, matches: Tensor) -> Tensor:
        return matches[..., 0] + matches[..., _WEIGHTS + 1]

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        matrices = similarity_matrices(turns, replies)
        return {"M1": matrices[:, :, :, 2], "M2": matrices[:, :, :, 3]} | super().similarities(turns, replies)

    def word_similarities(self, tokens: Tokens) -> dict[str, Tensor]:
        return {}
