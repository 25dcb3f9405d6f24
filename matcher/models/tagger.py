"""The tagger of customers' details: convolutions over a chat's tokens, around one step that reads the whole chat.

That step gives each token a summary of its message, of the messages around it, and of the other places where its
word stands. So "317" is known by the question before it, and again where the agent repeats it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from matcher.runtime.masking.tagger import TAGS
from matcher.runtime.masking.tokens import FEATURES

WORD_SIZE = 24
_FEATURE_SIZE = 24
_WIDTH = 64
_SUMMARY = 24
_DROPOUT = 0.1


class Convolution(nn.Module):
    """A residual layer over a token and the two that stand `dilation` places from it."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation, self.norm, self.linear = dilation, nn.LayerNorm(_WIDTH), nn.Linear(3 * _WIDTH, _WIDTH)

    def forward(self, states: Tensor) -> Tensor:
        normed, step = self.norm(states), self.dilation
        padded = functional.pad(normed, (0, 0, step, step))
        three = torch.cat([padded[:, : -2 * step], normed, padded[:, 2 * step :]], dim=-1)
        return states + functional.relu(self.linear(three))


class Summary(nn.Module):
    """The mean of each group's tokens, with learned weights. That of an empty group is zero."""

    def __init__(self) -> None:
        super().__init__()
        self.values, self.weight = nn.Linear(_WIDTH, _SUMMARY), nn.Linear(_WIDTH, 1)

    def forward(self, states: Tensor, members: Tensor) -> Tensor:
        weights = self.weight(states).clamp(-8, 8).exp()
        sums = members @ torch.cat([weights * self.values(states), weights], dim=-1)  # [batch, groups, summary + 1]
        return sums[..., :-1] / (sums[..., -1:] + 1e-6)


class Tagger(nn.Module):
    def __init__(self, word_vectors: nn.Module) -> None:
        """`word_vectors` turns rows of the vocabulary into vectors of `WORD_SIZE`."""
        super().__init__()
        self.word_vectors = word_vectors
        self.features = nn.Embedding(FEATURES, _FEATURE_SIZE, padding_idx=0)
        self.features.weight.data *= 0.1
        self.read = nn.Sequential(nn.Linear(WORD_SIZE + _FEATURE_SIZE, _WIDTH), nn.ReLU(), nn.Dropout(_DROPOUT))
        self.before = nn.Sequential(Convolution(1), Convolution(2), nn.LayerNorm(_WIDTH))
        self.of_message, self.of_word = Summary(), Summary()
        self.from_messages = nn.Sequential(nn.Linear(4 * _SUMMARY, _WIDTH), nn.Dropout(_DROPOUT))
        self.from_word = nn.Linear(_SUMMARY, _WIDTH)
        self.after = nn.Sequential(Convolution(1), Convolution(3), Convolution(1), nn.LayerNorm(_WIDTH))
        self.out = nn.Linear(_WIDTH, len(TAGS))

    def logits(self, rows: Tensor, features: Tensor, words: Tensor, messages: Tensor, neighbours: Tensor) -> Tensor:
        """The arguments are those of `Inputs`, with a batch's axis. Returns [batch, tokens, tags]."""
        tokens = torch.cat([self.word_vectors(rows), self.features(features).sum(dim=2)], dim=-1)
        states = self.before(self.read(tokens))  # [batch, tokens, width]

        numbers = torch.arange(neighbours.shape[1], dtype=messages.dtype, device=messages.device)
        in_message = (messages[:, None] == numbers[:, None]).float()  # [batch, messages, tokens]
        own = self.of_message(states, in_message)
        is_neighbour = (neighbours.flatten(1)[..., None] == numbers).float()  # [batch, messages × 3, messages]
        around = (is_neighbour @ own).reshape(own.shape[0], -1, 3 * _SUMMARY)
        by_messages = in_message.transpose(1, 2) @ self.from_messages(torch.cat([own, around], dim=-1))
        by_word = self.from_word(self.of_word(states, (words[:, None] == words[..., None]).float()))

        return self.out(self.after(states + by_messages + by_word))

    def forward(self, rows: Tensor, features: Tensor, words: Tensor, messages: Tensor, neighbours: Tensor) -> Tensor:
        return self.logits(rows, features, words, messages, neighbours).softmax(dim=-1)
