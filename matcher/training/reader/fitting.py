"""The training loop."""

import logging
import random
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from matcher.models.reader import WORD_SCALE, Reader
from matcher.models.reader_features import Features
from matcher.runtime.pool.faq.lexicon import Lexicon
from matcher.training.hardware.bfloat16 import AvoidBfloat16, has_native_bfloat16
from matcher.training.reader.batches import Batch

logger = logging.getLogger(__name__)

_LEARNING_RATE, _WEIGHT_DECAY = 0.004, 0.05
_WORD_DROPOUT = 0.1
_WARM_UP = 200  # steps


def word_vectors_of(lexicon: Lexicon) -> Tensor:
    return torch.from_numpy(lexicon.vectors) * WORD_SCALE


def network_inputs(batch: Batch, word_vectors: Tensor, word_dropout: float = 0) -> tuple[Features, Tensor, Tensor]:
    *values, rows, is_reply, _ = (torch.from_numpy(part).to(word_vectors.device) for part in batch)
    rows = rows * (torch.rand(rows.shape, device=rows.device) >= word_dropout)
    return Features(*(part.float() for part in values)), word_vectors[rows], is_reply.float()


def loss_of(logits: Tensor, right: np.ndarray) -> Tensor:
    """The probability that counts is that of all the right answers together."""
    logits = torch.nn.functional.pad(logits, (0, 1))  # silence
    is_wrong = torch.from_numpy(~right).to(logits.device)
    return (logits.logsumexp(dim=1) - logits.masked_fill(is_wrong, -1e4).logsumexp(dim=1)).sum()


def new_network(lexicon: Lexicon, seed: int) -> Reader:
    torch.manual_seed(seed)
    return Reader(lexicon.vectors.shape[1])


def fit(
    network: Reader,
    batches: list[Batch],
    valid: list[Batch],
    lexicon: Lexicon,
    epochs: int,
    device: str,
    rate: float = 1,
) -> Reader:
    """`rate` multiplies the learning rate."""
    rng, word_vectors = random.Random(0), word_vectors_of(lexicon).to(device)
    network = network.to(device)
    optimizers, steps = _optimizers(network), epochs * len(batches)
    schedules = [LambdaLR(one, lambda step: rate * min((step + 1) / _WARM_UP, 1 - step / steps)) for one in optimizers]
    muon_precision = nullcontext if has_native_bfloat16(word_vectors.device) else AvoidBfloat16
    size = max(len(batch.right) for batch in batches)
    for epoch in range(1, epochs + 1):
        network.train()
        for batch in rng.sample(batches, len(batches)):
            by_network, by_linear, _ = network.both(*network_inputs(batch, word_vectors, _WORD_DROPOUT))
            loss = loss_of(by_network, batch.right)
            if batch.word_rows.shape[1] == 1:  # the linear model learns from lone messages
                loss = loss + loss_of(by_linear, batch.right)
            network.zero_grad()
            (loss / size).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            with muon_precision():
                for optimizer, schedule in zip(optimizers, schedules, strict=True):
                    optimizer.step()
                    schedule.step()
        logger.info("epoch %d: validation loss %.4f", epoch, mean_loss(network, valid, word_vectors))
    return network.cpu().eval()


def _optimizers(network: Reader) -> list[torch.optim.Optimizer]:
    matrices = [weight for weight in network.parameters() if weight.ndim == 2 and min(weight.shape) > 8]
    others = [weight for weight in network.parameters() if not any(weight is matrix for matrix in matrices)]
    return [
        torch.optim.Muon(matrices, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, _LEARNING_RATE, weight_decay=0),
    ]


@torch.no_grad()
def mean_loss(network: Reader, batches: list[Batch], word_vectors: Tensor) -> float:
    network.eval()
    total = sum(float(loss_of(network(*network_inputs(batch, word_vectors))[0], batch.right)) for batch in batches)
    return total / sum(len(batch.right) for batch in batches)
