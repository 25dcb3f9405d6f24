"""The hybrid's matching vectors for every pair of a batch's texts, as products of bags of tokens."""

import numpy as np
import torch
from torch import Tensor

from matcher.training.dataset.batches import Batch


def overlap_matrices(batch: Batch, in_turns: Tensor, in_replies: Tensor) -> Tensor:
    """[texts as turns, texts as replies, 2], from the alignment's weights [tokens, 2] of all buckets end to end."""
    tokens, before, texts, count = [], [], [], 0
    for bucket in batch.ids:
        ids = bucket.cpu().numpy()
        tokens.append(ids.ravel())
        before.append(np.pad(ids[:, :-1], ((0, 0), (1, 0))).ravel())
        texts.append(np.repeat(np.arange(count, count + len(ids)), ids.shape[1]))
        count += len(ids)
    token, previous, text = map(np.concatenate, (tokens, before, texts))
    pair = (previous << 32 | token) * (previous > 0) * (token > 0)
    with torch.autocast(in_turns.device.type, enabled=False):
        channels = [
            _overlaps(batch, keys, text, count, in_turns[:, channel], in_replies[:, channel])
            for channel, keys in enumerate((token, pair))
        ]
    return torch.stack(channels, dim=2)


def _overlaps(
    batch: Batch, keys: np.ndarray, texts: np.ndarray, count: int, as_turn: Tensor, as_reply: Tensor
) -> Tensor:
    """For each pair of texts, the sum over shared keys of the turn's greatest weight times the reply's total one."""
    real = np.flatnonzero(keys)
    cells, cell_of = np.unique(np.unique(keys[real], return_inverse=True)[1] * count + texts[real], return_inverse=True)
    index, zeros = batch.tensor(cell_of), as_turn.new_zeros(len(cells))
    maxima = zeros.scatter_reduce(0, index, batch.gather(as_turn, real), "amax")
    totals = zeros.index_add(0, index, batch.gather(as_reply, real))
    key, text = np.divmod(cells, count)
    # Most keys occur in only one text. They count only on the diagonal, and need no column.
    has_column = np.bincount(key) > 1
    shared, alone = np.flatnonzero(has_column[key]), np.flatnonzero(~has_column[key])
    width = (int(has_column.sum()) // 128 + 1) * 128
    places = batch.tensor(text[shared] * width + (np.cumsum(has_column) - 1)[key[shared]])
    turns, replies = (
        zeros.new_zeros(count * width).index_add(0, places, batch.gather(weights, shared)).reshape(count, width)
        for weights in (maxima, totals)
    )
    diagonal = zeros.new_zeros(count).index_add(0, batch.tensor(text[alone]), batch.gather(maxima * totals, alone))
    return turns @ replies.T + torch.diag(diagonal)
