"""The hybrid's scores without similarity matrices, for a CPU. Every export checks that they equal `Hybrid`'s.

In each channel, a turn's overlap with a reply is a sum over the reply's terms: the term's weight, times the largest
weight that it has in the turn. The runtime computes that sum, and no two channels give weight to the same term.

A request spends more on launching operators than on their arithmetic, so this is written for few of them. It reads one
conversation and only its real turns, which needs no masks. Whatever depends on the weights alone is computed once,
when the graph is loaded.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from matcher.models.encoders import ConvolutionEncoder, Tokens
from matcher.models.frozen_hybrid import FrozenHybrid
from matcher.models.frozen_layers import hybrid_ids, similarity_features
from matcher.models.hybrid import Hybrid
from matcher.models.hybrid_v1 import HybridV1
from matcher.models.network import Network
from matcher.models.padding import UNIT_EPSILON
from matcher.models.sequential import BIAS, MAX_TERMS


class SparseEncoded(NamedTuple):
    """Messages as one side of a match that counts only equal terms."""

    terms: Tensor  # [batch, L, C]: whole numbers, in float32
    weights: Tensor  # [batch, L, C]: never negative; those past a message's end are not read
    summary: Tensor  # [batch, width]: as in `Encoded`


class SparseHybrid:
    def __init__(self, network: Hybrid) -> None:
        self.network = network

    def encode(self, ids: Tensor, side: str) -> SparseEncoded:
        """Ids [batch, L] of any length L, read as a "turn" or as a "reply"."""
        network, as_reply = self.network, side == "reply"
        encoder = network.encoder
        tokens = _packed_tokens(encoder, ids) if isinstance(encoder, ConvolutionEncoder) else encoder(ids)
        turn_summary, reply_summary = network.summarize(ids, tokens)
        return SparseEncoded(
            *network.alignment.terms(ids, tokens, as_reply), reply_summary if as_reply else turn_summary
        )

    def logits(self, turn_summaries: Tensor, places: Tensor, overlaps: Tensor, reply_summaries: Tensor) -> Tensor:
        """One conversation's T real turns against N candidates: [T, width], [T], [T, C, N] and [N, width] to [N].

        A place is speaker × max_turns + how many turns follow.
        """
        network, sequential = self.network, self.network.likeness
        size, hidden, channels = network.vector_size, network.config.hidden_size, network.alignment.features

        # The conversation, as in `Hybrid.read`. One product gives each turn all of its weights.
        topics, features = turn_summaries.split([size, hidden], dim=1)
        speakers, limits = self._by_place()[places].split([hidden, 1 + channels + len(MAX_TERMS)], dim=1)
        states, last = network.turn_gru.cell((features + speakers).unsqueeze(0))
        states, last = states.reshape(-1, hidden), last.reshape(1, hidden)
        rows, gate = [0, *[1] * channels], network.turn_gate
        bias = torch.cat([gate.bias[rows], sequential.from_turn.bias + BIAS])
        from_last = F.linear(last, F.pad(sequential.from_last_turn.weight, (0, 0, len(rows), 0)), bias)
        gates = torch.addmm(from_last, states, torch.cat([gate.weight[rows], sequential.from_turn.weight]).T)
        in_topic, in_overlap, alike_costs, same_costs, gains = (limits * torch.sigmoid(gates)).split(
            [1, channels, 1, 1, 1], dim=1
        )
        vector = _unit(_unit(in_topic.T @ topics) + network.as_context(last), network.blend[0] * network.scale())

        # One product reads the replies' summaries, since slicing out a part costs more than multiplying by zeros.
        blank = F.pad(-network.blend[2:].unsqueeze(0), (size + 1, 0))
        share = F.pad(torch.ones_like(network.blend[2:]).unsqueeze(0), (2 * size, 1))
        factors = torch.cat([torch.cat([vector, blank], dim=1), share, F.pad(topics, (size, 2))])
        products = (reply_summaries @ factors.T).T
        direct, shares, cosines = products[:1], products[1:2], products[2:]  # the last is [T, N]
        direct = torch.addmm(direct, in_overlap.reshape(1, -1), overlaps.flatten(0, 1))

        # As in `sequential_score`.
        alike, same = torch.relu(cosines - 0.5), torch.relu(cosines - 0.8)
        costs = torch.addmm(alike_costs.T @ (alike * alike), same_costs.T, same * same)
        gain = torch.relu((cosines * gains).amax(dim=0))
        return (direct - costs * shares).reshape(-1) + gain

    def _by_place(self) -> Tensor:
        """A row for each speaker and age: the speaker's vector, then each weight's upper limit, blended."""
        network, turns = self.network, self.network.config.max_turns
        places = torch.arange(3 * turns)
        weights = network.place_weights(places, places % turns)
        speakers = network.speaker(torch.div(places, turns, rounding_mode="trunc"))
        # The slopes of `sequential_score` move into their costs.
        sequential = network.blend[2] * speakers.new_tensor(
            [4 * MAX_TERMS[0], 25 * MAX_TERMS[1], network.gain_share * MAX_TERMS[2]]
        )
        in_overlap = network.blend[1] * weights[:, 1:].repeat(1, network.alignment.features)
        return torch.cat([speakers, weights[:, :1], in_overlap, sequential.repeat(len(places), 1)], dim=1)


class SparseFrozenHybrid(SparseHybrid):
    """The hybrid's sparse form, plus the scores of the frozen encoder's layers."""

    def __init__(self, combined: FrozenHybrid) -> None:
        super().__init__(combined.small)
        self.combined = combined

    def encode(self, ids: Tensor, side: str) -> SparseEncoded:
        own = hybrid_ids(ids)
        small = super().encode(own, side)
        # Where the encoder has more tokens than the hybrid, the runtime takes the hybrid's padding for text.
        weights = small.weights * (own > 0).to(small.weights.dtype).unsqueeze(2)
        frozen = self.combined.summarize(ids)[("turn", "reply").index(side)]
        return small._replace(weights=weights, summary=self.combined.summary(small.summary, frozen, side))

    def logits(self, turn_summaries: Tensor, places: Tensor, overlaps: Tensor, reply_summaries: Tensor) -> Tensor:
        combined, layers = self.combined, self.combined.layers
        small_turns, frozen_turns = combined.sides(turn_summaries, layers.width + layers.hidden)
        small_replies, frozen_replies = combined.sides(reply_summaries, 2 * layers.width)
        small = super().logits(small_turns, places, overlaps, small_replies)

        speakers = torch.div(places, layers.max_turns, rounding_mode="trunc")
        context = layers.read(frozen_turns.unsqueeze(0), speakers.unsqueeze(0))
        vectors, embeddings = frozen_replies.split([layers.width, layers.width], dim=1)
        features = similarity_features(embeddings @ context.embeddings[0].T).flatten(1)  # [N, T × knots]
        similarity = features @ context.similarity_weights.reshape(-1, 1)
        frozen = layers.blend[0] * (vectors @ context.vector.T) + layers.blend[1] * similarity
        return small + frozen.reshape(-1)


def sparse_form(network: Network) -> SparseHybrid | None:
    """None for a network that compares every token with every other, and so needs its similarity matrices."""
    if isinstance(network, FrozenHybrid):
        return SparseFrozenHybrid(network)
    if isinstance(network, Hybrid) and not isinstance(network, HybridV1):
        return SparseHybrid(network)
    return None


def _packed_tokens(encoder: ConvolutionEncoder, ids: Tensor) -> Tokens:
    """The encoder's result, with its layers run on the N real tokens alone. So texts of any length can share a run.

    The embeddings of padding are not zero here, and nothing gives them weight.
    """
    embedded, is_real = encoder.embedding(ids), (ids > 0).long()
    real = is_real.reshape(-1).nonzero().reshape(-1)  # [N]
    # Rows count from 1, since a row of zeros is put first. It stands for what lies before a text, or after it.
    rows = is_real.reshape(-1).cumsum(0).unsqueeze(1)
    own_rows, places = rows[real], is_real.cumsum(1).reshape(-1, 1)[real]  # [N, 1]
    lags = torch.tensor([lag * 2**depth for depth in range(len(encoder.layers)) for lag in (2, 1, 0)])
    windows = ((own_rows - lags) * (places > lags)).split([3] * len(encoder.layers), dim=1)
    states = encoder.narrow(embedded.reshape(-1, encoder.embedding_size)[real])
    for layer, window in zip(encoder.layers, windows, strict=True):
        states = states + F.glu(layer(F.pad(states, (0, 0, 1, 0))[window].flatten(1)), dim=1)
    states = F.pad(states, (0, 0, 1, 0))[rows.reshape_as(ids) * is_real]
    return Tokens(embedded, states, is_real.to(states.dtype))


def _unit(vectors: Tensor, length: Tensor | float = 1.0) -> Tensor:
    """`unit`, times a length, in the form that ONNX Runtime fuses into one operator."""
    size = int(vectors.shape[-1])
    scale = (length * torch.ones(size) / size**0.5).float()
    wide = vectors.float()  # the epsilon is too small for fp16
    return (wide / torch.sqrt(wide.pow(2).mean(dim=-1, keepdim=True) + UNIT_EPSILON / size) * scale).to(vectors.dtype)
