"""The hybrid's word-by-word matching: which of a reply's tokens, and of its bigrams, occur in a turn too.

Both channels are dot products, so one matrix product computes them. A token carries a code of ±1 bits. Equal codes give
BITS / 2, and unequal ones at least 1 less. The next two slots take BITS / 2 away and add the turn token's weight, which
is below 1. What is left above zero is the weight of a token that both sides hold. A reply's last slot, which meets zero
in the turn, holds the weight of its own token.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.encoders import Tokens
from matcher.models.matching import similarity_matrices, token_products
from matcher.models.padding import unit

BITS = 24


class Alignment(nn.Module):
    features = 2  # the width of a matching vector: the overlap of tokens, and that of bigrams
    idf: Tensor
    codes: Tensor

    def __init__(self, vocabulary_size: int, hidden_size: int) -> None:
        super().__init__()
        # From 0 for a token of every message to 1 for one that training never saw.
        self.register_buffer("idf", torch.ones(vocabulary_size))
        numbers = torch.randperm(2**BITS // 16)[:vocabulary_size] * 16 + torch.randint(16, (vocabulary_size,))
        self.register_buffer("codes", ((numbers[:, None] >> torch.arange(BITS)) & 1) * 2.0 - 1)
        self.gates = nn.Linear(hidden_size, 4)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def make_codes_distinct(self, first_new: int) -> None:
        """Draw new tokens' codes again until none is another token's."""
        known = {code.tobytes() for code in self.codes[:first_new].numpy()}
        for code in self.codes[first_new:]:
            while code.numpy().tobytes() in known:
                code.copy_(torch.randint_like(code, 2) * 2 - 1)
            known.add(code.numpy().tobytes())

    def rarity(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.idf[ids] * mask

    def weights(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """The weight of each token, and of the bigram that it ends, in a turn and in a reply: each [batch, L, 2].

        Training starts from tf-idf's weights, and learns from the token's state when to depart from them.
        """
        single = self.rarity(ids, tokens.mask)
        rarity = torch.stack([single, (single + _previous(single)) / 2 * _previous(tokens.mask) * tokens.mask], dim=2)
        rarity = rarity / torch.sqrt((single * single).sum(dim=1) + 1)[:, None, None]
        gates = torch.sigmoid(self.gates(tokens.states).to(rarity.dtype))
        return rarity * gates[..., :2], 4 * rarity * gates[..., 2:4]

    def encode(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """A message's tokens as a turn and as a reply, each [2, batch, L, BITS + 3]."""
        in_turn, in_reply = (weights.permute(2, 0, 1).unsqueeze(-1) for weights in self.weights(ids, tokens))
        mask = tokens.mask.unsqueeze(-1)
        single = self.codes[ids] * mask
        before = _previous(single)
        # Rotating one code makes "a b" differ from "b a".
        codes = torch.stack([single, single * torch.cat([before[..., 1:], before[..., :1]], dim=2)])
        real = torch.stack([mask, mask])
        as_turn = F.pad(torch.cat([codes / 2, real * (-BITS / 2), in_turn], dim=3), (0, 1))
        return as_turn, torch.cat([codes, real, real, in_reply], dim=3)

    def terms(self, ids: Tensor, tokens: Tokens, as_reply: bool) -> tuple[Tensor, Tensor]:
        """The codes of `encode` as numbers, and one side of `weights`, in few operators: each [batch, L, 2].

        A token's number is odd, and that of the bigram that it ends is even. Padding may have any weight.
        """
        codes, values = self.codes[ids].float(), 2.0 ** torch.arange(BITS).unsqueeze(1)
        before = _previous(codes)
        pairs = codes * torch.cat([before[..., 1:], before[..., :1]], dim=2)
        single = self.rarity(ids, tokens.mask).unsqueeze(2)
        rarity = torch.cat([single, F.pad(single[:, 1:] + single[:, :-1], (0, 0, 1, 0))], dim=2)
        rows, scales = (slice(2, 4), [4, 2]) if as_reply else (slice(2), [1, 0.5])
        gates = torch.sigmoid(F.linear(tokens.states, self.gates.weight[rows], self.gates.bias[rows]))
        scale = single.new_tensor(scales) / torch.sqrt((single * single).sum(dim=1, keepdim=True) + 1)
        return torch.cat([codes @ values, pairs @ values + 1], dim=2), rarity * gates * scale

    def forward(self, turns: Tensor, replies: Tensor) -> Tensor:
        """[C, G, T, L, D] and [C, G, B, L′, D] to matching vectors [G, B, T, features]."""
        in_reply = replies[..., -1].unsqueeze(2)  # [C, G, 1, B, L′]
        return (self.best_matches(turns, replies) * in_reply).sum(dim=4).permute(1, 3, 2, 0)

    def best_matches(self, turns: Tensor, replies: Tensor) -> Tensor:
        """Each reply token's best match in each turn, or zero: [C, G, T, B, L′]."""
        channels, groups, count = int(turns.shape[0]), turns.shape[1], turns.shape[2]
        with torch.autocast(turns.device.type, enabled=False):  # the codes need more digits than bf16 has
            by_turn = token_products(turns, replies).reshape(channels * groups * count, int(turns.shape[3]), -1)
            return torch.relu(by_turn.amax(dim=1)).reshape(channels, groups, count, -1, int(replies.shape[3]))

    def overlap(self, matches: Tensor) -> Tensor:
        """The weighted overlap of tokens and bigrams that a matching vector holds."""
        return matches.sum(dim=-1)

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        return {"overlap": torch.relu(similarity_matrices(turns, replies)[:, :, :, 0])}

    def word_similarities(self, tokens: Tokens) -> dict[str, Tensor]:
        """Cosines of each message's tokens with the last message's, [batch, L, L], for a person to look at."""
        embedded, states = unit(tokens.embedded), unit(tokens.states)
        return {"M1": embedded @ embedded[-1].T, "M2": states @ states[-1].T}


def _previous(values: Tensor) -> Tensor:
    """Each token's predecessor, and zeros for the first."""
    return F.pad(values, (0, 0) * (values.dim() - 2) + (1, 0))[:, :-1]
