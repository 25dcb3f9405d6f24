"""Stages to ONNX graphs. All are traced in one call and then cut apart, since each call costs seconds."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
import onnx.utils
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from matcher.export.stages import Stage
from matcher.models.network import Network

OPSET = 18  # from 22 on, MaxPool has no CUDA kernel
IR_VERSION = 10
LARGE = 512  # elements; larger tensors are left for ONNX Runtime to fold at load, so that each is stored once


class _AllStages(nn.Module):
    def __init__(self, network: Network, stages: Sequence[Stage]) -> None:
        super().__init__()
        self.network, self.stages = network, stages

    def forward(self, inputs: list[list[Tensor]]) -> list[Tensor]:
        return [out.clone() for stage, own in zip(self.stages, inputs, strict=True) for out in stage.function(*own)]


def trace(network: Network, stages: Sequence[Stage]) -> dict[str, onnx.ModelProto]:
    dtype = next(network.parameters()).dtype
    axes = [
        [{at: torch.export.Dim.DYNAMIC for at, size in enumerate(shape) if isinstance(size, str)} for shape in shapes]
        for shapes in (stage.inputs.values() for stage in stages)
    ]
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            _AllStages(network, stages).eval(),
            ([stage.examples(dtype) for stage in stages],),
            input_names=[f"{stage.name}/in/{name}" for stage in stages for name in stage.inputs],
            output_names=[f"{stage.name}/out/{name}" for stage in stages for name in stage.outputs],
            dynamic_shapes=(axes,),
            dynamo=True,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        onnxscript.optimizer.optimize(program.model, input_size_limit=LARGE, output_size_limit=LARGE)
    extractor = onnx.utils.Extractor(program.model_proto)
    return {stage.name: _cut_out(extractor, stage) for stage in stages}


def _cut_out(extractor: onnx.utils.Extractor, stage: Stage) -> onnx.ModelProto:
    inputs = {f"{stage.name}/in/{name}": name for name in stage.inputs}
    outputs = {f"{stage.name}/out/{name}": name for name in stage.outputs}
    model = extractor.extract_model(list(inputs), list(outputs))
    model.ir_version, model.producer_name, model.graph.name = IR_VERSION, "reply-matcher", stage.name
    graph, names = model.graph, inputs | outputs
    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with the exporting machine's paths
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    del graph.value_info[:]
    for tensor in graph.initializer:
        del tensor.metadata_props[:]
    for value in (*graph.input, *graph.output):
        del value.metadata_props[:]
        shape = stage.inputs[names[value.name]] if value.name in inputs else None
        value.name = names[value.name]
        for at, dimension in enumerate(value.type.tensor_type.shape.dim):
            if shape and isinstance(size := shape[at], str):
                dimension.dim_param = size
            elif dimension.HasField("dim_param"):
                dimension.Clear()
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of packages and deprecations that have no bearing on these graphs."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
