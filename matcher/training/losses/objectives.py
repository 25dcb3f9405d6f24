"""The losses that an architecture can name, and the whole loss of a step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from matcher.models.combined import small_model
from matcher.training.dataset.corpus import Corpus
from matcher.training.distillation.targets import MeaningTargets
from matcher.training.losses.frozen import EachSideLoss
from matcher.training.losses.in_batch import BatchLoss
from matcher.training.losses.pairs import PairLoss
from matcher.training.losses.paraphrases import SameQuestions
from matcher.training.options import Settings

_MEANINGS_WEIGHT = 5.0


class Objective(NamedTuple):
    build: Callable[[Any, Corpus, Settings], nn.Module]
    # Such a loss is listwise, needs a right reply in each example, and can afford to learn the users' turns too.
    ranks_whole_batch: bool


OBJECTIVES = {
    "pairs": Objective(PairLoss, False),
    "in-batch": Objective(BatchLoss, True),
    "each-side": Objective(EachSideLoss, True),
}


class StepLoss(nn.Module):
    def __init__(
        self,
        network: Any,
        corpus: Corpus,
        settings: Settings,
        meanings: MeaningTargets | None,
        questions: SameQuestions | None,
    ) -> None:
        super().__init__()
        self.network: Any = small_model(network)
        self.meanings, self.questions = meanings, questions
        self.replies = OBJECTIVES[network.objective].build(network, corpus, settings)

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        loss = self.replies(examples, rng, step)
        if self.questions:
            loss = loss + _MEANINGS_WEIGHT * self.questions.loss(self.network, rng)
        if self.meanings is None:
            return loss
        first = int(rng.integers(max(1, len(self.meanings) - self.meanings.per_step)))
        return loss + _MEANINGS_WEIGHT * self.meanings.loss(self.network, first, self.meanings.per_step, rng)
