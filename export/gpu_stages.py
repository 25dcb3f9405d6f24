"""The graphs of the GPU's plan."""

from collections.abc import Iterator

import torch
from torch import Tensor

from matcher.export.stages import Stage
from matcher.models.masking import unflatten
from matcher.models.network import Network


def gpu_stages(network: Network) -> Iterator[Stage]:
    longest, turns = network.config.length, network.config.max_turns
    with torch.no_grad():
        encoded = network.encode(torch.ones(1, longest, dtype=torch.long))
    channels, _, _, width = encoded.turn_tokens.shape

    def score(*inputs: Tensor) -> list[Tensor]:
        turn_tokens, turn_summaries, turn_picks, speakers, reply_tokens, reply_summaries, reply_picks = inputs
        picked_turns = _pick(turn_tokens, 1, turn_picks), _pick(turn_summaries, 0, turn_picks)
        picked_replies = _pick(reply_tokens, 1, reply_picks), _pick(reply_summaries, 0, reply_picks)
        return [network.score(*picked_turns, speakers, *picked_replies)]

    yield Stage(
        "score",
        score,
        {
            "turn_tokens": [channels, "turns", longest, width],
            "turn_summaries": ["turns", encoded.turn_summary.shape[1]],
            "turn_picks": ["conversations", turns],
            "speakers": ["conversations", turns],
            "reply_tokens": [channels, "replies", longest, width],
            "reply_summaries": ["replies", encoded.reply_summary.shape[1]],
            "reply_picks": ["conversations", "candidates"],
        },
        ["logits"],
        integers={"turn_picks", "speakers", "reply_picks"},
    )


def _pick(values: Tensor, axis: int, picks: Tensor) -> Tensor:
    return unflatten(values.index_select(axis, picks.flatten()), axis, list(picks.shape))
