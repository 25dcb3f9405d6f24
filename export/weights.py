"""Weights are stored once, as fp16 in `model.safetensors`, and every graph points into that file."""

import json
from typing import TypeVar

import onnx
import safetensors.torch
import torch
from onnx import TensorProto, helper

from matcher.models import build_network
from matcher.models.config import NetworkConfig
from matcher.models.network import Network
from matcher.runtime.folder import WEIGHTS, ModelFolder
from matcher.runtime.graphs.facts import check_facts
from matcher.runtime.pretrained_starters import read_header

Module = TypeVar("Module", bound=torch.nn.Module)


def round_to_stored(network: Module) -> Module:
    """The network with its weights rounded to fp16, as its folder will store them."""
    return network.cpu().half().float().eval()


def serialize(network: Network) -> bytes:
    return safetensors.torch.save({name: tensor.half().contiguous() for name, tensor in network.state_dict().items()})


def load_network(folder: ModelFolder) -> Network:
    """The folder's network in PyTorch, in evaluation mode."""
    check_facts(folder)
    with torch.random.fork_rng(devices=[]):
        network = build_network(NetworkConfig(**folder.manifest.network))
    network.load_state_dict(safetensors.torch.load(folder.files[WEIGHTS]))
    return network.eval()


class StoredWeights:
    """The offset of each tensor in the file."""

    def __init__(self, content: bytes) -> None:
        header = read_header(content)
        self._start, self._entries = 8 + len(header.encode()), json.loads(header)

    def link(self, graph: onnx.GraphProto, name: str, weight: torch.Tensor) -> None:
        """Add a weight to a traced graph, as a pointer into the file."""
        begin, end = self._entries[name.removeprefix("network.")]["data_offsets"]
        tensor = graph.initializer.add(name=name, dims=weight.shape, data_type=TensorProto.FLOAT16)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", WEIGHTS), ("offset", self._start + begin), ("length", end - begin)):
            tensor.external_data.add(key=key, value=str(value))
        if weight.dtype == torch.float32:
            _cast_on_use(graph, tensor)


def _cast_on_use(graph: onnx.GraphProto, tensor: TensorProto) -> None:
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
