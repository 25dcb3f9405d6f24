"""Sequential Matching Network (Wu et al., ACL 2017)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.accumulation import Accumulation, Dynamic, Last, PaperNetwork, Perceptron, Static
from matcher.models.config import NetworkConfig
from matcher.models.encoders import GruEncoder
from matcher.models.matching import MatchingCnn, TensorNetwork, channels, similarity_matrices
from matcher.models.network import Encoded
from matcher.models.padding import last_state
from matcher.models.registry import register

_MATRICES = {"only-m1": ("M1",), "only-m2": ("M2",), "replace-m": ()}


@register("smn-last", "smn-static", "smn-dynamic")
class Smn(PaperNetwork):
    ablations = ("only-m1", "only-m2", "replace-m", "replace-a")

    def __init__(self, config: NetworkConfig, dropout: float = 0.0) -> None:
        super().__init__(config, _accumulation(config))
        self.encoder = GruEncoder(config, dropout)
        self.matrices: tuple[str, ...] = _MATRICES.get(config.ablation or "", ("M1", "M2"))
        if "M2" in self.matrices:
            self.A = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        if self.matrices:
            self.distillation = MatchingCnn(config, self.length, len(self.matrices), separate=False)
        else:
            self.tensor_network = TensorNetwork(config.hidden_size, config.match_size)
        attends = config.arch == "smn-dynamic" and config.ablation != "replace-a"
        self.W1 = nn.Linear(config.hidden_size, config.match_size, bias=False) if attends else None

    def encode(self, ids: Tensor) -> Encoded:
        embedded, states, mask, _ = self.encoder(ids)
        final = last_state(states, mask)
        if self.matrices:
            as_turn = channels(*(embedded if name == "M1" else self.A(states) for name in self.matrices))
            as_reply = channels(*(embedded if name == "M1" else states for name in self.matrices))
        else:  # the final state stands in for the first token, whatever the bucket
            as_turn = as_reply = F.pad(final[None, :, None], (0, 0, 0, ids.shape[1] - 1))
        unused = torch.zeros_like(final[:, :1])
        return Encoded(as_turn, self.W1(final) if self.W1 else unused, as_reply, unused)

    def match(self, turns: Tensor, replies: Tensor) -> Tensor:
        if self.matrices:
            return self.distillation(similarity_matrices(turns, replies))
        return self.tensor_network(turns[0, :, :, 0], replies[0, :, :, 0])

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        matrices = similarity_matrices(turns, replies)
        return {name: matrices[:, :, :, channel] for channel, name in enumerate(self.matrices)}


def _accumulation(config: NetworkConfig) -> Accumulation | Perceptron:
    if config.ablation == "replace-a":
        return Perceptron(config.match_size, config.max_turns)
    if config.arch == "smn-last":
        return Accumulation(config.match_size, Last())
    if config.arch == "smn-static":
        return Accumulation(config.match_size, Static(config.max_turns))
    return Accumulation(config.match_size, Dynamic(config.match_size))
