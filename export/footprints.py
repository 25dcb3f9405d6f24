"""How much of a GPU's memory a graph takes. The runtime sizes its tiles by these figures."""

import math
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import onnx
import torch
from torch.overrides import TorchFunctionMode

from matcher.models.network import Network
from matcher.runtime.gpu.tiles import FEWEST, usual_pieces

from .gpu_stages import Widths, score_from_table
from .stages import Stage


class _PeakMemory(TorchFunctionMode):
    """The most bytes of tensors alive at once. A view counts as a copy, as it often is one in an ONNX graph."""

    alive = peak = 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        for tensor in result if isinstance(result, tuple) else [result]:
            if isinstance(tensor, torch.Tensor) and not any(tensor is argument for argument in args):
                self._add(tensor.nbytes)
                weakref.finalize(tensor, self._add, -tensor.nbytes)
        return result

    def _add(self, size: int) -> None:
        self.alive += size
        self.peak = max(self.peak, self.alive)


def store_footprint(network: Network, graph: onnx.ModelProto, widths: Widths, length: int) -> dict[str, int]:
    """The bytes of a `store` graph's weights, and of its work on each text."""
    encoding = _peak_bytes(network.encode, [torch.ones(FEWEST, length, dtype=torch.long)]) // FEWEST
    writing = 2 * (widths.summary_rows + length) * widths.row * _number_bytes(network)
    return {"weights": _weight_bytes(network, graph), "item": encoding + writing}


def tile_footprint(network: Network, graph: onnx.ModelProto, widths: Widths, stage: Stage) -> dict[str, int]:
    """The bytes of a `tile` graph's weights, and of its work on each conversation and on each candidate."""
    few, many = FEWEST, 2 * FEWEST
    scoring = {}
    for candidates in (few, many):
        pieces = usual_pieces(candidates, network.reply_piece, network.length)
        sizes = {"table_rows": 2, "conversations": 1, "candidates": candidates, "pieces": pieces}
        ids, *inputs = stage.examples(next(network.parameters()).dtype, sizes)
        with torch.no_grad():
            turns = network.encode(ids[0])
        scoring[candidates] = _peak_bytes(partial(score_from_table, network, widths, turns), inputs)
    item = (scoring[many] - scoring[few]) // (many - few)
    conversation = _peak_bytes(network.encode, [ids[0]]) + max(scoring[few] - few * item, 0)
    return {"weights": _weight_bytes(network, graph), "conversation": conversation, "item": item}


def _peak_bytes(function: Callable[..., object], inputs: Sequence[torch.Tensor]) -> int:
    with torch.no_grad(), _PeakMemory() as memory:
        function(*inputs)
    return memory.peak


def _weight_bytes(network: Network, graph: onnx.ModelProto) -> int:
    return sum(math.prod(tensor.dims) for tensor in graph.graph.initializer) * _number_bytes(network)


def _number_bytes(network: Network) -> int:
    return next(network.parameters()).element_size()
