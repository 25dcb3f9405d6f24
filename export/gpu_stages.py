"""The graphs that only a GPU runs.

Encodings stay on the device in one table. A row holds one token's channels side by side, or a part of a summary, and
row 0 is all zeros. A text is the list of its rows: first those of its summary, then one for each token.

store-L  encodes texts of up to L tokens, and writes them to the table
tile-L   scores conversations against their candidates, all read from the table
score    does the same from tensors of the longest length, for engine files
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import torch
from torch import Tensor

from matcher.export.stages import Stage
from matcher.export.tracing import OPSET
from matcher.models.masking import unflatten
from matcher.models.network import Network
from matcher.runtime.folder import InputShapes, tile_lengths


@dataclass(frozen=True)
class Widths:
    """The sizes of what a network's `encode` returns."""

    channels: int
    channel: int
    turn_summary: int
    reply_summary: int

    @classmethod
    def of(cls, network: Network) -> "Widths":
        with torch.no_grad():
            encoded = network.encode(torch.ones(1, network.config.length, dtype=torch.long))
        channels, _, _, channel = encoded.turn_tokens.shape
        return cls(channels, channel, encoded.turn_summary.shape[1], encoded.reply_summary.shape[1])

    @property
    def row(self) -> int:
        return self.channels * self.channel

    @property
    def summary_rows(self) -> int:
        return math.ceil(max(self.turn_summary, self.reply_summary) / self.row)


def gpu_stages(network: Network, widths: Widths) -> Iterator[Stage]:
    yield _score_stage(network, widths)
    for length in tile_lengths(network.config.buckets()):
        yield _tile_stage(network, widths, length)


def store_inputs(widths: Widths, length: int) -> InputShapes:
    return {
        "ids": ["texts", length],
        "is_reply": ["texts", 1],
        "rows": ["texts", widths.summary_rows + length, 1],
        "table": ["table_rows", widths.row],
    }


def store_graph(encode: onnx.ModelProto, widths: Widths, length: int) -> onnx.ModelProto:
    """`encode`, with nodes added that write one side of each text to the table. Tracing it again would be slow."""
    real = onnx.TensorProto.DataType.Name(encode.graph.output[0].type.tensor_type.elem_type).lower()
    summary = widths.summary_rows * widths.row
    writing = onnx.parser.parse_model(f"""
        <ir_version: {encode.ir_version}, opset_import: ["": {OPSET}]>
        store (
            {real}[?, ?, ?, ?] as_turn, {real}[?, ?] turn_summary,
            {real}[?, ?, ?, ?] as_reply, {real}[?, ?] reply_summary,
            bool[texts, 1] is_reply, int64[texts, {widths.summary_rows + length}, 1] rows,
            {real}[table_rows, {widths.row}] table
        ) => ({real}[table_rows, {widths.row}] new_table, {real}[texts, {summary}] summaries)
        <
            int64[4] turn_padding = {{0, 0, 0, {summary - widths.turn_summary}}},
            int64[4] reply_padding = {{0, 0, 0, {summary - widths.reply_summary}}},
            int64[3] in_rows = {{0, -1, {widths.row}}}
        >
        {{
            padded_turn = Pad(turn_summary, turn_padding)
            padded_reply = Pad(reply_summary, reply_padding)
            summaries = Where(is_reply, padded_reply, padded_turn)
            summary_rows = Reshape(summaries, in_rows)
            turn_by_token = Transpose <perm = [1, 2, 0, 3]> (as_turn)
            reply_by_token = Transpose <perm = [1, 2, 0, 3]> (as_reply)
            flat_turn = Flatten(turn_by_token)
            flat_reply = Flatten(reply_by_token)
            tokens = Where(is_reply, flat_reply, flat_turn)
            token_rows = Reshape(tokens, in_rows)
            written = Concat <axis = 1> (summary_rows, token_rows)
            new_table = ScatterND(table, rows, written)
        }}
    """).graph
    model = onnx.ModelProto()
    model.CopyFrom(encode)
    graph, encoded = model.graph, len(encode.graph.output)
    for output, read_as in zip(graph.output, writing.input[:encoded], strict=True):
        graph.node.append(onnx.helper.make_node("Identity", [output.name], [read_as.name]))
    graph.node.extend(writing.node)
    graph.initializer.extend(writing.initializer)
    graph.input.extend(writing.input[encoded:])
    del graph.output[:]
    graph.output.extend(writing.output)
    graph.name = f"store-{length}"
    return model


def _tile_stage(network: Network, widths: Widths, length: int) -> Stage:
    """Axes are named as in `Network`. P is a conversation's pieces of replies, and K the pieces of one reply."""
    turns, piece = network.config.max_turns, network.reply_piece

    def tokens(table: Tensor, rows: Tensor) -> Tensor:
        """Rows [G, texts, L] to [C, G, texts, L, D]."""
        by_channel = table.index_select(0, rows.flatten()).reshape(-1, widths.channels, widths.channel).transpose(0, 1)
        return unflatten(by_channel, 1, list(rows.shape))

    def summaries(table: Tensor, rows: Tensor, width: int) -> Tensor:
        """Rows [G, texts, summary rows] to [G, texts, width]."""
        return table.index_select(0, rows.flatten()).reshape(rows.shape[0], rows.shape[1], -1)[:, :, :width]

    def tile(*inputs: Tensor) -> list[Tensor]:
        table, speakers, turn_summary_rows, turn_token_rows, reply_summary_rows, reply_token_rows, *picks = inputs
        turn_tokens, reply_tokens = tokens(table, turn_token_rows), tokens(table, reply_token_rows)
        turn_summaries = summaries(table, turn_summary_rows, widths.turn_summary)
        reply_summaries = summaries(table, reply_summary_rows, widths.reply_summary)
        if not piece:
            return [network.score(turn_tokens, turn_summaries, speakers, reply_tokens, reply_summaries)]
        (piece_picks,) = picks  # [G, B, K]
        by_piece = network.match(turn_tokens, reply_tokens).flatten(0, 1)  # [G × P, T, width]
        matches = _pick(by_piece, 0, piece_picks.flatten(0, 1)).sum(dim=1)  # [G × B, T, width]
        conversations, candidates = piece_picks.shape[:2]
        owners = torch.arange(conversations)[:, None].expand(-1, candidates).flatten()
        contexts = network.context(turn_summaries, speakers)
        logits = network.accumulate(matches, reply_summaries.flatten(0, 1), contexts, owners)
        return [logits.reshape(conversations, candidates)]

    inputs: InputShapes = {
        "table": ["table_rows", widths.row],
        "speakers": ["conversations", turns],
        "turn_summary_rows": ["conversations", turns, widths.summary_rows],
        "turn_token_rows": ["conversations", turns, length],
        "reply_summary_rows": ["conversations", "candidates", widths.summary_rows],
        "reply_token_rows": ["conversations", "pieces", piece] if piece else ["conversations", "candidates", length],
    }
    if piece:
        inputs["piece_picks"] = ["conversations", "candidates", math.ceil(network.config.length / piece)]
    return Stage(f"tile-{length}", tile, inputs, ["logits"], integers=inputs.keys() - {"table"})


def _score_stage(network: Network, widths: Widths) -> Stage:
    length, turns = network.config.length, network.config.max_turns

    def score(*inputs: Tensor) -> list[Tensor]:
        turn_tokens, turn_summaries, turn_picks, speakers, reply_tokens, reply_summaries, reply_picks = inputs
        picked_turns = _pick(turn_tokens, 1, turn_picks), _pick(turn_summaries, 0, turn_picks)
        picked_replies = _pick(reply_tokens, 1, reply_picks), _pick(reply_summaries, 0, reply_picks)
        return [network.score(*picked_turns, speakers, *picked_replies)]

    inputs: InputShapes = {
        "turn_tokens": [widths.channels, "turns", length, widths.channel],
        "turn_summaries": ["turns", widths.turn_summary],
        "turn_picks": ["conversations", turns],
        "speakers": ["conversations", turns],
        "reply_tokens": [widths.channels, "replies", length, widths.channel],
        "reply_summaries": ["replies", widths.reply_summary],
        "reply_picks": ["conversations", "candidates"],
    }
    return Stage("score", score, inputs, ["logits"], integers={"turn_picks", "speakers", "reply_picks"})


def _pick(values: Tensor, axis: int, picks: Tensor) -> Tensor:
    return unflatten(values.index_select(axis, picks.flatten()), axis, list(picks.shape))
