"""The default architecture. Its logit is a blend of three scores:

vector      the cosine of one vector for the conversation and one for the reply
overlap     tokens that the reply shares with each turn, weighted by rarity, role and age
sequential  a GRU over each turn's word-by-word match with the reply, as in SMN
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from matcher.models.accumulation import Accumulation, Dynamic
from matcher.models.alignment import FEATURES, Alignment, overlap
from matcher.models.config import NetworkConfig
from matcher.models.encoders import GruEncoder, Tokens, TransformerEncoder
from matcher.models.gru import Gru
from matcher.models.masking import ages, last_state, unflatten, unit, weighted_sum
from matcher.models.network import Encoded, Network

PARTS = ("vector", "overlap", "sequential")
# Adam moves every weight at one pace. The few that scale whole scores must move faster than the rest.
_PACE = 5.0


class Conversation(NamedTuple):
    """A context, unpacked."""

    vector: Tensor  # [G, vector]
    mask: Tensor  # [G, T]
    overlap_weights: Tensor  # [G, T]
    queries: Tensor  # [G, T, match]: what each turn looks for in a reply
    offsets: Tensor  # [G, T, match]: who spoke, and when


class Hybrid(Network):
    blend: Tensor
    reply_piece = 10

    def __init__(self, config: NetworkConfig, dropout: float = 0.0) -> None:
        super().__init__(config)
        self.encoder = TransformerEncoder(config.transformer) if config.transformer else GruEncoder(config, dropout)
        states, hidden, match = self.encoder.hidden_size, config.hidden_size, config.match_size
        self.vector_size = states if config.transformer else config.embedding_size
        self.dropout = nn.Dropout(dropout)
        self.alignment = Alignment(config.vocabulary_size, self.encoder.embedding_size, states)

        self.as_turn = nn.Linear(2 * states, hidden)
        self.as_reply = nn.Linear(2 * states, self.vector_size)
        self.speaker = nn.Embedding(3, hidden)
        self.turn_gru = Gru(hidden, hidden)
        self.as_context = nn.Linear(hidden, self.vector_size)
        self.log_scale = nn.Parameter(torch.zeros(1))
        # For each speaker and age: the turn's weight in the topic, and in the overlap.
        self.log_weights = nn.Embedding(3 * config.max_turns, 2)
        self.turn_gate = nn.Linear(hidden, 2)

        self.from_match = nn.Linear(FEATURES, match, bias=False)
        self.query = nn.Linear(hidden, match)
        self.key = nn.Linear(2 * states, match)
        self.place = nn.Embedding(3 * config.max_turns, match)
        self.accumulation = Accumulation(match, Dynamic(match))
        self.register_buffer("blend", torch.ones(len(PARTS)))

        nn.init.normal_(self.speaker.weight, std=0.3)
        nn.init.normal_(self.place.weight, std=0.1)
        silent: list[nn.Module] = [self.log_weights, self.turn_gate, self.accumulation.output]
        if config.transformer:  # start from the pretrained vectors as they are
            silent += [self.as_reply, self.as_context]
        for layer in silent:
            for weight in layer.parameters():
                nn.init.zeros_(weight)

    @property
    def vector_weight(self) -> float:
        return float(self.blend[0])

    def encode(self, ids: Tensor) -> Encoded:
        tokens = self.encoder(ids)
        as_turn, as_reply = self.alignment.encode(ids, tokens)
        turn_summary, reply_summary = self.summarize(ids, tokens)
        return Encoded(as_turn, turn_summary, as_reply, reply_summary)

    def summarize(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """A message as a turn (its topic, then its features) and as a reply (its vector, then its key)."""
        dtype = tokens.mask.dtype
        topic = tokens.sentence
        if topic is None:
            topic = weighted_sum(self.alignment.rarity(ids, tokens.mask), tokens.embedded)
        topic = unit(topic.to(dtype))
        mean = tokens.states.sum(dim=1) / tokens.mask.sum(dim=1, keepdim=True).clamp(min=1)
        peak = tokens.states.max(dim=1).values if self.training else tokens.states.amax(dim=1)
        # ReLU makes the peak the same with and without padding, whose states are zero.
        pooled = self.dropout(torch.cat([mean, torch.relu(peak).to(dtype)], dim=1))
        vector = unit(topic + self.as_reply(pooled))
        return (
            torch.cat([topic, self.as_turn(pooled).to(dtype)], dim=1),
            torch.cat([vector, self.key(pooled).to(dtype)], dim=1),
        )

    def match(self, turns: Tensor, replies: Tensor) -> Tensor:
        return self.alignment(turns, replies)

    def context(self, turn_summaries: Tensor, speakers: Tensor) -> Tensor:
        topics, features = turn_summaries[..., : self.vector_size], turn_summaries[..., self.vector_size :]
        mask = (speakers > 0).to(topics.dtype)
        age = ages(mask)
        place = speakers * self.config.max_turns + age
        states = self.turn_gru(features + self.speaker(speakers), mask)
        log_weights = _PACE * self.log_weights(place) - 0.2 * age.to(mask.dtype).unsqueeze(-1)
        weights = torch.exp(log_weights) * 2 * torch.sigmoid(self.turn_gate(states)) * mask.unsqueeze(-1)
        topic = unit(weighted_sum(weights[..., 0], topics).to(mask.dtype))
        vector = unit(topic + self.as_context(self.dropout(last_state(states, mask))))
        conversation = Conversation(
            vector * 12 * torch.exp(_PACE * self.log_scale),
            mask,
            weights[..., 1] * 8,
            self.query(states).to(mask.dtype),
            self.place(place),
        )
        return torch.cat([part.flatten(1) for part in conversation], dim=1)

    def unpack(self, contexts: Tensor) -> Conversation:
        turns, match = self.config.max_turns, self.config.match_size
        sizes = [self.vector_size, turns, turns, turns * match, turns * match]
        vector, mask, weights, queries, offsets = contexts.split(sizes, dim=1)
        return Conversation(
            vector, mask, weights, unflatten(queries, 1, (turns, -1)), unflatten(offsets, 1, (turns, -1))
        )

    def parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        """The three scores of each row, [N, 3], in the order of PARTS."""
        row = self._by_row(contexts, owners)
        vector = (row.vector * reply_summaries[:, : self.vector_size]).sum(dim=1)
        shared = (row.overlap_weights * overlap(matches)).sum(dim=1)
        if self.config.ablation == "no-sequential":
            return torch.stack([vector, shared, torch.zeros_like(vector)], dim=1)
        sequential = self.accumulation(self._steps(matches, reply_summaries, row), row.offsets, row.mask)
        return torch.stack([vector, shared, sequential.to(vector.dtype)], dim=1)

    def accumulate(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        return (self.parts(matches, reply_summaries, contexts, owners) * self.blend).sum(dim=1)

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        return self.alignment.similarities(turns, replies)

    def trace(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> dict[str, Tensor]:
        row = self._by_row(contexts, owners)
        return self.accumulation.trace(self._steps(matches, reply_summaries, row), row.offsets, row.mask)

    def _by_row(self, contexts: Tensor, owners: Tensor) -> Conversation:
        return Conversation(*(part.index_select(0, owners) for part in self.unpack(contexts)))

    def _steps(self, matches: Tensor, reply_summaries: Tensor, row: Conversation) -> Tensor:
        """What the turn GRU reads, [N, T, match]: the words' match, the whole messages' match, and the turn's place."""
        keys = reply_summaries[:, self.vector_size :].unsqueeze(1)
        return torch.tanh(self.from_match(4 * matches) + row.queries * keys + row.offsets)
