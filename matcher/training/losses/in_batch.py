"""The hybrid's loss, with in-batch negatives: each context is ranked against every text of its batch.

Its scores are matrix products, or sums over a few turns, so scoring all pairs is cheap.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.hybrid import Hybrid
from matcher.models.padding import MASKED_LOGIT
from matcher.models.sequential import sequential_score
from matcher.training.dataset.batches import Batch, make_batch
from matcher.training.dataset.corpus import Corpus
from matcher.training.losses.overlaps import overlap_matrices
from matcher.training.options import TrainingOptions

# How many replies from other chats one wrong reply of each kind counts for.
_COPIED_TURN, _SAME_CHAT, _HARD_NEGATIVE, _BLANK = 20.0, 0.5, 4.0, 4.0
_EMPTY_NEGATIVE = 50.0  # right replies score lower on a new subject, and a keyword must still lose there
_HARD_NEGATIVE_EVERY = 2  # each is one more text to encode, so only one example in this many gets its own
_AUXILIARY_WEIGHT = 0.3


class BatchTargets(NamedTuple):
    """What each example is ranked against. Both matrices are [examples, texts], and 1 at the right reply."""

    right: np.ndarray  # [examples]
    easy: np.ndarray  # how often each text is a reply in another chat, or is labelled wrong
    weights: np.ndarray  # the same, plus the weights of the hard negatives


class InBatchLoss(nn.Module):
    def __init__(self, network: Hybrid, corpus: Corpus, options: TrainingOptions) -> None:
        super().__init__()
        self.network, self.corpus, self.options = network, corpus, options

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        is_chosen = (np.arange(len(examples)) + step) % _HARD_NEGATIVE_EVERY == 0
        batch, targets = self.prepare(examples, self.corpus.hard_negatives[examples] * is_chosen)
        vector, overlap, sequential = self.parts(batch)
        right, easy = batch.tensor(targets.right), log_weights(targets.easy, vector)
        with torch.autocast(right.device.type, enabled=False):
            # Each score gets a loss of its own too: pools retrieve by the vector alone, and on little data it overfits.
            loss = _AUXILIARY_WEIGHT * (F.cross_entropy(vector + easy, right) + F.cross_entropy(overlap + easy, right))
            weights = log_weights(targets.weights, vector) if self.network.learns_hard_negatives else easy
            return loss + F.cross_entropy(vector + overlap + sequential + weights, right)

    def parts(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """What `Hybrid.parts` gives pair by pair, for each context and every text: three of [examples, texts]."""
        network = self.network
        turn_summaries, reply_summaries, matches = self.encode(batch)
        contexts = network.read(batch.gather(turn_summaries, batch.contexts), batch.tensor(batch.speakers))
        replies, turns = network.unpack_replies(reply_summaries), batch.tensor(batch.contexts)
        with torch.autocast(turns.device.type, enabled=False):
            vector = contexts.vector @ replies.vector.T
            by_text = matches.new_zeros(len(turns), len(matches)).scatter_add(1, turns, contexts.overlap_weights)
            overlap = by_text @ matches.sum(dim=2)
            if not network.learns_hard_negatives:  # the first revision
                return vector, overlap, torch.zeros_like(vector)
            cosines = batch.gather(replies.key @ replies.key.T, batch.contexts)
            return vector, overlap, sequential_score(cosines, contexts.terms, replies.terms[None], network.gain_share)

    def prepare(self, examples: np.ndarray, hard: np.ndarray) -> tuple[Batch, BatchTargets]:
        """`hard` has each example's hard negative, or text 0, which is blank."""
        corpus, each = self.corpus, np.arange(len(examples))
        owners, places = corpus.rows(examples) if self.options.negatives == "given" else (each, corpus.starts[examples])
        candidates = np.concatenate([corpus.candidates[places], hard, [0]])
        batch = make_batch(self.network, corpus, examples, owners, candidates)
        given, hard, blank = np.split(batch.candidates, [len(owners), -1])

        chats, mirrored = corpus.chats[examples], corpus.mirrored[examples]
        same_role, same_chat = mirrored[:, None] == mirrored[owners], chats[:, None] == chats[owners]
        labelled_wrong = (each[:, None] == owners) & (corpus.labels[places] == 0)

        def by_text(counted: np.ndarray) -> np.ndarray:
            # Not a product in NumPy: its threads would go on spinning, on the cores that PyTorch's need.
            sums = torch.zeros(len(examples), sum(map(len, batch.ids)))
            return sums.index_add_(1, torch.from_numpy(given).long(), torch.from_numpy(counted).float()).numpy()

        easy = by_text(same_role & ~same_chat | labelled_wrong)
        weights = easy + _SAME_CHAT * by_text(same_role & same_chat)
        weights[each[:, None], batch.contexts] = _COPIED_TURN
        is_empty = corpus.empty_negatives[examples]
        weights[:, hard[is_empty]] += 1  # it is wrong in every conversation
        weights[each, hard] = np.where(is_empty, _EMPTY_NEGATIVE, _HARD_NEGATIVE)
        weights[:, blank] = _BLANK
        right = given[np.searchsorted(owners, each)]
        easy[each, right] = weights[each, right] = 1  # canned replies recur, and agents repeat themselves
        return batch, BatchTargets(right, easy, weights)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each text's summary as a turn and as a reply, and each pair's matching vector [turns, replies, 2]."""
        buckets = []
        for ids in batch.ids:
            tokens = self.network.encoder(ids)
            weights = (side.flatten(0, 1) for side in self.network.alignment.weights(ids, tokens))
            buckets.append((*self.network.summarize(ids, tokens), *weights))
        turn_summaries, reply_summaries, in_turns, in_replies = map(torch.cat, zip(*buckets, strict=True))
        return turn_summaries, reply_summaries, overlap_matrices(batch, in_turns, in_replies)


def log_weights(weights: np.ndarray, like: Tensor) -> Tensor:
    """What to add to a logit so that a softmax counts it `weights` times."""
    return torch.from_numpy(weights).to(like).log().clamp(min=MASKED_LOGIT)
