"""The hybrid's penalty for a reply that says again what a turn has said, or that says nothing.

Topic and overlap both reward a copy of a turn. How much a repeat costs is learned from who said the turn, how long ago,
what came after it, and the reply itself, so a line that agents really repeat stays possible.
"""

import torch
from torch import Tensor, nn

from matcher.models.masking import last_state, unit

KEY_SIZE = 32
LEVELS = 2  # a turn can be like the reply, and it can be nearly the same
MOST_REPEAT_COST = 40.0
REPEAT_BIAS = -1.5  # so that training starts at about a fifth of that
_BLANK_PENALTY = 20.0


class Repetition(nn.Module):
    def __init__(self, topic_size: int, pooled_size: int, hidden_size: int) -> None:
        super().__init__()
        self.as_key = nn.Linear(topic_size, KEY_SIZE, bias=False)
        self.from_reply = nn.Linear(pooled_size, 1)
        self.from_turn = nn.Linear(hidden_size, LEVELS)
        self.from_last_turn = nn.Linear(hidden_size, LEVELS, bias=False)
        nn.init.orthogonal_(self.as_key.weight, gain=4)
        for layer in (self.from_reply, self.from_turn, self.from_last_turn):
            for weight in layer.parameters():
                nn.init.zeros_(weight)

    def key(self, topic: Tensor) -> Tensor:
        """A short unit vector [batch, KEY_SIZE]. Messages that say the same have the same."""
        return unit(self.as_key(topic).to(topic.dtype))

    def reply_terms(self, pooled: Tensor, mask: Tensor) -> Tensor:
        """[batch, 2]: how much a repeat counts against this reply, and the penalty if it is blank."""
        share = 2 * torch.sigmoid(self.from_reply(pooled).to(mask.dtype))
        return torch.cat([share, (1 - mask[:, :1]) * _BLANK_PENALTY], dim=1)

    def turn_weights(self, states: Tensor, mask: Tensor) -> Tensor:
        """What repeating each turn costs, at each level: [G, T, LEVELS]."""
        logits = self.from_turn(states) + self.from_last_turn(last_state(states, mask)).unsqueeze(1)
        return MOST_REPEAT_COST * torch.sigmoid(logits.to(mask.dtype) + REPEAT_BIAS) * mask.unsqueeze(-1)


def likeness_levels(cosines: Tensor) -> Tensor:
    """Cosines of keys, with one more axis of LEVELS. Each level rises from 0 to 1 as the cosine nears 1."""
    alike = torch.relu(cosines * 2 - 1)
    return torch.stack([alike * alike, torch.relu(cosines * 5 - 4)], dim=-1)
