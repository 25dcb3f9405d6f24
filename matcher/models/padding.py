"""Helpers for sequences that are padded on the right. A mask is [batch, steps]: 1 where real, 0 where padded."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Far enough below any logit for a softmax, and still finite in fp16.
MASKED_LOGIT = -1e4
UNIT_EPSILON = 1e-4


def last_position(mask: Tensor) -> Tensor:
    """1 at each row's last real step."""
    return mask - torch.cat([mask[:, 1:], torch.zeros_like(mask[:, :1])], dim=1)


def weighted_sum(weights: Tensor, states: Tensor) -> Tensor:
    """[batch, steps] and [batch, steps, width] to [batch, width]."""
    return (weights.unsqueeze(1).to(states.dtype) @ states)[:, 0]


def last_state(states: Tensor, mask: Tensor) -> Tensor:
    return weighted_sum(last_position(mask), states)


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    return torch.softmax(logits + (1 - mask) * MASKED_LOGIT, dim=-1)


def ages(mask: Tensor) -> Tensor:
    """How many real steps follow each step: 0 for the last one, and for padding.

    They are floats, since WebGPU would stop and wait for the host to do arithmetic in int64.
    """
    mask, steps = mask.float(), torch.arange(mask.shape[1], device=mask.device).float()
    return (mask.sum(dim=1, keepdim=True) - 1 - steps) * mask


def places_of(speakers: Tensor, age: Tensor, max_turns: int) -> Tensor:
    """Each turn's row in a table that has one for every speaker and age."""
    return (speakers.float() * max_turns + age).long()


def unit(vectors: Tensor) -> Tensor:
    """Length 1 along the last axis; zero stays zero."""
    return vectors / torch.sqrt((vectors * vectors).sum(dim=-1, keepdim=True) + UNIT_EPSILON)


def unflatten(values: Tensor, axis: int, sizes: Sequence[int]) -> Tensor:
    """`Tensor.unflatten`, which would freeze the batch axes of an exported graph."""
    shape = list(values.shape)
    return values.reshape(*shape[:axis], *sizes, *shape[axis + 1 :])
