"""The graphs of a model folder: what each computes, and the shapes of its inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from matcher.models.network import Network
from matcher.models.sparse import sparse_form
from matcher.runtime.folder import gpu_lengths, match_shapes

from .unrolling import unrolled

_ENCODED = ("turn_tokens", "turn_summaries", "reply_tokens", "reply_summaries")
_INTEGERS = {
    **dict.fromkeys(
        ("ids", "speakers", "owners", "places", "context", "reply", "turn_picks", "reply_picks"), torch.int64
    ),
    **dict.fromkeys(("summary_rows", "token_rows", "piece_picks"), torch.int32),
}


@dataclass(frozen=True)
class Stage:
    name: str
    function: Callable[..., Sequence[Tensor]]
    inputs: dict[str, list[int | str]]  # a named axis is dynamic
    outputs: Sequence[str]
    sizes: Mapping[str, int] = field(default_factory=dict)  # to trace with, for axes that depend on others
    types: Mapping[str, torch.dtype] = field(default_factory=lambda: _INTEGERS)  # of the inputs that are no floats

    def examples(self, dtype: torch.dtype, sizes: Mapping[str, int] | None = None) -> list[Tensor]:
        """An input of ones for each. A named axis that `sizes` lacks gets 3, since tracing freezes one of size 1."""
        return [
            torch.ones(
                [(sizes or self.sizes).get(size, 3) if isinstance(size, str) else size for size in shape],
                dtype=self.types.get(name, dtype),
            )
            for name, shape in self.inputs.items()
        ]


def split_stages(network: Network) -> Iterator[Stage]:
    lengths, turns = network.buckets(), network.config.max_turns
    longest, dtype = lengths[-1], next(network.parameters()).dtype
    # One pass on a dummy message shows each stage's widths.
    with torch.no_grad():
        encoded = network.encode(torch.ones(turns, longest, dtype=torch.long))
        ready = network.fuse(encoded.turn_tokens, encoded.turn_tokens) if network.fuses else encoded
        match_width = network.match(ready.turn_tokens[:, None], ready.reply_tokens[:, None, :1]).shape[-1]
        context_width = network.context(ready.turn_summary[None], torch.ones(1, turns, dtype=torch.long)).shape[1]
    channels, _, _, width = encoded.turn_tokens.shape
    ready_width, reply_width = ready.turn_tokens.shape[3], encoded.reply_summary.shape[1]
    is_dense = sparse_form(network) is None  # if not, only a GPU reads its encodings, and a CPU has `sparse_stages`

    for length in lengths if is_dense else gpu_lengths(lengths):
        yield Stage(f"encode-{length}", network.encode, {"ids": ["texts", length]}, _ENCODED)
        if network.fuses:
            yield Stage(
                f"fuse-{length}",
                lambda tokens, last_turn: network.fuse(tokens, last_turn)[:3],
                {"tokens": [channels, "texts", length, width], "last_turn": [channels, 1, length, width]},
                _ENCODED[:3],
            )
    for length, other in match_shapes(lengths, network.reply_piece) if is_dense else ():
        yield Stage(
            f"match-{length}x{other}",
            lambda turns, replies: [network.match(turns.unsqueeze(1), replies.unsqueeze(1))[0]],
            {"turns": [channels, "turns", length, ready_width], "replies": [channels, "replies", other, ready_width]},
            ["matches"],
        )
    yield Stage(
        "context",
        lambda *inputs: [network.context(*inputs)],
        {"turn_summaries": ["conversations", turns, ready.turn_summary.shape[1]], "speakers": ["conversations", turns]},
        ["contexts"],
    )

    def accumulate(*inputs: Tensor) -> list[Tensor]:
        with unrolled(network):
            return [network.accumulate(*inputs)]

    rows: dict[str, list[int | str]] = {
        "matches": ["rows", turns, match_width],
        "reply_summaries": ["rows", reply_width],
        "contexts": ["conversations", context_width],
        "owners": ["rows"],
    }
    if is_dense:
        yield Stage("accumulate", accumulate, rows, ["logits"])

    one_pair: dict[str, list[int | str]] = {"ids": [turns + 1, longest], "speakers": [1, turns]}
    with torch.no_grad():
        names = list(network.explain(*Stage("explain", network.encode, one_pair, ()).examples(dtype)))
    yield Stage("explain", lambda *inputs: list(network.explain(*inputs).values()), one_pair, names)


def single_stage(network: Network) -> Stage:
    """The whole model as one graph. A turn whose speaker is 0 is absent."""
    turns, length = network.config.max_turns, network.length

    def whole(context: Tensor, speakers: Tensor, reply: Tensor) -> list[Tensor]:
        real, slots = (speakers > 0).float(), torch.arange(turns, dtype=torch.float)
        # Move the real turns to the front, on whichever side the caller padded.
        ranks = real @ (slots[:, None] < slots).float()
        moves = (ranks.unsqueeze(1) == slots[:, None]).float() * real.unsqueeze(1)  # [batch, to, from]
        sources, is_filled = (moves * slots).sum(dim=2).long(), moves.sum(dim=2).long()
        moved = context.gather(1, sources.unsqueeze(-1).expand(-1, -1, length))
        return [network(moved, speakers.gather(1, sources) * is_filled, reply).float()]

    inputs: dict[str, list[int | str]] = {
        "context": ["batch", turns, length],
        "speakers": ["batch", turns],
        "reply": ["batch", length],
    }
    return Stage("single", whole, inputs, ["logit"])
