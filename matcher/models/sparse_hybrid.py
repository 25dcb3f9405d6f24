"""The hybrid as a CPU runs it. It gives the scores of `Hybrid` from the same weights, and every export checks that.

A request spends more on starting operators than on their arithmetic, so this is written for few of them. It reads one
conversation and only its real turns, which needs no masks. Whatever depends on the weights alone is worked out once,
when the graph is loaded.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from matcher.models.likeness import BIAS, MOST
from matcher.models.masking import UNIT_EPSILON
from matcher.models.network import SparseEncoded

if TYPE_CHECKING:
    from matcher.models.hybrid import Hybrid


class SparseHybrid:
    def __init__(self, network: "Hybrid") -> None:
        self.network = network

    def encode(self, ids: Tensor, side: str) -> SparseEncoded:
        network, as_reply = self.network, side == "reply"
        tokens = network.encoder(ids)
        turn_summary, reply_summary = network.summarize(ids, tokens)
        return SparseEncoded(
            *network.alignment.terms(ids, tokens, as_reply), reply_summary if as_reply else turn_summary
        )

    def logits(self, turn_summaries: Tensor, places: Tensor, overlaps: Tensor, reply_summaries: Tensor) -> Tensor:
        network, likeness = self.network, self.network.likeness
        size, hidden, channels = network.vector_size, network.config.hidden_size, network.alignment.features

        # The conversation, as in `Hybrid.read`. One product gives each turn all of its weights.
        topics, features = turn_summaries.split([size, hidden], dim=1)
        speakers, most = self._by_place()[places].split([hidden, 1 + channels + len(MOST)], dim=1)
        states, last = network.turn_gru.cell((features + speakers).unsqueeze(0))
        states, last = states.reshape(-1, hidden), last.reshape(1, hidden)
        rows, gate = [0, *[1] * channels], network.turn_gate
        bias = torch.cat([gate.bias[rows], likeness.from_turn.bias + BIAS])
        from_last = F.linear(last, F.pad(likeness.from_last_turn.weight, (0, 0, len(rows), 0)), bias)
        gates = torch.addmm(from_last, states, torch.cat([gate.weight[rows], likeness.from_turn.weight]).T)
        in_topic, in_overlap, alike_costs, same_costs, gains = (most * torch.sigmoid(gates)).split(
            [1, channels, 1, 1, 1], dim=1
        )
        vector = _unit(_unit(in_topic.T @ topics) + network.as_context(last), network.blend[0] * network.scale())

        # The replies' summaries are multiplied where they lie, since copying a part out costs more than the zeros do.
        blank = F.pad(-network.blend[2:].unsqueeze(0), (size + 1, 0))
        direct = torch.cat([vector, blank], dim=1) @ reply_summaries.T
        direct = torch.addmm(direct, in_overlap.reshape(1, -1), overlaps.flatten(0, 1))
        cosines = F.pad(topics, (size, 2)) @ reply_summaries.T  # [T, N]

        # As in `sequential_score`.
        alike, same = torch.relu(cosines - 0.5), torch.relu(cosines - 0.8)
        costs = torch.addmm(alike_costs.T @ (alike * alike), same_costs.T, same * same)
        gain = torch.relu((cosines * gains).amax(dim=0))
        return (direct - costs * reply_summaries[:, 2 * size]).reshape(-1) + gain

    def _by_place(self) -> Tensor:
        """A row for each speaker and age: the speaker's vector, then the most that each weight can be, blended."""
        network, turns = self.network, self.network.config.max_turns
        places = torch.arange(3 * turns)
        weights = network.place_weights(places, places % turns)
        speakers = network.speaker(torch.div(places, turns, rounding_mode="trunc"))
        # The slopes of `sequential_score` move into their costs.
        likeness = network.blend[2] * speakers.new_tensor([4 * MOST[0], 25 * MOST[1], network.gain_share * MOST[2]])
        in_overlap = network.blend[1] * weights[:, 1:].repeat(1, network.alignment.features)
        return torch.cat([speakers, weights[:, :1], in_overlap, likeness.repeat(len(places), 1)], dim=1)


def _unit(vectors: Tensor, length: Tensor | float = 1.0) -> Tensor:
    """`unit`, times a length, in the form that ONNX Runtime fuses into one operator."""
    size = int(vectors.shape[-1])
    scale = (length * torch.ones(size) / size**0.5).float()
    wide = vectors.float()  # the epsilon is too small for fp16
    return (wide / torch.sqrt(wide.pow(2).mean(dim=-1, keepdim=True) + UNIT_EPSILON / size) * scale).to(vectors.dtype)
