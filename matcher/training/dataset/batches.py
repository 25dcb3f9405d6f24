"""A network's stages over a batch: each text is encoded once, in its length bucket, and each pair matched once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from matcher.models.network import Encoded, Network
from matcher.training.dataset.corpus import Corpus

# Finer than the exported buckets, since here a bucket costs no graph.
_BUCKETS = (8, 14, 20, 32, 50, 98, 194)


@dataclass(frozen=True)
class Batch:
    """Its texts are numbered from 0, shortest bucket first."""

    ids: list[Tensor]  # for each bucket in use, [texts, L]
    contexts: np.ndarray  # [examples, turns]
    speakers: np.ndarray  # [examples, turns]
    owners: np.ndarray  # [rows]: the example of each candidate
    candidates: np.ndarray  # [rows]

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=self.ids[0].device)

    def gather(self, values: Tensor, texts: np.ndarray) -> Tensor:
        return values.index_select(0, self.tensor(texts.ravel())).unflatten(0, texts.shape)


def make_batch(
    network: Network, corpus: Corpus, examples: np.ndarray, owners: np.ndarray, candidates: np.ndarray
) -> Batch:
    contexts = corpus.contexts[examples]
    texts, numbers = np.unique(np.concatenate([contexts.ravel(), candidates]), return_inverse=True)
    lengths = np.array(network.buckets(_BUCKETS))
    buckets = np.minimum(np.searchsorted(lengths, corpus.lengths[texts] + network.margin), len(lengths) - 1)
    numbers = _padded_positions(buckets)[numbers]
    device = next(network.parameters()).device
    ids = [
        torch.from_numpy(corpus.ids(_pad_rows(texts[buckets == bucket]), lengths[bucket])).to(device)
        for bucket in np.unique(buckets)
    ]
    local_contexts, local_candidates = np.split(numbers, [contexts.size])
    return Batch(ids, local_contexts.reshape(contexts.shape), corpus.speakers[examples], owners, local_candidates)


class EncodedTexts:
    """The encodings of a batch's texts."""

    def __init__(self, parts: Sequence[Encoded]) -> None:
        self.parts = parts
        sizes = [len(part.turn_summary) for part in parts]
        self.bucket = np.repeat(np.arange(len(parts)), sizes)
        self.first = np.cumsum([0, *sizes])
        self.turn_summaries = torch.cat([part.turn_summary for part in parts])
        self.reply_summaries = torch.cat([part.reply_summary for part in parts])

    def tokens(self, texts: np.ndarray, as_turn: bool) -> Tensor:
        """[C, texts, L, D] for texts of one bucket."""
        bucket = self.bucket[texts[0]]
        tokens = self.parts[bucket].turn_tokens if as_turn else self.parts[bucket].reply_tokens
        return tokens.index_select(1, torch.as_tensor(texts - self.first[bucket], device=tokens.device))


def stage_inputs(network: Network, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The arguments of `network.accumulate` for the batch's rows."""
    encoded = EncodedTexts([network.encode(ids) for ids in batch.ids])
    if network.fuses:
        encoded, batch = _fuse(network, encoded, batch)
    contexts = network.context(batch.gather(encoded.turn_summaries, batch.contexts), batch.tensor(batch.speakers))
    replies = batch.gather(encoded.reply_summaries, batch.candidates)
    return match_rows(network, encoded, batch), replies, contexts, batch.tensor(batch.owners)


def match_rows(network: Network, encoded: EncodedTexts, batch: Batch) -> Tensor:
    """Matching vectors [rows, turns, width], zero for absent turns."""
    real = batch.speakers[batch.owners] > 0
    count, buckets = len(encoded.bucket), len(encoded.parts)
    turns = batch.contexts[batch.owners][real]
    replies = np.broadcast_to(batch.candidates[:, None], real.shape)[real]
    shapes = encoded.bucket[turns] * buckets + encoded.bucket[replies]
    pairs, places = np.unique((shapes * count + turns) * count + replies, return_inverse=True)
    _, starts = np.unique(pairs // count**2, return_index=True)
    vectors = [
        network.match(
            encoded.tokens(_pad_rows(same_shape // count % count), as_turn=True).unsqueeze(2),
            encoded.tokens(_pad_rows(same_shape % count), as_turn=False).unsqueeze(2),
        )[: len(same_shape), 0, 0]
        for same_shape in np.split(pairs, starts[1:])
    ]
    index = np.full(real.shape, len(pairs))
    index[real] = places
    return batch.gather(F.pad(torch.cat(vectors), (0, 0, 0, 1)), index)


def _fuse(network: Network, encoded: EncodedTexts, batch: Batch) -> tuple[EncodedTexts, Batch]:
    """The encodings of each (text, last turn) pair that the batch needs, and the batch renumbered to match."""
    count, real = len(encoded.bucket), batch.speakers > 0
    last = batch.contexts[np.arange(len(real)), real.sum(axis=1) - 1]
    contexts = np.where(real, batch.contexts, last[:, None])
    keys = np.concatenate([(contexts * count + last[:, None]).ravel(), batch.candidates * count + last[batch.owners]])
    pairs, numbers = np.unique(keys, return_inverse=True)
    texts, lasts = pairs // count, pairs % count
    distinct = np.unique(last)
    last_tokens = [
        encoded.tokens(distinct[encoded.bucket[distinct] == b], True) for b in np.unique(encoded.bucket[distinct])
    ]
    parts = []
    for bucket in np.unique(encoded.bucket[texts]):
        chosen = encoded.bucket[texts] == bucket
        tokens = encoded.tokens(_pad_rows(texts[chosen]), as_turn=True)
        resized = torch.cat([F.pad(t, (0, 0, 0, tokens.shape[2] - t.shape[2])) for t in last_tokens], dim=1)
        places = batch.tensor(np.searchsorted(distinct, _pad_rows(lasts[chosen])))
        parts.append(network.fuse(tokens, resized.index_select(1, places)))
    fused_contexts, candidates = np.split(_padded_positions(encoded.bucket[texts])[numbers], [contexts.size])
    return EncodedTexts(parts), Batch(
        batch.ids, fused_contexts.reshape(real.shape), batch.speakers, batch.owners, candidates
    )


def _pad_rows(rows: np.ndarray) -> np.ndarray:
    """Rows repeated up to one of a few sizes. Each new shape costs a kernel compilation, on a CPU as on a GPU."""
    step = 2 ** max(1, len(rows).bit_length() - 3)
    return np.resize(rows, -(-len(rows) // step) * step)


def _padded_positions(buckets: np.ndarray) -> np.ndarray:
    """Each text's row once the buckets are padded and concatenated."""
    places, first = np.empty(len(buckets), np.int64), 0
    for bucket in np.unique(buckets):
        members = np.flatnonzero(buckets == bucket)
        places[members] = first + np.arange(len(members))
        first += len(_pad_rows(members))
    return places
