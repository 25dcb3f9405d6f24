"""The hybrid's loss.

The vector and overlap scores are cheap for every pair, so each context meets all replies of its batch. Sequential
matching pays for each pair, so it meets the few that those scores find hardest, and a random one.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.hybrid import Hybrid
from matcher.models.masking import NEVER
from matcher.models.network import Encoded
from matcher.training.batches import Batch, EncodedTexts, make_batch, match_rows
from matcher.training.corpus import Corpus
from matcher.training.settings import Settings

_ALONE = 0.3
_HARD, _RANDOM = 3, 1
_MATCHED_EXAMPLES = 64
# Until this share of the run, the vector score's mistakes are little harder than random replies.
_MATCHING_STARTS = 0.3
# Matching doubles a step's time, and the vector score gains more from that time.
_MATCHING_EVERY = 4
# Sequential matching corrects the other scores. They are surer of training data than they will be of new data.
_TRUST = 0.7


class HybridLoss(nn.Module):
    def __init__(self, network: Hybrid, corpus: Corpus, settings: Settings) -> None:
        super().__init__()
        self.network, self.corpus, self.settings = network, corpus, settings

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int, progress: float) -> Tensor:
        network = self.network
        due = progress >= _MATCHING_STARTS and step % _MATCHING_EVERY == 0
        sequential = due and network.config.ablation != "no-sequential"
        owners, places = self.corpus.rows(examples)
        if self.settings.negatives == "sampled":
            owners, places = np.arange(len(examples)), self.corpus.starts[examples]
        batch = make_batch(network, self.corpus, examples, owners, self.corpus.candidates[places])
        encoded, in_turns, in_replies = self._encode(batch, sequential)
        contexts = network.context(batch.gather(encoded.turn_summaries, batch.contexts), batch.tensor(batch.speakers))
        replies = batch.gather(encoded.reply_summaries, batch.candidates)
        conversations = network.unpack(contexts)

        shared = overlap_matrix(batch, in_turns, in_replies)  # [texts, rows]
        with torch.autocast(contexts.device.type, enabled=False):
            vector = conversations.vector @ replies[:, : network.vector_size].T
            weights = torch.zeros(len(examples), len(shared), device=shared.device)
            overlap = weights.scatter_add(1, batch.tensor(batch.contexts), conversations.overlap_weights) @ shared
        right = np.searchsorted(owners, np.arange(len(examples)))
        usable = self._usable(examples, batch, right, self.corpus.labels[places] == 0)
        barred = batch.tensor(~usable) * NEVER
        logits = vector + overlap + barred
        loss = F.cross_entropy(logits, batch.tensor(right))
        # Each score must also stand alone: the vector retrieves by itself, and on little data it soon memorises.
        for alone in (vector, overlap):
            loss = loss + _ALONE * F.cross_entropy(alone + barred, batch.tensor(right))
        if not sequential:
            return loss

        # Neighbours come from one chat, and so share their turns.
        chosen = (rng.integers(len(examples)) + np.arange(min(_MATCHED_EXAMPLES, len(examples)))) % len(examples)
        known = logits.detach()[batch.tensor(chosen)]
        rows = _right_then_wrong(known.cpu().numpy(), right[chosen], batch.candidates, rng)
        picked = replace(batch, owners=np.repeat(chosen, rows.shape[1]), candidates=batch.candidates[rows.ravel()])
        matches = match_rows(network, encoded, picked)
        parts = network.parts(matches, batch.gather(replies, rows.ravel()), contexts, batch.tensor(picked.owners))
        total = _TRUST * known.gather(1, batch.tensor(rows)) + parts[:, 2].reshape(rows.shape)
        return loss + F.cross_entropy(total, batch.tensor(np.zeros(len(rows))))

    def _encode(self, batch: Batch, sequential: bool) -> tuple[EncodedTexts, list[Tensor], list[Tensor]]:
        parts, in_turns, in_replies = [], [], []
        for ids in batch.ids:
            tokens = self.network.encoder(ids)
            turn_summary, reply_summary = self.network.summarize(ids, tokens)
            as_turn, as_reply = self.network.alignment.encode(ids, tokens) if sequential else (ids, ids)
            parts.append(Encoded(as_turn, turn_summary, as_reply, reply_summary))
            in_turn, in_reply = self.network.alignment.weights(ids, tokens)
            in_turns.append(in_turn)
            in_replies.append(in_reply[..., :2])
        return EncodedTexts(parts), in_turns, in_replies

    def _usable(self, examples: np.ndarray, batch: Batch, right: np.ndarray, labelled_wrong: np.ndarray) -> np.ndarray:
        """Which rows each example is ranked against: its right reply, and the same role's replies in other chats."""
        chats, mirrored = self.corpus.chats[examples], self.corpus.mirrored[examples]
        usable = (chats[:, None] != chats[batch.owners]) & (mirrored[:, None] == mirrored[batch.owners])
        usable[batch.owners[labelled_wrong], np.flatnonzero(labelled_wrong)] = True
        usable &= batch.candidates[right, None] != batch.candidates  # canned replies repeat
        usable[np.arange(len(examples)), right] = True
        return usable


def overlap_matrix(batch: Batch, in_turns: list[Tensor], in_replies: list[Tensor]) -> Tensor:
    """The alignment's overlap score for every text against every candidate, as a product of two bags of tokens."""
    keys, texts, first = [], [], 0
    for bucket in batch.ids:
        ids = bucket.cpu().numpy()
        before = np.pad(ids[:, :-1], ((0, 0), (1, 0)))
        keys.append(np.stack([ids, (before << 32 | ids) * (before > 0) * (ids > 0)], axis=2).ravel())
        texts.append(np.repeat(np.arange(first, first + len(ids)), ids.shape[1] * 2))
        first += len(ids)
    key, text = np.concatenate(keys), np.concatenate(texts)
    distinct, column = np.unique(key, return_inverse=True)
    # Only what a candidate shares with another text, or with itself as a turn, needs a column.
    in_reply, in_turn = np.isin(text, batch.candidates), np.isin(text, batch.contexts)
    needed = (np.bincount(column, in_reply) > 0) & (np.bincount(column, in_turn) > 0) & (distinct > 0)
    places, width = np.flatnonzero(needed[column]), (int(needed.sum()) // 256 + 1) * 256
    cells = batch.tensor(text[places] * width + (np.cumsum(needed) - 1)[column[places]])
    as_turn, as_reply = (batch.gather(torch.cat([w.flatten() for w in ws]), places) for ws in (in_turns, in_replies))
    distinct_cells, cell = torch.unique(cells, return_inverse=True)
    peaks = as_turn.new_zeros(len(distinct_cells)).scatter_reduce(0, cell, as_turn, "amax")
    turns = as_turn.new_zeros(first * width).index_add(0, distinct_cells, peaks).reshape(first, width)
    replies = as_reply.new_zeros(first * width).index_add(0, cells, as_reply).reshape(first, width)
    return (turns @ batch.gather(replies, batch.candidates).T).float()


def _right_then_wrong(logits: np.ndarray, right: np.ndarray, texts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each example, the rows of its right reply, of the hardest wrong ones and of a random one."""
    repeats = np.ones(len(texts), bool)
    repeats[np.unique(texts, return_index=True)[1]] = False
    wrong = logits + repeats * NEVER / 2
    wrong[np.arange(len(right)), right] = -np.inf
    hardest_first = np.argsort(-(wrong + rng.gumbel(size=wrong.shape)), axis=1)[:, :-1]
    usable = np.maximum((wrong > NEVER / 4).sum(axis=1, keepdims=True), 1)
    random = np.take_along_axis(hardest_first, rng.integers(usable, size=(len(right), _RANDOM)), axis=1)
    return np.column_stack([right, hardest_first[:, :_HARD], random])
