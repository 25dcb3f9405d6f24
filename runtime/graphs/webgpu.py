"""ONNX Runtime's WebGPU plugin, which runs on any vendor's GPU through Vulkan, Metal or Direct3D."""

import os
import sys
import threading
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import onnxruntime as ort

from ..errors import DeviceError
from . import vulkan
from .vulkan import Adapter

PROVIDER = "WebGpuExecutionProvider"
_PLUGIN = "onnxruntime_ep_webgpu"
_GRU_LENGTHS = 4  # the one input of a GRU that holds integers
ALLOW_SOFTWARE = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"

# All sessions of a process share one WebGPU context, and it crashes if two threads use it at once.
LOCK = threading.RLock()


def is_installed() -> bool:
    return all(find_spec(module) for module in (_PLUGIN, "onnx"))


def find_adapter() -> Adapter:
    """The adapter that WebGPU will run on. Raises DeviceError if the plugin, the loader or an adapter is missing."""
    if not is_installed():
        raise _failure("its plugin is not installed", "install the `webgpu` extra of reply-matcher")
    # Linux lists display chips that no driver serves, and WebGPU then takes a software adapter without a word.
    adapter = _vulkan_adapter() if sys.platform == "linux" else _listed_adapter()
    if adapter.software and os.environ.get(ALLOW_SOFTWARE) != "1":
        raise _failure(
            f"the only adapter, {adapter.name}, runs on the CPU",
            f"install your GPU's driver, or set {ALLOW_SOFTWARE}=1 to test with this adapter",
        )
    return adapter


def add_provider(options: ort.SessionOptions) -> None:
    options.add_provider_for_devices([_plugin_device()], {"powerPreference": "high-performance"})


def widened(graph: bytes) -> bytes:
    """An fp32 graph with no fp16 left for the device, since an adapter need not have that type.

    ONNX Runtime widens most stored weights as it loads them. The exception is a table that is looked up in fp16.
    """
    import onnx

    model = onnx.load_from_string(graph)
    looked_up = {node.input[0] for node in model.graph.node if node.op_type == "Gather"}
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16 and tensor.name in looked_up:
            name, tensor.name = tensor.name, f"{tensor.name}/fp16"
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    return model.SerializeToString()


def with_fp32_grus(graph: bytes) -> bytes:
    """An fp16 graph whose GRUs compute in fp32. The plugin has no fp16 GRU, and would hand them to the CPU."""
    import onnx

    model, nodes = onnx.load_from_string(graph), []
    for number, node in enumerate(model.graph.node):
        before, after = [], []
        if node.op_type == "GRU":
            for place, name in enumerate(node.input):
                if name and place != _GRU_LENGTHS:
                    node.input[place] = wide = f"{name}/fp32/{number}"
                    before.append(onnx.helper.make_node("Cast", [name], [wide], to=onnx.TensorProto.FLOAT))
            for place, name in enumerate(node.output):
                if name:
                    node.output[place] = wide = f"{name}/fp32"
                    after.append(onnx.helper.make_node("Cast", [wide], [name], to=onnx.TensorProto.FLOAT16))
        nodes += [*before, node, *after]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model.SerializeToString()


def _vulkan_adapter() -> Adapter:
    try:
        adapters = vulkan.adapters()
    except OSError:
        raise _failure(
            f"Vulkan's loader, {vulkan.LOADER}, is missing", "install the package libvulkan1 or vulkan-loader"
        ) from None
    if not adapters:
        raise _failure("Vulkan finds no adapter", "install your GPU's Vulkan driver")
    return adapters[0]


def _listed_adapter() -> Adapter:
    hardware = _plugin_device().device
    name = hardware.metadata.get("Description") or f"{hardware.vendor} {hardware.type.name}"
    return Adapter(name, hardware.type != ort.OrtHardwareDeviceType.GPU)


def _plugin_device() -> Any:
    with LOCK:
        _register_plugin()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
    if not devices:
        raise _failure(
            "ONNX Runtime sees no GPU",
            f"install its driver; in a container that hides it from /sys, set {ALLOW_SOFTWARE}=1",
        )
    return max(devices, key=lambda device: device.device.metadata.get("Discrete") == "1")


@cache
def _register_plugin() -> None:
    if any(device.ep_name == PROVIDER for device in ort.get_ep_devices()):
        return  # the application uses it too
    try:
        ort.register_execution_provider_library("matcher-webgpu", import_module(_PLUGIN).get_library_path())
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise _failure(f"its plugin does not load ({error})", "upgrade ONNX Runtime") from error


def _failure(reason: str, remedy: str) -> DeviceError:
    return DeviceError(f"cannot run on webgpu: {reason}; {remedy}, or choose the device cpu")
