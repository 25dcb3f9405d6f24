"""The loss of SMN and DUA, which suits any network: each context against its right reply and a few wrong ones."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.network import Network
from matcher.runtime.text.messages import ASSISTANT, USER
from matcher.training.dataset.batches import make_batch, stage_inputs
from matcher.training.dataset.corpus import Corpus
from matcher.training.options import TrainingOptions

_LISTWISE_NEGATIVES = 4
# Each wrong reply is matched with every turn, so only this share of examples get a user's turn, and a hard negative.
_HARD_SHARE = 0.4
_FUSED_COPIES = 2  # a network that fuses shares no work between examples, so it gets few copies of turns


class PairLoss(nn.Module):
    def __init__(self, network: Network, corpus: Corpus, options: TrainingOptions) -> None:
        super().__init__()
        self.network, self.corpus, self.options = network, corpus, options
        self.replies = corpus.replies[corpus.replies >= 0]

    def forward(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> Tensor:
        if self.options.negatives == "given":
            owners, places = self.corpus.rows(examples)
            texts, labels = self.corpus.candidates[places], self.corpus.labels[places]
        else:
            owners, texts, labels = self._sample(examples, rng)
        if self.options.loss == "listwise":
            more_owners, more_texts = self.hard_negatives(examples, rng)
            owners, texts = np.append(owners, more_owners), np.append(texts, more_texts)
            labels = np.pad(labels, (0, len(more_texts)))
        batch = make_batch(self.network, self.corpus, examples, owners, texts)
        logits = self.network.accumulate(*stage_inputs(self.network, batch)).float()
        return ranking_loss(logits, batch.tensor(owners), batch.tensor(labels).float(), self.options.loss)

    def _sample(self, examples: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample wrong replies. A chat's examples share theirs, so each is matched with each of its turns only once."""
        count = _LISTWISE_NEGATIVES if self.options.loss == "listwise" else 1
        chats, which = np.unique(self.corpus.chats[examples], return_inverse=True)
        if self.network.fuses:  # nothing is shared, so every example may as well have its own
            chats, which = examples, np.arange(len(examples))
        right = self.corpus.replies[examples, None]
        wrong = rng.choice(self.replies, (len(chats), count))[which]
        keep = np.column_stack([np.ones(len(examples), bool), wrong != right])
        owners, columns = np.nonzero(keep)
        return owners, np.column_stack([right, wrong])[keep], columns == 0

    def hard_negatives(self, examples: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The example and the text of each: the agent's earlier replies and, for some, a user's turn and a made one."""
        corpus, each = self.corpus, np.arange(len(examples))
        turns, speakers = corpus.contexts[examples], corpus.speakers[examples]
        gets_user_turn, gets_made_one = rng.random((2, len(examples))) < _HARD_SHARE
        copied = speakers == ASSISTANT
        copied[each, (rng.random(turns.shape) * (speakers == USER)).argmax(axis=1)] |= gets_user_turn
        if self.network.fuses:
            copied &= (-rng.random(turns.shape) * copied).argsort(axis=1).argsort(axis=1) < _FUSED_COPIES
        texts = np.column_stack([turns * copied, corpus.hard_negatives[examples] * gets_made_one])
        keep = (texts > 0) & (texts != corpus.replies[examples, None])  # agents do repeat themselves
        return np.nonzero(keep)[0], texts[keep]


def ranking_loss(logits: Tensor, owners: Tensor, labels: Tensor, kind: str) -> Tensor:
    pointwise = F.binary_cross_entropy_with_logits(logits, labels)
    if kind == "cross-entropy":
        return pointwise
    totals = torch.zeros(int(owners.max()) + 1, device=logits.device).index_add(0, owners, logits.clamp(-60, 60).exp())
    listwise = ((totals.log()[owners] - logits) * labels).sum() / labels.sum().clamp(min=1)
    # A softmax leaves each context's level free; a little of the pointwise loss makes scores comparable between them.
    return listwise + 0.2 * pointwise
