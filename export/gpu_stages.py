"""The graphs that only a GPU runs.

Replies stay encoded on the device, in one table. A row holds one token's channels side by side, or a part of a summary,
and row 0 is all zeros. A reply is the list of its rows: first those of its summary, then one for each token.

blank    makes an empty table
store-L  encodes texts of up to L tokens, and writes them to the table as replies
keep     leaves the rows of a list of candidates on the device
tile-L   encodes conversations, and scores them against candidates that it reads from the table
score    scores from tensors of the longest length, for engine files
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
import onnxscript.optimizer
import torch
from torch import Tensor

from matcher.models.network import Encoded, Network
from matcher.models.padding import unflatten
from matcher.runtime.folder import InputShapes, gpu_lengths

from .stages import Stage
from .tracing import OPSET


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
            encoded = network.encode(torch.ones(1, network.length, dtype=torch.long))
        channels, _, _, channel = encoded.turn_tokens.shape
        return cls(channels, channel, encoded.turn_summary.shape[1], encoded.reply_summary.shape[1])

    @property
    def row(self) -> int:
        return self.channels * self.channel

    @property
    def summary_rows(self) -> int:
        return math.ceil(self.reply_summary / self.row)


def gpu_stages(network: Network, widths: Widths) -> Iterator[Stage]:
    yield _score_stage(network, widths)
    for length in gpu_lengths(network.buckets()):
        yield _tile_stage(network, widths, length)


def store_inputs(widths: Widths, length: int) -> InputShapes:
    return {
        "ids": ["texts", length],
        "rows": ["texts", widths.summary_rows + length, 1],
        "table": ["table_rows", widths.row],
    }


def store_graph(encode: onnx.ModelProto, widths: Widths, length: int) -> onnx.ModelProto:
    """`encode`, with nodes added that write each text to the table. Tracing it again would be slow."""
    real = _number_type(encode)
    writing = _parse(
        encode,
        f"""
        store (
            {real}[{widths.channels}, texts, {length}, {widths.channel}] reply_tokens,
            {real}[texts, {widths.reply_summary}] reply_summaries,
            int64[texts, {widths.summary_rows + length}, 1] rows,
            {real}[table_rows, {widths.row}] table
        ) => ({real}[table_rows, {widths.row}] new_table)
        <
            int64[4] summary_padding = {{0, 0, 0, {widths.summary_rows * widths.row - widths.reply_summary}}},
            int64[3] in_rows = {{0, -1, {widths.row}}}
        >
        {{
            padded_summaries = Pad(reply_summaries, summary_padding)
            summary_rows = Reshape(padded_summaries, in_rows)
            by_token = Transpose <perm = [1, 2, 0, 3]> (reply_tokens)
            token_rows = Reshape(by_token, in_rows)
            written = Concat <axis = 1> (summary_rows, token_rows)
            new_table = ScatterND(table, rows, written)
        }}
        """,
    ).graph
    model = onnx.ModelProto()
    model.CopyFrom(encode)
    graph = model.graph
    summaries = [output for output in encode.graph.output if output.name.endswith("summaries")]
    graph.node.extend(writing.node)
    graph.initializer.extend(writing.initializer)
    graph.input.extend(writing.input[2:])
    del graph.output[:]
    graph.output.extend([*writing.output, *summaries])
    graph.name = f"store-{length}"
    onnxscript.optimizer.remove_unused_nodes(model)
    del model.graph.value_info[:]
    return model


def memory_graphs(encode: onnx.ModelProto, tile: InputShapes) -> dict[str, onnx.ModelProto]:
    """`blank` and `keep`. Device memory that a session has allocated is freed with it, and no other memory is."""
    real = _number_type(encode)
    blank = f"""
        blank (int64[2] shape) => ({real}[?, ?] table) {{ table = ConstantOfShape <value = {real}[1] {{0}}> (shape) }}
    """
    names = [name for name in tile if name not in ("ids", "speakers", "table")]
    sent, kept = (", ".join(f"int32[?, ?, ?] {prefix}{name}" for name in names) for prefix in ("sent_", ""))
    keep = f"keep ({sent}) => ({kept}) {{ {' '.join(f'{name} = Identity(sent_{name})' for name in names)} }}"
    return {"blank": _parse(encode, blank), "keep": _parse(encode, keep)}


def score_from_table(network: Network, widths: Widths, turns: Encoded, speakers: Tensor, *inputs: Tensor) -> Tensor:
    """A tile's logits [G, B], once its turns are encoded. `inputs` are the last of `tile_inputs`, from the table on.

    Axes are named as in `Network`. P is a conversation's pieces of replies, and K the pieces of one reply.
    """
    table, summary_rows, token_rows, *picks = inputs
    by_conversation = (-1, network.config.max_turns)
    turn_tokens = unflatten(turns.turn_tokens, 1, by_conversation)
    turn_summaries = unflatten(turns.turn_summary, 0, by_conversation)
    if not picks:  # WebGPU would do a slice of integers on the host
        token_rows = token_rows.index_select(2, torch.arange(int(turn_tokens.shape[3])))
    by_channel = table.index_select(0, token_rows.flatten()).reshape(-1, widths.channels, widths.channel)
    reply_tokens = unflatten(by_channel.transpose(0, 1), 1, list(token_rows.shape))
    padded = table.index_select(0, summary_rows.flatten()).reshape(*summary_rows.shape[:2], -1)
    reply_summaries = padded[:, :, : widths.reply_summary]
    if not picks:
        return network.score(turn_tokens, turn_summaries, speakers, reply_tokens, reply_summaries)
    by_piece = network.match(turn_tokens, reply_tokens).flatten(0, 1)  # [G × P, T, width]
    matches = _pick(by_piece, 0, picks[0]).sum(dim=2)  # from [G, B, K, T, width]
    return network.score_matches(matches, turn_summaries, speakers, reply_summaries)


def tile_inputs(network: Network, widths: Widths, length: int) -> InputShapes:
    """The rows of a list do not depend on `length`, so they stay good as a conversation's turns grow longer."""
    turns, longest, piece = network.config.max_turns, network.length, network.reply_piece
    inputs: InputShapes = {
        "ids": ["conversations", turns, length],
        "speakers": ["conversations", turns],
        "table": ["table_rows", widths.row],
        "summary_rows": ["conversations", "candidates", widths.summary_rows],
        "token_rows": ["conversations", "pieces", piece] if piece else ["conversations", "candidates", longest],
    }
    if piece:
        inputs["piece_picks"] = ["conversations", "candidates", math.ceil(longest / piece)]
    return inputs


def _tile_stage(network: Network, widths: Widths, length: int) -> Stage:
    def tile(ids: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [score_from_table(network, widths, network.encode(ids.flatten(0, 1)), *inputs)]

    return Stage(f"tile-{length}", tile, tile_inputs(network, widths, length), ["logits"])


def _score_stage(network: Network, widths: Widths) -> Stage:
    length, turns = network.length, network.config.max_turns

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
    return Stage("score", score, inputs, ["logits"])


def _pick(values: Tensor, axis: int, picks: Tensor) -> Tensor:
    return unflatten(values.index_select(axis, picks.flatten()), axis, list(picks.shape))


def _number_type(graph: onnx.ModelProto) -> str:
    return onnx.TensorProto.DataType.Name(graph.graph.output[0].type.tensor_type.elem_type).lower()


def _parse(like: onnx.ModelProto, text: str) -> onnx.ModelProto:
    header = f'<ir_version: {like.ir_version}, opset_import: ["": {OPSET}], producer_name: "{like.producer_name}">'
    return onnx.parser.parse_model(header + text)
