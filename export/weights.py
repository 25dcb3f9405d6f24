"""Weights are stored once, as fp16 in `model.safetensors`, and every graph points into that file."""

import json

import numpy as np
import onnx
import safetensors.torch
import torch
from onnx import TensorProto, helper, numpy_helper

from matcher.export.tracing import LARGE
from matcher.models import build_network
from matcher.models.config import NetworkConfig
from matcher.models.network import Network
from matcher.runtime.folder import WEIGHTS, ModelFolder


def round_to_stored(network: Network) -> Network:
    """The network as its folder will hold it."""
    return network.cpu().half().float().eval()


def serialize(network: Network) -> bytes:
    return safetensors.torch.save({name: tensor.half().contiguous() for name, tensor in network.state_dict().items()})


def load_network(folder: ModelFolder, dropout: float = 0.0) -> Network:
    with torch.random.fork_rng(devices=[]):
        network = build_network(NetworkConfig(**folder.manifest.network), dropout)
    network.load_state_dict(safetensors.torch.load(folder.files[WEIGHTS]))
    return network.eval()


class StoredWeights:
    """Finds a tensor in the file by its bytes, whatever the exporter has named it."""

    def __init__(self, content: bytes) -> None:
        start = 8 + int.from_bytes(content[:8], "little")
        spans = (entry["data_offsets"] for entry in json.loads(content[8:start]).values() if "data_offsets" in entry)
        self._offsets = {content[start + begin : start + end]: start + begin for begin, end in spans}

    def link(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        for tensor in graph.initializer:
            if tensor.data_type not in (TensorProto.FLOAT, TensorProto.FLOAT16) or np.prod(tensor.dims) <= LARGE:
                continue
            stored = numpy_helper.to_array(tensor).astype("<f2").tobytes()
            if stored not in self._offsets:
                continue
            if tensor.data_type == TensorProto.FLOAT:
                _widen_on_use(graph, tensor)
            tensor.ClearField("raw_data")
            tensor.data_type, tensor.data_location = TensorProto.FLOAT16, TensorProto.EXTERNAL
            for key, value in (("location", WEIGHTS), ("offset", self._offsets[stored]), ("length", len(stored))):
                tensor.external_data.add(key=key, value=str(value))


def _widen_on_use(graph: onnx.GraphProto, tensor: TensorProto) -> None:
    """Cast to fp32 in the graph. A table stays small: only the rows that are looked up are cast."""
    name, nodes = tensor.name, list(graph.node)
    if all(node.op_type == "Gather" for node in nodes if name in node.input):
        rewritten = []
        for node in nodes:
            rewritten.append(node)
            if name in node.input:
                wide, node.output[0] = node.output[0], f"{node.output[0]}/fp16"
                rewritten.append(helper.make_node("Cast", node.output, [wide], to=TensorProto.FLOAT))
    else:
        tensor.name = f"{name}/fp16"
        rewritten = [helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT), *nodes]
    del graph.node[:]
    graph.node.extend(rewritten)
