"""The loss of a hybrid with a frozen encoder: each side must rank alone, so that their mistakes differ."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.combined import Combined
from matcher.models.frozen import likeness_steps
from matcher.training.dataset.batches import Batch
from matcher.training.dataset.corpus import Corpus
from matcher.training.losses.in_batch import BatchLoss, log_weights
from matcher.training.options import Settings

_ALONE = 0.3  # the vector also retrieves by itself


class EachSideLoss(nn.Module):
    def __init__(self, network: Combined, corpus: Corpus, settings: Settings) -> None:
        super().__init__()
        self.small = BatchLoss(network.small, corpus.without_encoder(), settings)
        self.frozen = FrozenLoss(network, corpus, settings)

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        return self.small(examples, rng, step) + self.frozen(examples, step)


class FrozenLoss(nn.Module):
    """Each context against every text of its batch, as for the hybrid."""

    def __init__(self, network: Combined, corpus: Corpus, settings: Settings) -> None:
        super().__init__()
        self.network = network
        # One vector cannot tell a wrong name or number, so the replies with such changes are not even encoded.
        unchanged = replace(corpus, near_misses=np.zeros_like(corpus.near_misses))
        self._prepare = BatchLoss(network.small, unchanged, settings).prepare

    def forward(self, examples: np.ndarray, step: int) -> Tensor:
        batch, rivals = self._prepare(examples, step)
        (vector, likeness), right = self.parts(batch), batch.tensor(rivals.right)
        with torch.autocast(right.device.type, enabled=False):
            alone = F.cross_entropy(vector + log_weights(rivals.easy, vector), right)
            return _ALONE * alone + F.cross_entropy(vector + likeness + log_weights(rivals.weights, vector), right)

    def parts(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What `FrozenLayers.parts` gives pair by pair, for each context and every text: two of [examples, texts]."""
        longest = batch.ids[-1].shape[1]
        texts = torch.cat([F.pad(ids, (0, longest - ids.shape[1])) for ids in batch.ids])
        as_turns, as_replies = self.network.summarize(texts)
        reading = self.network.layers.read(batch.gather(as_turns, batch.contexts), batch.tensor(batch.speakers))
        vectors, meanings = as_replies.chunk(2, dim=1)
        with torch.autocast(vectors.device.type, enabled=False):
            vector = reading.vector @ vectors.T
            meanings = meanings.detach()
            steps = likeness_steps(meanings @ meanings.T)  # [texts as replies, texts as turns, steps]
            turns = batch.tensor(batch.contexts).unsqueeze(-1).expand_as(reading.likeness_weights)
            by_text = steps.new_zeros(len(turns), *steps.shape[1:]).scatter_add(1, turns, reading.likeness_weights)
            return vector, by_text.flatten(1) @ steps.flatten(1).T
