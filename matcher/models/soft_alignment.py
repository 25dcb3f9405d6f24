"""The matching of the hybrid's first revision, which model folders and checkpoints of format 1 hold.

Beside the two exact channels it has SMN's M₁ on embeddings and M₂ on states, and sums each channel under six weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.alignment import Alignment
from matcher.models.encoders import Tokens
from matcher.models.masking import unit
from matcher.models.matching import similarity_matrices

_CHANNELS, _WIDTH, _WEIGHTS = 4, 32, 6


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
