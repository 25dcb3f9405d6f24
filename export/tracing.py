"""A stage to an ONNX graph.

This uses PyTorch's TorchScript exporter. The `dynamo=True` one takes over a minute for a folder's two dozen graphs,
and this one a few seconds. It is deprecated, which is why `pyproject.toml` caps torch; the parity check guards either.
"""

import io
import warnings
from collections.abc import Callable

import onnx
import onnxscript.optimizer
import torch
from onnxscript import ir
from torch import Tensor, nn

from .derived import PRODUCER
from .stages import Stage

OPSET = 18  # from 22 on, MaxPool has no CUDA kernel
LARGE = 512  # elements; larger tensors are left for ONNX Runtime to fold at load, so that each is stored once


class _Module(nn.Module):
    def __init__(self, network: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.network, self.stage = network, stage

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(output.clone() for output in self.stage.function(*inputs))


def embed(graph: onnx.GraphProto, name: str, weight: Tensor) -> None:
    graph.initializer.append(onnx.numpy_helper.from_array(weight.numpy(), name))


def trace(
    network: nn.Module, stage: Stage, add_large: Callable[[onnx.GraphProto, str, Tensor], None] = embed
) -> onnx.ModelProto:
    """Large weights stay out of the graph until `add_large` is called for each, since every step would copy them."""
    module = _Module(network, stage).eval()
    examples = tuple(stage.examples(next(network.parameters()).dtype))
    axes = {
        name: {at: size for at, size in enumerate(shape) if isinstance(size, str)}
        for name, shape in stage.inputs.items()
    }
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module,
            examples,
            buffer,  # type: ignore[arg-type]
            input_names=list(stage.inputs),
            output_names=list(stage.outputs),
            dynamic_axes=axes,
            opset_version=OPSET,
            export_params=False,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    for output in model.graph.output:  # the exporter guesses these from the examples
        for dimension in output.type.tensor_type.shape.dim:
            dimension.Clear()
    state = module.state_dict()
    weights = [value for value in model.graph.input if value.name in state]
    large = [value for value in weights if state[value.name].numel() > LARGE]
    for value in weights:
        if state[value.name].numel() <= LARGE:
            embed(model.graph, value.name, state[value.name])
    _restore_inputs(model.graph, stage, examples)
    model.graph.input.extend(large)
    _drop_zero_states(model.graph)
    model = _simplified(model)
    del model.graph.input[len(stage.inputs) :]
    used = {name for node in model.graph.node for name in node.input}
    for value in large:
        if value.name in used:
            add_large(model.graph, value.name, state[value.name])
    del model.graph.value_info[:]
    for node in model.graph.node:
        del node.metadata_props[:]
    model.producer_name, model.graph.name = PRODUCER, stage.name
    return model


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """With constants and fixed shapes folded, since each node costs a run a microsecond or two."""

    def should_fold(node: ir.Node) -> bool | None:
        constants = (value.const_value for value in node.inputs if value is not None)
        return False if any(constant is not None and constant.size > LARGE for constant in constants) else None

    for _ in range(3):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        _fold_fixed_sizes(model.graph)
        graph = ir.from_proto(model)
        onnxscript.optimizer.fold_constants(graph, onnx_shape_inference=True, should_fold=should_fold)
        onnxscript.optimizer.remove_unused_nodes(graph)
        model = ir.to_proto(graph)
    return model


def _fold_fixed_sizes(graph: onnx.GraphProto) -> None:
    """Reading the size of a fixed axis becomes a constant, also where the tensor has a dynamic axis beside it."""
    shapes = {value.name: value.type.tensor_type.shape.dim for value in (*graph.input, *graph.value_info)}
    producers = {node.output[0]: node for node in graph.node}
    for node in graph.node:
        sources = [producers.get(name, node) for name in node.input]
        if node.op_type != "Gather" or [source.op_type for source in sources] != ["Shape", "Constant"]:
            continue
        axis, shape = onnx.numpy_helper.to_array(sources[1].attribute[0].t), shapes.get(sources[0].input[0])
        size = shape[int(axis)].dim_value if shape and axis.ndim == 0 else 0
        if size:
            value = onnx.helper.make_tensor("", onnx.TensorProto.INT64, [], [size])
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, node.name, value=value))


def _drop_zero_states(graph: onnx.GraphProto) -> None:
    """Every GRU here starts from zeros. That is ONNX's default, which saves the five nodes that make them."""
    for node in graph.node:
        if node.op_type == "GRU":
            del node.input[4:]


def _restore_inputs(graph: onnx.GraphProto, stage: Stage, examples: tuple[Tensor, ...]) -> None:
    """The exporter drops the inputs that an architecture ignores, but the runtime feeds all architectures alike."""
    del graph.input[:]
    for (name, shape), example in zip(stage.inputs.items(), examples, strict=True):
        kind = onnx.helper.np_dtype_to_tensor_dtype(example.numpy().dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
