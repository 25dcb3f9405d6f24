"""The hybrid's sequential score, from the cosine of the reply's topic with each turn's.

A reply gains for being on a turn's topic, and is penalised for repeating a turn or for saying nothing. Their sizes are
learned from the turn's speaker, its neighbours and the reply itself, so a line that agents do repeat stays possible.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.padding import last_state

# For one turn: the largest penalty for a similar reply, the largest for a near copy, and the largest gain.
MAX_TERMS = (40.0, 40.0, 10.0)
BIAS = -1.5  # so that training starts at about a fifth of those
_BLANK_PENALTY = 20.0
_EMPTY_SLOPE, _EMPTY_BIAS = 4.0, -4.0  # training starts with almost no penalty, and can soon make it large


class SequentialTerms(nn.Module):
    def __init__(self, pooled_size: int, hidden_size: int, judges_emptiness: bool) -> None:
        super().__init__()
        self.from_reply = nn.Linear(pooled_size, 1)
        self.from_turn = nn.Linear(hidden_size, len(MAX_TERMS))
        self.from_last_turn = nn.Linear(hidden_size, len(MAX_TERMS), bias=False)
        self.emptiness = nn.Linear(pooled_size, 1) if judges_emptiness else None
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def reply_terms(self, pooled: Tensor, mask: Tensor) -> Tensor:
        """[batch, 2]: how much a repeat counts against this reply, and its penalty for saying nothing."""
        share = 2 * torch.sigmoid(self.from_reply(pooled).to(mask.dtype))
        penalty = (1 - mask[:, :1]) * _BLANK_PENALTY
        if self.emptiness:
            penalty = penalty + _EMPTY_SLOPE * F.softplus(self.emptiness(pooled).to(mask.dtype) + _EMPTY_BIAS)
        return torch.cat([share, penalty], dim=1)

    def turn_terms(self, states: Tensor, mask: Tensor) -> Tensor:
        """Each turn's costs and its gain, in the order of `MAX_TERMS`: [G, T, 3]."""
        logits = self.from_turn(states) + self.from_last_turn(last_state(states, mask)).unsqueeze(1)
        return mask.new_tensor(MAX_TERMS) * torch.sigmoid(logits.to(mask.dtype) + BIAS) * mask.unsqueeze(-1)


def sequential_score(cosines: Tensor, turn_terms: Tensor, reply_terms: Tensor, gain_share: float) -> Tensor:
    """Cosines [G, T, B] of turns and replies, and their terms [G, T, 3] and [G or 1, B, 2], to scores [G, B]."""
    alike_cost, same_cost, max_gain = turn_terms.split(1, dim=2)
    # Each rises from 0 to 1 as the cosine nears 1.
    alike, same = torch.relu(cosines * 2 - 1), torch.relu(cosines * 5 - 4)
    costs = (alike * alike * alike_cost + same * same * same_cost).sum(dim=1)
    gain = torch.relu((cosines * max_gain).max(dim=1).values)
    return gain_share * gain - reply_terms[..., 0] * costs - reply_terms[..., 1]
