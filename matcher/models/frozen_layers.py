"""Small layers that read a frozen encoder's vector for each message. They give two scores:

vector      the cosine of one vector for the conversation and one for the reply
similarity  a learned function of the reply's cosine with each turn: a little is good, and a repeat is bad

Axes are named as in `Network`. W is the width of the encoder's vectors.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from matcher.models.gru import Gru
from matcher.models.padding import ages, last_state, places_of, unflatten, unit, weighted_sum
from matcher.runtime.text.pairs import ENCODER_UNIT

# The knots of a piecewise-linear function of a turn's cosine with the reply.
_KNOTS = (0.0, 0.3, 0.55, 0.8)
# Adam moves all weights at one rate. The few that scale whole scores are multiplied by this, so they learn faster.
_RATE_FACTOR = 5.0


class FrozenContext(NamedTuple):
    """What the layers keep of a conversation."""

    vector: Tensor  # [G, W]
    embeddings: Tensor  # [G, T, W]
    similarity_weights: Tensor  # [G, T, knots]


class FrozenLayers(nn.Module):
    centre: Tensor
    blend: Tensor

    def __init__(self, width: int, hidden: int, max_turns: int, dropout: float) -> None:
        super().__init__()
        self.width, self.hidden, self.max_turns = width, hidden, max_turns
        # Some encoders put all texts within a narrow cone. Cosines are taken around the training data's mean.
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("blend", torch.ones(2))
        self.dropout = nn.Dropout(dropout)
        self.features = nn.Linear(width, 3 * hidden)
        self.as_turn = nn.Linear(3 * hidden, hidden)
        self.as_reply = nn.Linear(3 * hidden, width)
        self.speaker = nn.Embedding(3, hidden)
        self.turn_gru = Gru(hidden, hidden)
        self.as_context = nn.Linear(hidden, width)
        self.log_scale = nn.Parameter(torch.zeros(1))
        # For each turn: its weight in the conversation's vector, then the weight of each similarity feature.
        self.by_place = nn.Embedding(3 * max_turns, 1 + len(_KNOTS))
        self.by_turn = nn.Linear(hidden, 1 + len(_KNOTS))
        self.by_last_turn = nn.Linear(hidden, 1 + len(_KNOTS), bias=False)

        nn.init.normal_(self.speaker.weight, std=0.3)
        # Training starts from the encoder's own cosines.
        for layer in (self.as_reply, self.as_context, self.by_place, self.by_turn, self.by_last_turn):
            for weight in layer.parameters():
                nn.init.zeros_(weight)

    def summarize(self, vectors: Tensor, is_text: Tensor) -> tuple[Tensor, Tensor]:
        """Unit vectors [batch, W] as turns (embedding, features) and as replies (vector, embedding)."""
        embeddings = unit(vectors - self.centre) * is_text
        features = self.dropout(torch.relu(self.features(self.dropout(embeddings) * self.width**0.5)))
        as_turn, as_reply = (layer(features).to(embeddings.dtype) for layer in (self.as_turn, self.as_reply))
        return torch.cat([embeddings, as_turn], dim=1), torch.cat([unit(embeddings + as_reply / 4), embeddings], dim=1)

    def read(self, turn_summaries: Tensor, speakers: Tensor) -> FrozenContext:
        embeddings, features = turn_summaries.split([self.width, self.hidden], dim=2)
        mask = (speakers > 0).to(embeddings.dtype)
        age = ages(mask)
        states = self.turn_gru(features + self.speaker(speakers), mask)
        last = last_state(states, mask)
        by_state = self.by_turn(states) + self.by_last_turn(last).unsqueeze(1)
        terms = _RATE_FACTOR * self.by_place(places_of(speakers, age, self.max_turns)) + by_state.to(mask.dtype)
        weights = torch.sigmoid(terms[..., 0] - 0.3 * age.to(mask.dtype)) * mask
        vector = unit(unit(weighted_sum(weights, embeddings).to(mask.dtype)) + self.as_context(self.dropout(last)))
        scale = 12 * torch.exp(_RATE_FACTOR * self.log_scale)
        return FrozenContext(vector * scale, embeddings, _RATE_FACTOR * terms[..., 1:] * mask.unsqueeze(-1))

    def parts(self, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        """The two scores [N, 2]. `contexts` holds each conversation's `FrozenContext`, flattened."""
        sizes = [self.width, self.max_turns * self.width, self.max_turns * len(_KNOTS)]
        vectors, embeddings, weights = (part.index_select(0, owners) for part in contexts.split(sizes, dim=1))
        reply_vectors, reply_embeddings = reply_summaries.split([self.width, self.width], dim=1)
        cosines = (unflatten(embeddings, 1, (self.max_turns, self.width)) @ reply_embeddings.unsqueeze(2))[..., 0]
        similarity = (similarity_features(cosines).flatten(1) * weights).sum(dim=1)
        return torch.stack([(vectors * reply_vectors).sum(dim=1), similarity], dim=1)

    @property
    def context_size(self) -> int:
        return self.width + self.max_turns * (self.width + len(_KNOTS))


def similarity_features(cosines: Tensor) -> Tensor:
    """Cosines, with one more axis: for each knot, a ramp from 0 at the knot to 1 at a cosine of 1."""
    return torch.stack([torch.relu(cosines - knot) / (1 - knot) for knot in _KNOTS], dim=-1)


def encoder_ids(ids: Tensor) -> Tensor:
    return torch.div(ids, ENCODER_UNIT, rounding_mode="trunc")


def hybrid_ids(ids: Tensor) -> Tensor:
    return ids - encoder_ids(ids) * ENCODER_UNIT
