"""Fitting a new encoder to its teacher, before it sees any reply."""

import logging

import numpy as np
import torch

from matcher.evaluation.progress import Report
from matcher.models.hybrid import Hybrid
from matcher.training.distillation.targets import EmbeddingTargets
from matcher.training.hardware.bfloat16 import has_native_bfloat16
from matcher.training.losses.paraphrases import ParaphraseLoss
from matcher.training.optimizer import Optimizer

logger = logging.getLogger(__name__)

_BATCH_SIZE, _EPOCHS, _LEARNING_RATE = 1024, 4, 4e-3
_MIN_STEPS = 100


def pretrain(
    network: Hybrid, targets: EmbeddingTargets, paraphrases: ParaphraseLoss | None, seed: int, report: Report
) -> None:
    """Train on the losses of the sentence embeddings alone."""
    rng, optimizer = np.random.default_rng(seed), Optimizer(network, pretrained_embeddings=True, refits_words=True)
    firsts = np.arange(0, len(targets), _BATCH_SIZE)
    epochs = max(_EPOCHS, _MIN_STEPS // len(firsts))
    order = np.concatenate([rng.permutation(firsts) for _ in range(epochs)])
    network.train()
    device, losses = network.blend.device, []
    for step, first in enumerate(order):
        network.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, has_native_bfloat16(device)):
            loss = targets.loss(network, first, _BATCH_SIZE, rng)
            if paraphrases:
                loss = loss + paraphrases.loss(network, rng)
        loss.backward()
        optimizer.step(_LEARNING_RATE * min((step + 1) / 30, 1 - step / len(order)))
        losses.append(loss.item())
        report(step / len(order), f"learning the teacher's vectors, loss {losses[-1]:.3f}")
    logger.info("the encoder has learned the teacher's vectors, to a loss of %.3f", np.mean(losses[-50:]))
