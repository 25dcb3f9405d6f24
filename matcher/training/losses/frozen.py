"""The loss of a hybrid with a frozen encoder: each of the two is trained alone, so that their errors differ."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.frozen_hybrid import FrozenHybrid
from matcher.models.frozen_layers import similarity_features
from matcher.training.dataset.batches import Batch
from matcher.training.dataset.corpus import Corpus
from matcher.training.losses.in_batch import InBatchLoss, log_weights
from matcher.training.options import TrainingOptions

_AUXILIARY_WEIGHT = 0.3  # the vector also retrieves by itself


class FrozenHybridLoss(nn.Module):
    def __init__(self, network: FrozenHybrid, corpus: Corpus, options: TrainingOptions) -> None:
        super().__init__()
        self.small = InBatchLoss(network.small, corpus.without_encoder(), options)
        self.frozen = FrozenLoss(network, corpus, options)

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        return self.small(examples, rng, step) + self.frozen(examples, rng, step)


class FrozenLoss(nn.Module):
    """Each context against every text of its batch, as for the hybrid."""

    def __init__(self, network: FrozenHybrid, corpus: Corpus, options: TrainingOptions) -> None:
        super().__init__()
        self.network, self.corpus = network, corpus
        self._prepare = InBatchLoss(network.small, corpus, options).prepare

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        batch, targets = self._prepare(examples, self.corpus.encoder_negatives[examples])
        (vector, similarity), right = self.parts(batch), batch.tensor(targets.right)
        with torch.autocast(right.device.type, enabled=False):
            auxiliary = F.cross_entropy(vector + log_weights(targets.easy, vector), right)
            return _AUXILIARY_WEIGHT * auxiliary + F.cross_entropy(
                vector + similarity + log_weights(targets.weights, vector), right
            )

    def parts(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What `FrozenLayers.parts` gives pair by pair, for each context and every text: two of [examples, texts]."""
        longest = batch.ids[-1].shape[1]
        texts = torch.cat([F.pad(ids, (0, longest - ids.shape[1])) for ids in batch.ids])
        as_turns, as_replies = self.network.summarize(texts)
        context = self.network.layers.read(batch.gather(as_turns, batch.contexts), batch.tensor(batch.speakers))
        vectors, embeddings = as_replies.chunk(2, dim=1)
        with torch.autocast(vectors.device.type, enabled=False):
            vector = context.vector @ vectors.T
            embeddings = embeddings.detach()
            features = similarity_features(embeddings @ embeddings.T)  # [replies, turns, knots]
            turns = batch.tensor(batch.contexts).unsqueeze(-1).expand_as(context.similarity_weights)
            by_text = features.new_zeros(len(turns), *features.shape[1:])
            by_text = by_text.scatter_add(1, turns, context.similarity_weights)
            return vector, by_text.flatten(1) @ features.flatten(1).T
