"""The hybrid's word-by-word matching: each reply token finds its best match in a turn, on four channels.

The channels are the same token, the same pair of tokens, M₁ on embeddings and M₂ on states. All four are dot products
of 32 numbers, so one matrix product computes them. For the two exact channels a token carries a code of ±1 bits. Equal
codes give BITS / 2, and unequal ones at least 1 less; the next two slots take BITS / 2 away and add the turn token's
weight, below 1. What is left above zero is the weight of a token that both sides hold. A reply's last slots, which meet
zeros in the turn, hold the gates that weigh its tokens.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.encoders import Tokens
from matcher.models.masking import unit
from matcher.models.matching import similarity_matrices, token_products

CHANNELS, WIDTH, BITS = 4, 32, 24
GATES = WIDTH - BITS - 2
FEATURES = CHANNELS * GATES
# Where the matching vector holds the overlap of tokens, and of pairs of tokens.
_OVERLAPS = (0, GATES + 1)


class Alignment(nn.Module):
    idf: Tensor
    codes: Tensor

    def __init__(self, vocabulary_size: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        # From 0 for a token of every message to 1 for one that training never saw.
        self.register_buffer("idf", torch.ones(vocabulary_size))
        numbers = torch.randperm(2**BITS // 16)[:vocabulary_size] * 16 + torch.randint(16, (vocabulary_size,))
        self.register_buffer("codes", ((numbers[:, None] >> torch.arange(BITS)) & 1) * 2.0 - 1)
        self.word = nn.Linear(embedding_size, WIDTH, bias=False)
        self.state = nn.Linear(hidden_size, 2 * WIDTH)
        self.gates = nn.Linear(hidden_size, 2 + GATES)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)
        nn.init.normal_(self.gates.weight[4:], std=hidden_size**-0.5)

    def rarity(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.idf[ids] * mask

    def weights(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """How much each token, and the pair that it ends, counts: in a turn [·, L, 2] and in a reply [·, L, GATES].

        Training starts from tf-idf's weights, and learns from the token's state when to depart from them.
        """
        single = self.rarity(ids, tokens.mask)
        before = _previous(single)
        rarity = torch.stack([single, (single + before) / 2 * _previous(tokens.mask) * tokens.mask], dim=2)
        rarity = rarity / torch.sqrt((single * single).sum(dim=1) + 1)[:, None, None]
        gates = torch.sigmoid(self.gates(tokens.states).to(rarity.dtype))
        free = gates[..., 4:] * tokens.mask.unsqueeze(-1) / 4
        return rarity * gates[..., :2], torch.cat([4 * rarity * gates[..., 2:4], free], dim=2)

    def encode(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """A message's tokens as a turn and as a reply, each [CHANNELS, batch, L, WIDTH]."""
        mask = tokens.mask.unsqueeze(-1)
        in_turn, in_reply = self.weights(ids, tokens)
        single = self.codes[ids] * mask
        before = _previous(single)
        # Rotating one code makes "a b" differ from "b a".
        pair = single * torch.cat([before[..., 1:], before[..., :1]], dim=2)
        offset = mask * (-BITS / 2)
        word = unit(self.word(tokens.embedded).to(mask.dtype))
        state = self.state(tokens.states).to(mask.dtype) * mask
        as_turn = [
            F.pad(torch.cat([single / 2, offset, in_turn[..., :1]], dim=2), (0, GATES)),
            F.pad(torch.cat([pair / 2, offset, in_turn[..., 1:]], dim=2), (0, GATES)),
            word,
            unit(state[..., :WIDTH]),
        ]
        tail = torch.cat([mask, mask, in_reply], dim=2)
        as_reply = [torch.cat([single, tail], dim=2), torch.cat([pair, tail], dim=2), word, unit(state[..., WIDTH:])]
        return torch.stack(as_turn), torch.stack(as_reply)

    def forward(self, turns: Tensor, replies: Tensor) -> Tensor:
        """[C, G, T, L, D] and [C, G, B, L′, D] to [G, B, T, FEATURES]: each channel's matches under each gate."""
        groups, count, length, other = turns.shape[1], turns.shape[2], int(turns.shape[3]), int(replies.shape[3])
        with torch.autocast(turns.device.type, enabled=False):  # the codes need more digits than bf16 has
            by_turn = token_products(turns, replies).reshape(CHANNELS * groups * count, length, -1)
            # max() has the cheaper gradient, amax() the cheaper graph.
            best = torch.relu(by_turn.max(dim=1).values if self.training else by_turn.amax(dim=1))
            best = best.reshape(CHANNELS, groups, count, -1, other).permute(1, 3, 2, 0, 4)  # [G, B, T, C, L′]
            gates = replies[:1, ..., -GATES:].reshape(-1, other, GATES)
            features = best.reshape(-1, count * CHANNELS, other) @ gates
        return features.reshape(groups, -1, count, FEATURES)

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        matrices = similarity_matrices(turns, replies)
        return {"M1": matrices[:, :, :, 2], "M2": matrices[:, :, :, 3], "overlap": torch.relu(matrices[:, :, :, 0])}


def overlap(matches: Tensor) -> Tensor:
    """The weighted overlap of tokens and pairs that a matching vector holds."""
    return matches[..., _OVERLAPS[0]] + matches[..., _OVERLAPS[1]]


def _previous(values: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(values[:, :1]), values[:, :-1]], dim=1)
