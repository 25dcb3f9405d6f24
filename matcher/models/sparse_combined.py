"""`Combined` as a CPU runs it: the hybrid's sparse form, with the frozen layers' scores added."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from matcher.models.frozen import likeness_steps, own_ids
from matcher.models.network import SparseEncoded
from matcher.models.sparse_hybrid import SparseHybrid

if TYPE_CHECKING:
    from matcher.models.combined import Combined


class SparseCombined(SparseHybrid):
    def __init__(self, combined: "Combined") -> None:
        super().__init__(combined.small)
        self.combined = combined

    def encode(self, ids: Tensor, side: str) -> SparseEncoded:
        own = own_ids(ids)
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
        reading = layers.read(frozen_turns.unsqueeze(0), speakers.unsqueeze(0))
        vectors, meanings = frozen_replies.split([layers.width, layers.width], dim=1)
        steps = likeness_steps(meanings @ reading.meanings[0].T).flatten(1)  # [N, T × steps]
        likeness = steps @ reading.likeness_weights.reshape(-1, 1)
        frozen = layers.blend[0] * (vectors @ reading.vector.T) + layers.blend[1] * likeness
        return small + frozen.reshape(-1)
