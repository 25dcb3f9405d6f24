"""The hybrid's loss: each context against every text of its batch.

The vector score, the overlap and the penalty for repeats are matrix products, so all pairs get them. The turn GRU costs
something for each pair, so it meets the few wrong replies that those scores find hardest, and a random one.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.hybrid import Conversation, Hybrid
from matcher.models.masking import NEVER
from matcher.models.repetition import likeness_levels
from matcher.training.batches import Batch, make_batch
from matcher.training.corpus import Corpus
from matcher.training.overlaps import overlap_matrices
from matcher.training.settings import Settings

# How many replies from other chats one wrong reply of each kind counts for.
_ECHO, _SAME_CHAT, _CHANGED_DETAIL, _BLANK = 20.0, 0.5, 4.0, 4.0
_CHANGED_EVERY = 3  # a changed reply is one more text to encode, so only some examples get theirs
_ALONE = 0.3
_HARD, _RANDOM = 3, 1
_SEQUENTIAL_EVERY = 2
# The turn GRU corrects the other scores. They are surer of training data than they will be of new data.
_TRUST = 0.7


class Rivals(NamedTuple):
    """What each example is ranked against. Both matrices are [examples, texts], and 1 at the right reply."""

    right: np.ndarray  # [examples]
    easy: np.ndarray  # how often each text is a reply in another chat, or is labelled wrong
    weights: np.ndarray  # the same, with the hard wrong replies


class BatchLoss(nn.Module):
    def __init__(self, network: Hybrid, corpus: Corpus, settings: Settings) -> None:
        super().__init__()
        self.network, self.corpus, self.settings = network, corpus, settings

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        network = self.network
        batch, rivals = self.prepare(examples, step)
        turn_summaries, reply_summaries, matches = self.encode(batch)
        contexts = network.read(batch.gather(turn_summaries, batch.contexts), batch.tensor(batch.speakers))
        replies, right = network.unpack_replies(reply_summaries), batch.tensor(rivals.right)

        def over_turns(weights: Tensor, values: Tensor) -> Tensor:
            """Each context's weighted sum [examples, texts] of `values` [texts as turns, texts]."""
            spread = values.new_zeros(len(examples), len(values)).scatter_add(1, batch.tensor(batch.contexts), weights)
            return spread @ values

        with torch.autocast(right.device.type, enabled=False):
            vector = contexts.vector @ replies.vector.T
            overlap = over_turns(contexts.overlap_weights, matches.sum(dim=2))
            # Each score must also stand alone: the vector retrieves by itself, and on little data it soon memorises.
            easy = log_weights(rivals.easy, vector)
            loss = _ALONE * (F.cross_entropy(vector + easy, right) + F.cross_entropy(overlap + easy, right))
            if contexts.repeat_weights is None:  # the first revision
                return loss + F.cross_entropy(vector + overlap + easy, right)
            assert replies.repeat_key is not None and replies.repeat_share is not None
            assert replies.blank_penalty is not None
            levels = likeness_levels(replies.repeat_key @ replies.repeat_key.T)
            repeats = torch.stack([*map(over_turns, contexts.repeat_weights.unbind(2), levels.unbind(2))]).sum(dim=0)
            logits = vector + overlap - (replies.repeat_share * repeats.T + replies.blank_penalty).T
            weighted = logits + log_weights(rivals.weights, logits)
            loss = loss + F.cross_entropy(weighted, right)
        if step % _SEQUENTIAL_EVERY or network.config.ablation == "no-sequential":
            return loss

        picks = _right_then_wrong(weighted.detach().cpu().numpy(), rivals.right, rng)
        owners, texts = np.repeat(np.arange(len(examples)), picks.shape[1]), picks.ravel()
        pairs = batch.contexts[owners] * len(matches) + texts[:, None]
        features = batch.gather(torch.cat([matches, levels], dim=2).flatten(0, 1), pairs)
        rows = Conversation(*(batch.gather(part, owners) for part in contexts[:5]))
        sequential = network.sequential(features, rows, batch.gather(replies.key, texts)).reshape(picks.shape)
        unusable = batch.tensor(np.take_along_axis(rivals.weights, picks, axis=1) == 0) * NEVER
        total = _TRUST * logits.detach().gather(1, batch.tensor(picks)) + sequential + unusable
        return loss + F.cross_entropy(total, torch.zeros_like(right))

    def prepare(self, examples: np.ndarray, step: int) -> tuple[Batch, Rivals]:
        corpus, each = self.corpus, np.arange(len(examples))
        owners, places = (
            corpus.rows(examples) if self.settings.negatives == "given" else (each, corpus.starts[examples])
        )
        # Text 0 is blank, and stands in where an example has no changed reply.
        changed = np.where((each + step) % _CHANGED_EVERY, 0, corpus.changed_replies[examples])
        candidates = np.concatenate([corpus.candidates[places], changed, [0]])
        batch = make_batch(self.network, corpus, examples, owners, candidates)
        given, changed, blank = np.split(batch.candidates, [len(owners), -1])

        chats, mirrored = corpus.chats[examples], corpus.mirrored[examples]
        same_role, same_chat = mirrored[:, None] == mirrored[owners], chats[:, None] == chats[owners]
        labelled_wrong = (each[:, None] == owners) & (corpus.labels[places] == 0)
        texts = np.zeros((len(given), sum(map(len, batch.ids))), np.float32)
        texts[np.arange(len(given)), given] = 1
        easy = (same_role & ~same_chat | labelled_wrong).astype(np.float32) @ texts
        weights = easy + _SAME_CHAT * (same_role & same_chat).astype(np.float32) @ texts
        weights[each[:, None], batch.contexts] = _ECHO
        weights[each, changed] = _CHANGED_DETAIL
        weights[:, blank] = _BLANK
        right = given[np.searchsorted(owners, each)]
        easy[each, right] = weights[each, right] = 1  # canned replies recur, and agents repeat themselves
        return batch, Rivals(right, easy, weights)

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
    return torch.from_numpy(weights).to(like).log().clamp(min=NEVER)


def _right_then_wrong(logits: np.ndarray, right: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each example, its right reply, the hardest wrong ones and a random one."""
    wrong = logits.copy()
    wrong[np.arange(len(right)), right] = -np.inf
    hardest_first = np.argsort(-(wrong + rng.gumbel(size=wrong.shape)), axis=1)[:, :-1]
    usable = np.maximum((wrong > NEVER / 4).sum(axis=1, keepdims=True), 1)
    random = np.take_along_axis(hardest_first, rng.integers(usable, size=(len(right), _RANDOM)), axis=1)
    return np.column_stack([right, hardest_first[:, :_HARD], random])
