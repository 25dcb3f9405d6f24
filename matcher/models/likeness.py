"""The hybrid's sequential score, from how alike in meaning a reply is to each turn.

A reply gains by taking up one of the turns, and loses by saying it again, or by saying nothing. What a turn is worth
either way is learned from who said it, what came before and after it, and the reply itself. So a line that agents
really repeat stays possible.
"""

import torch
from torch import Tensor, nn

from matcher.models.masking import last_state

# The most that a turn costs a reply that is like it, and one that is nearly the same; then the most that it gives.
MOST = (40.0, 40.0, 10.0)
BIAS = -1.5  # so that training starts at about a fifth of those
_BLANK_PENALTY = 20.0


class Likeness(nn.Module):
    def __init__(self, pooled_size: int, hidden_size: int) -> None:
        super().__init__()
        self.from_reply = nn.Linear(pooled_size, 1)
        self.from_turn = nn.Linear(hidden_size, len(MOST))
        self.from_last_turn = nn.Linear(hidden_size, len(MOST), bias=False)
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def reply_terms(self, pooled: Tensor, mask: Tensor) -> Tensor:
        """[batch, 2]: how much a repeat counts against this reply, and the penalty if it is blank."""
        share = 2 * torch.sigmoid(self.from_reply(pooled).to(mask.dtype))
        return torch.cat([share, (1 - mask[:, :1]) * _BLANK_PENALTY], dim=1)

    def turn_terms(self, states: Tensor, mask: Tensor) -> Tensor:
        """Each turn's costs and its gain, in the order of `MOST`: [G, T, 3]."""
        logits = self.from_turn(states) + self.from_last_turn(last_state(states, mask)).unsqueeze(1)
        return mask.new_tensor(MOST) * torch.sigmoid(logits.to(mask.dtype) + BIAS) * mask.unsqueeze(-1)


def sequential_score(cosines: Tensor, turn_terms: Tensor, reply_terms: Tensor, gain_share: float) -> Tensor:
    """Cosines [G, T, B] of turns and replies, and their terms [G, T, 3] and [G or 1, B, 2], to scores [G, B]."""
    alike_cost, same_cost, most_gain = turn_terms.split(1, dim=2)
    # Each rises from 0 to 1 as the cosine nears 1.
    alike, same = torch.relu(cosines * 2 - 1), torch.relu(cosines * 5 - 4)
    costs = (alike * alike * alike_cost + same * same * same_cost).sum(dim=1)
    gain = torch.relu((cosines * most_gain).max(dim=1).values)
    return gain_share * gain - reply_terms[..., 0] * costs - reply_terms[..., 1]
