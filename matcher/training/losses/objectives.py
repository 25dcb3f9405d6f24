"""The losses that an architecture can name, and the whole loss of a step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from matcher.models.frozen_hybrid import small_model
from matcher.training.dataset.corpus import Corpus
from matcher.training.distillation.targets import EmbeddingTargets
from matcher.training.losses.frozen import FrozenHybridLoss, FrozenLoss
from matcher.training.losses.in_batch import InBatchLoss
from matcher.training.losses.pairs import PairLoss
from matcher.training.losses.paraphrases import ParaphraseLoss
from matcher.training.options import TrainingOptions

_EMBEDDING_LOSS_WEIGHT = 5.0


class Objective(NamedTuple):
    build: Callable[[Any, Corpus, TrainingOptions], nn.Module]
    # Such a loss is listwise, needs a right reply in each example, and is cheap enough to train on user turns too.
    ranks_whole_batch: bool


OBJECTIVES = {
    "pairs": Objective(PairLoss, False),
    "in-batch": Objective(InBatchLoss, True),
    "frozen-hybrid": Objective(FrozenHybridLoss, True),
    "frozen-layers": Objective(FrozenLoss, True),  # the hybrid beside them stays as it is
}


class StepLoss(nn.Module):
    def __init__(
        self,
        network: Any,
        corpus: Corpus,
        options: TrainingOptions,
        distillation: EmbeddingTargets | None,
        paraphrases: ParaphraseLoss | None,
    ) -> None:
        super().__init__()
        self.network: Any = small_model(network)
        self.distillation, self.paraphrases = distillation, paraphrases
        self.replies = OBJECTIVES[network.objective].build(network, corpus, options)

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        loss = self.replies(examples, rng, step)
        if self.paraphrases:
            loss = loss + _EMBEDDING_LOSS_WEIGHT * self.paraphrases.loss(self.network, rng)
        if self.distillation is None:
            return loss
        count = self.distillation.per_step
        first = int(rng.integers(max(1, len(self.distillation) - count)))
        return loss + _EMBEDDING_LOSS_WEIGHT * self.distillation.loss(self.network, first, count, rng)
