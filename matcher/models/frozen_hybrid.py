"""The hybrid with a frozen sentence encoder beside it.

The hybrid has learned what follows what, and the encoder knows what words mean. Each side is trained to rank alone, and
validation blends their five scores. A summary or a context starts with the two sides' vectors joined, for pools to
retrieve with. The hybrid's own follows, and then that of the frozen layers.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from matcher.models.config import NetworkConfig
from matcher.models.encoders import TransformerEncoder
from matcher.models.frozen_layers import FrozenLayers, encoder_ids, hybrid_ids
from matcher.models.hybrid import Hybrid
from matcher.models.network import Encoded, Network

_ENCODER_SHARE = 0.85  # the encoder's weight in the cosine of two turns' joined vectors; the hybrid has the rest


class FrozenHybrid(Network):
    batch_size = Hybrid.batch_size
    objective = "frozen-hybrid"
    part_names = Hybrid.part_names
    reply_piece = Hybrid.reply_piece

    def __init__(self, config: NetworkConfig, dropout: float = 0.0, encoder: nn.Module | None = None) -> None:
        """`encoder` is any module with `TransformerEncoder.vectors`. Training passes a cache of them."""
        super().__init__(config)
        assert config.frozen is not None
        self.small = Hybrid(replace(config, frozen=None), dropout)
        self.layers = FrozenLayers(config.frozen["width"], config.hidden_size, config.max_turns, dropout)
        self.encoder = encoder or TransformerEncoder(config.frozen).requires_grad_(False)
        self.vector_size = self.layers.width + self.small.vector_size

    @property
    def blend(self) -> Tensor:
        """The weights of the hybrid's three scores, then of the frozen layers' two."""
        return torch.cat([self.small.blend, self.layers.blend])

    @property
    def vector_weight(self) -> float:
        return 1.0  # the joined vector of a context is blended already

    @property
    def has_sentence_embeddings(self) -> bool:
        return True

    def set_blend(self, weights: list[float]) -> None:
        self.small.set_blend(weights[:3])
        self.layers.blend.copy_(torch.tensor(weights[3:]))

    def encode(self, ids: Tensor) -> Encoded:
        small = self.small.encode(hybrid_ids(ids))
        as_turn, as_reply = self.summarize(ids)
        return small._replace(
            turn_summary=self.summary(small.turn_summary, as_turn, "turn"),
            reply_summary=self.summary(small.reply_summary, as_reply, "reply"),
        )

    def summary(self, small: Tensor, frozen: Tensor, side: str) -> Tensor:
        """The hybrid's summary of a "turn" or a "reply" and that of the frozen layers, as one."""
        share = _ENCODER_SHARE if side == "turn" else 0.5
        return torch.cat([self._joined(frozen, small, share**0.5, (1 - share) ** 0.5), small, frozen], dim=1)

    def summarize(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The frozen layers' summaries of each message, as a turn and as a reply."""
        tokens = encoder_ids(ids)
        vectors = self.encoder.vectors(tokens)  # type: ignore[operator]
        return self.layers.summarize(vectors, (tokens[:, :1] > 0).to(vectors.dtype))

    def match(self, turns: Tensor, replies: Tensor) -> Tensor:
        return self.small.match(turns, replies)

    def context(self, turn_summaries: Tensor, speakers: Tensor) -> Tensor:
        small_turns, frozen_turns = self.sides(turn_summaries, self.layers.width + self.layers.hidden)
        small, reading = self.small.context(small_turns, speakers), self.layers.read(frozen_turns, speakers)
        # Each half of a reply's joined vector has the length 1 / √2.
        vector = self._joined(reading.vector, small, self.layers.blend[0] * 2**0.5, self.small.blend[0] * 2**0.5)
        return torch.cat([vector, small, *(part.flatten(1) for part in reading)], dim=1)

    def parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        small_replies, frozen_replies = self.sides(reply_summaries, 2 * self.layers.width)
        small_contexts, frozen_contexts = self.sides(contexts, self.layers.context_size)
        small = self.small.parts(matches, small_replies, small_contexts, owners)
        return torch.cat([small, self.layers.parts(frozen_replies, frozen_contexts, owners)], dim=1)

    def weighted_parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        """Under the hybrid's names. Similarity is computed turn by turn, so it counts as sequential."""
        blended = self.parts(matches, reply_summaries, contexts, owners) * self.blend
        vector, overlap, sequential, frozen_vector, similarity = blended.unbind(1)
        return torch.stack([vector + frozen_vector, overlap, sequential + similarity], dim=1)

    def accumulate(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        return (self.parts(matches, reply_summaries, contexts, owners) * self.blend).sum(dim=1)

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        return self.small.similarities(turns, replies)

    def word_similarities(self, ids: Tensor) -> dict[str, Tensor]:
        return self.small.word_similarities(hybrid_ids(ids))

    def trace_turns(self, turn_summaries: Tensor, speakers: Tensor) -> dict[str, Tensor]:
        return self.small.trace_turns(self.sides(turn_summaries, self.layers.width + self.layers.hidden)[0], speakers)

    def _joined(self, frozen: Tensor, small: Tensor, frozen_weight: Tensor | float, weight: Tensor | float) -> Tensor:
        """The vectors at the start of the two sides' summaries or contexts, as one."""
        vectors = frozen[:, : self.layers.width] * frozen_weight, small[:, : self.small.vector_size] * weight
        return torch.cat(vectors, dim=1)

    def sides(self, values: Tensor, frozen_size: int) -> tuple[Tensor, Tensor]:
        """The hybrid's part of a summary or a context, and that of the frozen layers."""
        end = int(values.shape[-1]) - frozen_size
        return values[..., self.vector_size : end], values[..., end:]


def small_model(network: Network) -> Network:
    """The network without any frozen encoder and its layers."""
    return network.small if isinstance(network, FrozenHybrid) else network
