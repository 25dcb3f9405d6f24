"""The hybrid as a CPU runs it. It gives the scores of `Hybrid` from the same weights, and every export checks that.

A request spends more on starting operators than on their arithmetic, so this is written for few of them. It reads one
conversation and only its real turns, which needs no masks. Whatever depends on the weights alone is worked out once,
when the graph is loaded.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from matcher.models.accumulation import Dynamic
from matcher.models.masking import UNIT_EPSILON
from matcher.models.network import Compared, SparseEncoded
from matcher.models.repetition import KEY_SIZE, MOST_REPEAT_COST, REPEAT_BIAS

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

    def compare(self, turn_summaries: Tensor, places: Tensor, overlaps: Tensor, reply_summaries: Tensor) -> Compared:
        network, repetition = self.network, self.network.repetition
        assert repetition is not None
        vector_share, overlap_share, sequential_share = network.blend[0], network.blend[1], network.blend[2]
        hidden, match, channels = network.config.hidden_size, network.config.match_size, network.alignment.features

        # The conversation, as in `Hybrid.read`.
        topics, features = turn_summaries.split([network.vector_size, hidden], dim=1)
        speakers, offsets, attention_offsets, topic_weights, overlap_weights = self._by_place(overlap_share)[
            places
        ].split([hidden, match, match, 1, 1], dim=1)
        states, last = network.turn_gru.cell((features + speakers).unsqueeze(0))
        states, last = states.reshape(-1, hidden), last.reshape(1, hidden)
        gate = network.turn_gate
        topic_weights = topic_weights * torch.sigmoid(F.linear(states, gate.weight[:1], gate.bias[:1]))  # [T, 1]
        for_each_channel = gate.weight[1:].repeat(channels, 1), gate.bias[1:].repeat(channels)
        overlap_weights = overlap_weights * torch.sigmoid(F.linear(states, *for_each_channel))  # [T, C]
        vector = _unit(_unit(topic_weights.T @ topics) + network.as_context(last), vector_share * network.scale())
        from_last = F.linear(last, repetition.from_last_turn.weight, repetition.from_turn.bias + REPEAT_BIAS)
        repeat_weights = torch.sigmoid(torch.addmm(from_last, states, repetition.from_turn.weight.T))  # [T, LEVELS]

        # The replies' vectors are most of their summaries, so they are multiplied where they lie, not copied out.
        sizes = [match, KEY_SIZE, 1, 1]
        keys, reply_repeat_keys, repeat_shares, blank_penalties = reply_summaries[:, network.vector_size :].split(
            sizes, 1
        )
        direct = torch.addmm(
            _weighted_sum(overlap_weights, overlaps), reply_summaries, F.pad(vector, (0, sum(sizes))).T
        )

        # Each reply's likeness to each turn, as in `likeness_levels`.
        repeat_keys, one = _unit(repetition.as_key(topics)), network.blend.new_ones(1)
        alike = torch.relu(torch.addmm(-one, repeat_keys, reply_repeat_keys.T, alpha=2))  # [T, N]
        same = torch.relu(torch.addmm(-4 * one, repeat_keys, reply_repeat_keys.T, alpha=5))
        levels = torch.stack([alike * alike, same], dim=1)  # [T, LEVELS, N]

        repeats = _weighted_sum(repeat_weights, levels) * repeat_shares * MOST_REPEAT_COST
        query_diagonals = network.query(states).unsqueeze(1) * torch.eye(match, dtype=states.dtype)
        return Compared(
            direct - sequential_share * (repeats + blank_penalties),
            keys,
            (torch.cat([overlaps, levels], dim=1), query_diagonals, offsets, attention_offsets),
        )

    def step(self, state: Tensor, keys: Tensor, *turn: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One turn of `Accumulation`. ONNX Runtime's own GRU works through the candidates one by one.

        Rows are so short that a product with a diagonal matrix is quicker than a broadcast, and two products are
        quicker than joining their inputs.
        """
        network, size = self.network, self.network.config.match_size
        matches, query_diagonal, offset, attention_offset = turn
        from_keys = torch.addmm(offset, keys, query_diagonal)
        read = torch.tanh(torch.addmm(from_keys, matches.T, 4 * network.from_match.weight.T))

        w_input, w_hidden, b_input, b_hidden = network.accumulation.gru.cell.parameters()

        def gate(rows: slice) -> Tensor:
            from_read = F.linear(read, w_input[rows], b_input[rows] + b_hidden[rows])
            return torch.sigmoid(torch.addmm(from_read, state, w_hidden[rows].T))

        reset, keep, rows = gate(slice(size)), gate(slice(size, 2 * size)), slice(2 * size, None)
        carried = reset * F.linear(state, w_hidden[rows], b_hidden[rows])
        new = torch.tanh(F.linear(read, w_input[rows], b_input[rows]) + carried)
        state = new + keep * (state - new)

        attention = network.accumulation.weighting
        assert isinstance(attention, Dynamic)
        hidden = torch.tanh(torch.addmm(attention_offset, state, attention.from_state.weight.T))
        vote_weight, vote_bias = self._vote()
        return state, attention.query.weight @ hidden.T, torch.addmm(vote_bias, vote_weight, state.T)

    def _by_place(self, overlap_share: Tensor) -> Tensor:
        """A row for each speaker and age: the speaker's vector, two offsets, and the weights in topic and overlap."""
        network, turns = self.network, self.network.config.max_turns
        places = torch.arange(3 * turns)
        weights = network.place_weights(places, places % turns)
        offsets, attention_bias = network.place.weight, network.get_parameter("accumulation.weighting.from_state.bias")
        speakers = network.speaker(torch.div(places, turns, rounding_mode="trunc"))
        return torch.cat(
            [speakers, offsets, offsets + attention_bias, weights[:, :1], weights[:, 1:] * overlap_share], 1
        )

    def _vote(self) -> tuple[Tensor, Tensor]:
        """The output layer's weight and bias, blended."""
        network = self.network
        share = network.blend[2] * float(network.config.ablation != "no-sequential")
        return share * network.accumulation.output.weight, share * network.accumulation.output.bias


def _weighted_sum(weights: Tensor, values: Tensor) -> Tensor:
    """[T, K] and [T, K, N] to [N, 1]."""
    return values.flatten(0, 1).T @ weights.reshape(-1, 1)


def _unit(vectors: Tensor, length: Tensor | float = 1.0) -> Tensor:
    """`unit`, times a length, in the form that ONNX Runtime fuses into one operator."""
    size = int(vectors.shape[-1])
    scale = (length * torch.ones(size) / size**0.5).float()
    wide = vectors.float()  # the epsilon is too small for fp16
    return (wide / torch.sqrt(wide.pow(2).mean(dim=-1, keepdim=True) + UNIT_EPSILON / size) * scale).to(vectors.dtype)
