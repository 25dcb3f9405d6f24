"""Deep Utterance Aggregation (Zhang et al., COLING 2018)."""

import torch
from torch import Tensor, nn

from matcher.models.accumulation import Accumulation, Dynamic, PaperNetwork
from matcher.models.config import NetworkConfig
from matcher.models.encoders import GruEncoder
from matcher.models.gru import Gru
from matcher.models.matching import MatchingCnn, channels, similarity_matrices
from matcher.models.network import Encoded
from matcher.models.padding import last_state, masked_softmax
from matcher.models.registry import register


class MatchingAttentionFlow(nn.Module):
    """Each position attends to its own text, and a GRU reads the position with what it found."""

    def __init__(self, width: int, hidden_size: int) -> None:
        super().__init__()
        self.from_key = nn.Linear(width, width, bias=False)
        self.from_query = nn.Linear(width, width)
        self.v = nn.Linear(width, 1, bias=False)
        self.gru = Gru(2 * width, hidden_size)

    def forward(self, fused: Tensor, mask: Tensor) -> Tensor:
        pairs = torch.tanh(self.from_query(fused).unsqueeze(2) + self.from_key(fused).unsqueeze(1))  # [·, L, L, width]
        attention = masked_softmax(self.v(pairs)[..., 0], mask.unsqueeze(1))
        return self.gru(torch.cat([fused, attention.to(fused.dtype) @ fused], dim=2), mask)


@register("dua")
class Dua(PaperNetwork):
    ablations = ("no-aggregation", "no-flow", "no-aggregation-no-flow")
    batch_size = 24
    fuses = True

    def __init__(self, config: NetworkConfig, dropout: float = 0.0) -> None:
        super().__init__(config, Accumulation(config.match_size, Dynamic(config.match_size)))
        removed = config.ablation or ""
        self.encoder = GruEncoder(config, dropout)
        self.aggregates = "aggregation" not in removed
        width = config.hidden_size * (2 if self.aggregates else 1)
        self.flow = None if "flow" in removed else MatchingAttentionFlow(width, config.hidden_size)
        width = config.hidden_size if self.flow else width
        self.A = nn.Linear(width, width, bias=False)
        self.W = nn.Linear(width, config.match_size, bias=False)
        self.distillation = MatchingCnn(config, self.length, 2, separate=True)

    def encode(self, ids: Tensor) -> Encoded:
        embedded, states, mask, _ = self.encoder(ids)
        tokens, unused = channels(embedded, states), torch.zeros_like(mask[:, :1])
        return Encoded(tokens, unused, tokens, unused)

    def fuse(self, tokens: Tensor, last_turn: Tensor) -> Encoded:
        embedded = tokens[0, :, :, : self.config.embedding_size]
        states = tokens[1, :, :, : self.config.hidden_size]
        mask = (embedded.abs().amax(dim=2) > 0).to(states.dtype)  # only padding embeds to zero
        if self.aggregates:  # turns-aware aggregation
            last_states = last_turn[1, :, :, : self.config.hidden_size]
            states = torch.cat([states, last_states * mask.unsqueeze(-1)], dim=2)
        if self.flow:
            states = self.flow(states, mask)
        summary = self.W(last_state(states, mask))
        unused = torch.zeros_like(mask[:, :1])
        return Encoded(channels(embedded, self.A(states)), summary, channels(embedded, states), unused)

    def match(self, turns: Tensor, replies: Tensor) -> Tensor:
        return self.distillation(similarity_matrices(turns, replies))

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        matrices = similarity_matrices(turns, replies)
        return {"M1": matrices[:, :, :, 0], "M2": matrices[:, :, :, 1]}
