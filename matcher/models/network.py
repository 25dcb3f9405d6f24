"""The stages that every architecture has. Training and export both call these, so there is one definition.

Axes: G conversations, T turns, B replies, N (conversation, reply) rows, L tokens, C channels, D a channel's width.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from matcher.models.config import NetworkConfig
from matcher.models.masking import last_position, unflatten


class Encoded(NamedTuple):
    """Messages, ready to stand on either side of a match. Tokens are zero past a message's end."""

    turn_tokens: Tensor  # [C, batch, L, D]
    turn_summary: Tensor  # [batch, width]
    reply_tokens: Tensor  # [C, batch, L, D]
    reply_summary: Tensor  # [batch, width]


class Network(nn.Module, ABC):
    # Whether encodings must be fused with the conversation's last turn before they are matched.
    fuses = False
    # How many leading entries of a context and of a reply's summary are vectors to retrieve with.
    vector_size = 0
    # If a matching vector is a sum over the reply's tokens: the length of the pieces that a reply is matched in.
    reply_piece = 0

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config

    @property
    def vector_weight(self) -> float:
        """The vector score's weight in the logit."""
        return 0.0

    @property
    def has_meanings(self) -> bool:
        """Whether a turn's vector was distilled from a sentence encoder."""
        return False

    @abstractmethod
    def encode(self, ids: Tensor) -> Encoded:
        """Once per message: ids [batch, L]."""

    def fuse(self, tokens: Tensor, last_turn: Tensor) -> Encoded:
        """Once per message and conversation, if `fuses`: [C, batch, L, D] and [C, batch or 1, L, D]."""
        raise NotImplementedError

    @abstractmethod
    def match(self, turns: Tensor, replies: Tensor) -> Tensor:
        """Once per turn and reply: [C, G, T, L, D] and [C, G, B, L′, D] to matching vectors [G, B, T, width]."""

    @abstractmethod
    def context(self, turn_summaries: Tensor, speakers: Tensor) -> Tensor:
        """Once per conversation: [G, T, width] and [G, T] to [G, width]. Absent turns come last, as speaker 0."""

    @abstractmethod
    def accumulate(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        """Once per row: [N, T, width], [N, width], [G, width] and each row's conversation [N], to logits [N]."""

    @abstractmethod
    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        """The matrices behind `match`, by name, each [G, B, T, L, L′]."""

    @abstractmethod
    def trace(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> dict[str, Tensor]:
        """What `accumulate` did with each turn: any of update_gates, reset_gates and turn_weights."""

    def score(
        self, turns: Tensor, turn_summaries: Tensor, speakers: Tensor, replies: Tensor, reply_summaries: Tensor
    ) -> Tensor:
        """All stages after `encode`, at one length: G conversations with B replies each, to logits [G, B]."""
        turns, turn_summaries, replies = self._fuse_all(turns, turn_summaries, speakers, replies)
        rows = self._rows(turns, turn_summaries, speakers, replies, reply_summaries)
        return self.accumulate(*rows).reshape(replies.shape[1], replies.shape[2])

    def explain(
        self, turns: Tensor, turn_summaries: Tensor, speakers: Tensor, replies: Tensor, reply_summaries: Tensor
    ) -> dict[str, Tensor]:
        """The inner values of `score` for its first conversation and reply, each with turns as its first axis."""
        turns, turn_summaries, replies = self._fuse_all(turns, turn_summaries, speakers, replies)
        trace = self.trace(*self._rows(turns, turn_summaries, speakers, replies, reply_summaries))
        matrices = self.similarities(turns, replies)
        return {name: value[0, 0] for name, value in matrices.items()} | {name: trace[name][0] for name in trace}

    def forward(self, context: Tensor, speakers: Tensor, reply: Tensor) -> Tensor:
        """Pair by pair, sharing nothing: ids [N, T, L], speakers [N, T] and ids [N, L] to logits [N]."""
        turns, replies = self.encode(context.flatten(0, 1)), self.encode(reply)
        by_row = (-1, context.shape[1])
        return self.score(
            unflatten(turns.turn_tokens, 1, by_row),
            unflatten(turns.turn_summary, 0, by_row),
            speakers,
            replies.reply_tokens.unsqueeze(2),
            replies.reply_summary.unsqueeze(1),
        )[:, 0]

    def _rows(
        self, turns: Tensor, turn_summaries: Tensor, speakers: Tensor, replies: Tensor, reply_summaries: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        owners = torch.arange(replies.shape[1], device=replies.device)[:, None].expand(-1, replies.shape[2])
        matches = self.match(turns, replies).flatten(0, 1)
        return matches, reply_summaries.flatten(0, 1), self.context(turn_summaries, speakers), owners.flatten()

    def _fuse_all(
        self, turns: Tensor, turn_summaries: Tensor, speakers: Tensor, replies: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        if not self.fuses:
            return turns, turn_summaries, replies
        count = speakers.shape[1]
        is_last = last_position((speakers > 0).to(turns.dtype))
        last_turn = (turns * is_last[:, :, None, None]).sum(dim=2, keepdim=True)
        texts = torch.cat([turns, replies], dim=2)
        fused = self.fuse(texts.flatten(1, 2), last_turn.expand_as(texts).flatten(1, 2))
        by_conversation = (-1, texts.shape[2])
        return (
            unflatten(fused.turn_tokens, 1, by_conversation)[:, :, :count],
            unflatten(fused.turn_summary, 0, by_conversation)[:, :count],
            unflatten(fused.reply_tokens, 1, by_conversation)[:, :, count:],
        )
