"""Small layers that read a frozen encoder's vector for each message. They give two scores:

vector    the cosine of one vector for the conversation and one for the reply
likeness  what it is worth that the reply is near each turn in meaning: a little is good, and a repeat is bad

Axes are named as in `Network`. W is the width of the encoder's vectors.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from matcher.models.gru import Gru
from matcher.models.masking import ages, last_state, places_of, unflatten, unit, weighted_sum
from matcher.runtime.text.pairs import ENCODER_UNIT

# A turn's cosine with the reply counts once for each of these that it passes.
_STEPS = (0.0, 0.3, 0.55, 0.8)
# Adam moves every weight at one pace. The few that scale whole scores must move faster than the rest.
_PACE = 5.0


class Reading(NamedTuple):
    """What the layers keep of a conversation."""

    vector: Tensor  # [G, W]
    meanings: Tensor  # [G, T, W]
    likeness_weights: Tensor  # [G, T, steps]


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
        # For each turn: its weight in the conversation's vector, then the worth of each step of likeness.
        self.by_place = nn.Embedding(3 * max_turns, 1 + len(_STEPS))
        self.by_turn = nn.Linear(hidden, 1 + len(_STEPS))
        self.by_last_turn = nn.Linear(hidden, 1 + len(_STEPS), bias=False)

        nn.init.normal_(self.speaker.weight, std=0.3)
        # Training starts from the encoder's own cosines.
        for layer in (self.as_reply, self.as_context, self.by_place, self.by_turn, self.by_last_turn):
            for weight in layer.parameters():
                nn.init.zeros_(weight)

    def summarize(self, vectors: Tensor, is_text: Tensor) -> tuple[Tensor, Tensor]:
        """Unit vectors [batch, W] as turns (meaning, then features) and as replies (vector, then meaning)."""
        meanings = unit(vectors - self.centre) * is_text
        features = self.dropout(torch.relu(self.features(self.dropout(meanings) * self.width**0.5)))
        as_turn, as_reply = (layer(features).to(meanings.dtype) for layer in (self.as_turn, self.as_reply))
        return torch.cat([meanings, as_turn], dim=1), torch.cat([unit(meanings + as_reply / 4), meanings], dim=1)

    def read(self, turn_summaries: Tensor, speakers: Tensor) -> Reading:
        meanings, features = turn_summaries.split([self.width, self.hidden], dim=2)
        mask = (speakers > 0).to(meanings.dtype)
        age = ages(mask)
        states = self.turn_gru(features + self.speaker(speakers), mask)
        last = last_state(states, mask)
        by_state = self.by_turn(states) + self.by_last_turn(last).unsqueeze(1)
        terms = _PACE * self.by_place(places_of(speakers, age, self.max_turns)) + by_state.to(mask.dtype)
        weights = torch.sigmoid(terms[..., 0] - 0.3 * age.to(mask.dtype)) * mask
        vector = unit(unit(weighted_sum(weights, meanings).to(mask.dtype)) + self.as_context(self.dropout(last)))
        scale = 12 * torch.exp(_PACE * self.log_scale)
        return Reading(vector * scale, meanings, _PACE * terms[..., 1:] * mask.unsqueeze(-1))

    def parts(self, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        """The two scores [N, 2]. `contexts` holds each conversation's `Reading`, flattened."""
        sizes = [self.width, self.max_turns * self.width, self.max_turns * len(_STEPS)]
        vectors, meanings, weights = (part.index_select(0, owners) for part in contexts.split(sizes, dim=1))
        reply_vectors, reply_meanings = reply_summaries.split([self.width, self.width], dim=1)
        cosines = (unflatten(meanings, 1, (self.max_turns, self.width)) @ reply_meanings.unsqueeze(2))[..., 0]
        likeness = (likeness_steps(cosines).flatten(1) * weights).sum(dim=1)
        return torch.stack([(vectors * reply_vectors).sum(dim=1), likeness], dim=1)

    @property
    def context_size(self) -> int:
        return self.width + self.max_turns * (self.width + len(_STEPS))


def likeness_steps(cosines: Tensor) -> Tensor:
    """Cosines, with one more axis: how far each has come from every step to 1."""
    return torch.stack([torch.relu(cosines - step) / (1 - step) for step in _STEPS], dim=-1)


def encoder_ids(ids: Tensor) -> Tensor:
    return torch.div(ids, ENCODER_UNIT, rounding_mode="trunc")


def own_ids(ids: Tensor) -> Tensor:
    return ids - encoder_ids(ids) * ENCODER_UNIT
