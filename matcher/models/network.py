"""The stages that every architecture has. Training and export both call these, so there is one definition.

Axes: G conversations, T turns, B replies, N (conversation, reply) rows, L tokens, C channels, D a channel's width.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from matcher.models.config import NetworkConfig
from matcher.models.padding import last_position, unflatten


class Encoded(NamedTuple):
    """Messages, encoded both as turns and as replies. Tokens are zero past a message's end."""

    turn_tokens: Tensor  # [C, batch, L, D]
    turn_summary: Tensor  # [batch, width]
    reply_tokens: Tensor  # [C, batch, L, D]
    reply_summary: Tensor  # [batch, width]


class Network(nn.Module, ABC):
    """An architecture overrides these attributes where it differs. Nothing else knows one from another."""

    # The values that `--ablation` takes.
    ablations: ClassVar[tuple[str, ...]] = ()
    # The fields of `NetworkConfig` in which a new network differs from that class's defaults.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # Examples in a training step. Where an example costs much, a small batch leaves time for enough steps.
    batch_size = 64
    # Its loss, by the name in `matcher.training.losses.objectives`.
    objective = "pairs"
    # Whether its layers can tell a copy of a turn, or a reply that says nothing, from a right reply.
    learns_hard_negatives = True
    # Whether it can be initialised from `--encoder` and `--teacher`.
    takes_pretrained = False
    # The scores that add up to its logit, in the order of `parts`.
    part_names: ClassVar[tuple[str, ...]] = ("sequential",)
    # Padding that a text needs in a shorter bucket, so that a convolution sees all that it would in the longest.
    margin = 0
    # Whether encodings must be fused with the conversation's last turn before they are matched. It adds `fuse` graphs.
    fuses = False
    # How many leading entries of a context and of a reply's summary are vectors to retrieve with.
    vector_size = 0
    # If a matching vector is a sum over the reply's tokens: the length of the pieces that a reply is matched in.
    reply_piece = 0

    def __init__(self, config: NetworkConfig, dropout: float = 0.0) -> None:
        super().__init__()
        self.config = config

    @property
    def length(self) -> int:
        """The longest bucket. Convolution and pooling use every position only at lengths of 3k+2."""
        max_tokens = self.config.max_tokens
        return max_tokens + ((2 - max_tokens) % 3 if self.margin else 0)

    def buckets(self, shorter: tuple[int, ...] = (14, 20, 32, 50, 98, 194)) -> tuple[int, ...]:
        """The lengths that texts are padded to, shortest first."""
        return (*(length for length in shorter if length < self.length), self.length)

    @property
    def vector_weight(self) -> float:
        """The vector score's weight in the logit."""
        return 0.0

    @property
    def has_sentence_embeddings(self) -> bool:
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

    def parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        """Each row's scores before they are blended, [N, parts]."""
        return self.accumulate(matches, reply_summaries, contexts, owners).unsqueeze(1)

    def weighted_parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        """The same, blended, so that they add up to the logit."""
        return self.parts(matches, reply_summaries, contexts, owners)

    def set_blend(self, weights: list[float]) -> None:
        """Set each part's weight, as fitted on validation data. A single part needs none."""

    def set_idf(self, idf: Tensor) -> None:
        """Set each token's inverse document frequency, before training."""

    def init_from(self, other: "Network", new_words: list[list[int]]) -> None:
        """Copy a trained network's weights. `new_words` gives each added token as ids of that network."""
        self.load_state_dict(other.state_dict())

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        """For `explain`: the matrices behind `match`, by name, each [G, B, T, L, L′]."""
        return {}

    def word_similarities(self, ids: Tensor) -> dict[str, Tensor]:
        """For `explain`: matrices that `match` does not compute, of each message against the last, [batch, L, L]."""
        return {}

    def trace(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> dict[str, Tensor]:
        """For `explain`: what `accumulate` did with each turn, as any of update_gates, reset_gates and turn_weights."""
        return {}

    def trace_turns(self, turn_summaries: Tensor, speakers: Tensor) -> dict[str, Tensor]:
        """The same, where it is `context` that has the gates and weighs the turns."""
        return {}

    def score(
        self, turns: Tensor, turn_summaries: Tensor, speakers: Tensor, replies: Tensor, reply_summaries: Tensor
    ) -> Tensor:
        """All stages after `encode`, at one length: G conversations with B replies each, to logits [G, B]."""
        turns, turn_summaries, replies = self._fuse_all(turns, turn_summaries, speakers, replies)
        return self.score_matches(self.match(turns, replies), turn_summaries, speakers, reply_summaries)

    def score_matches(
        self, matches: Tensor, turn_summaries: Tensor, speakers: Tensor, reply_summaries: Tensor
    ) -> Tensor:
        """The stages after `match`: matching vectors [G, B, T, width] to logits [G, B]."""
        rows = self._rows(matches, turn_summaries, speakers, reply_summaries)
        return self.accumulate(*rows).reshape(matches.shape[0], matches.shape[1])

    def explain(self, ids: Tensor, speakers: Tensor) -> dict[str, Tensor]:
        """The inner values of one score, from the ids [T + 1, L] of the turns and then the reply, and speakers [1, T].

        Each part is named `part/NAME`. The other values have the turns as their first axis.
        """
        encoded = self.encode(ids)
        turns, turn_summaries, replies = self._fuse_all(
            encoded.turn_tokens[:, None, :-1],
            encoded.turn_summary[None, :-1],
            speakers,
            encoded.reply_tokens[:, None, -1:],
        )
        row = self._rows(self.match(turns, replies), turn_summaries, speakers, encoded.reply_summary[None, -1:])
        values = {name: matrices[:-1] for name, matrices in self.word_similarities(ids).items()}
        values |= {name: matrices[0, 0] for name, matrices in self.similarities(turns, replies).items()}
        values |= {
            name: rows[0] for name, rows in (self.trace(*row) | self.trace_turns(turn_summaries, speakers)).items()
        }
        parts = self.weighted_parts(*row)
        return values | {f"part/{name}": parts[:, column] for column, name in enumerate(self.part_names)}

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
        self, matches: Tensor, turn_summaries: Tensor, speakers: Tensor, reply_summaries: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        conversations, replies = reply_summaries.shape[:2]
        owners = torch.arange(conversations, device=matches.device)[:, None].expand(-1, replies)
        contexts = self.context(turn_summaries, speakers)
        return matches.flatten(0, 1), reply_summaries.flatten(0, 1), contexts, owners.flatten()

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
