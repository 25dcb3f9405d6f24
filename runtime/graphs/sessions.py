"""A model's graphs as ONNX Runtime sessions."""

import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import onnxruntime as ort

from matcher.runtime.errors import DeviceError, ModelError
from matcher.runtime.folder import WEIGHTS, ModelFolder
from matcher.runtime.graphs import nvidia, webgpu
from matcher.runtime.graphs.cache import Counts, SizedCache
from matcher.runtime.graphs.devices import PROVIDERS, Device
from matcher.runtime.graphs.nvidia import GraphLimits


class Sessions:
    """Graphs on the CPU. Any number of threads may run them at once."""

    def __init__(self, folder: ModelFolder, graphs: Iterable[str], counts: Counts) -> None:
        self._counts = counts
        self._sessions = {graph: _open_on_cpu(folder, graph, _options(folder)) for graph in graphs}
        self._weights = folder.files[WEIGHTS]  # the sessions read from it for as long as they live

    def __contains__(self, graph: str) -> bool:
        return graph in self._sessions

    def run(self, graph: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> list[Any]:
        self._counts.graph_runs += 1
        return self._sessions[graph].run(outputs, inputs)

    def output_names(self, graph: str) -> list[str]:
        return [output.name for output in self._sessions[graph].get_outputs()]


class DeviceSessions:
    """Graphs on a GPU, whose tensors can stay there. They run only inside `exclusive`.

    The CPU provider can stand in for the GPU, and then takes the same path.
    """

    def __init__(self, folder: ModelFolder, device: Device, limits: Mapping[str, GraphLimits], counts: Counts) -> None:
        self._folder, self._device, self._limits, self._counts = folder, device, limits, counts
        # One run at a time: the memory cap then holds for any number of callers.
        self._lock = webgpu.LOCK if device.kind == "webgpu" else threading.RLock()
        self._process = os.getpid()
        self._sessions: dict[str, ort.InferenceSession] = {}
        self._kept: dict[str, ort.OrtValue] = {}
        self._holders: list[Any] = [self._kept, self._sessions]
        # Freeing memory uses the device too, so the garbage collector must also wait its turn.
        self.close = weakref.finalize(self, _free, self._holders, self._lock, self._process)
        with self._lock:
            self._sessions |= {graph: self._open(graph, _options(folder)) for graph in limits}

    def exclusive(self) -> AbstractContextManager[object]:
        """Holds the device for the calling thread. Raises DeviceError in a child of the process that loaded it."""
        if os.getpid() != self._process and self._device.kind != "cpu":
            raise DeviceError("a GPU does not survive a fork; load the model in each worker, after it has started")
        return self._lock

    def keep(self, name: str, values: np.ndarray) -> None:
        """Put a tensor on the device, for `run_with_kept`."""
        with self.exclusive():
            self._kept[name] = ort.OrtValue.ortvalue_from_numpy(values, self._device.memory_kind, self._device.index)

    def free_on_close(self, cache: SizedCache) -> None:
        """For a cache that holds outputs of `run_on_device`."""
        self._holders.insert(0, cache)

    def run_with_kept(
        self, graph: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str], kept: str, updated: str = ""
    ) -> list[np.ndarray]:
        """Run with a kept tensor as one more input. The output `updated` overwrites it; `outputs` come to the host."""
        binding = self._bind(graph, inputs)
        binding.bind_ortvalue_input(kept, self._kept[kept])
        for name in outputs:
            binding.bind_output(name, "cpu")
        if updated:
            binding.bind_ortvalue_output(updated, self._kept[kept])
        return [value.numpy().copy() for value in self._run(graph, binding)[: len(outputs)]]

    def run_on_device(self, graph: str, inputs: Mapping[str, Any], outputs: Sequence[str]) -> list[ort.OrtValue]:
        """Inputs may be arrays or earlier outputs. The outputs stay on the device."""
        binding = self._bind(graph, inputs)
        for name in outputs:
            binding.bind_output(name, self._device.memory_kind, self._device.index)
        return self._run(graph, binding)

    def placement(self) -> list[tuple[str, str]]:
        """The provider and the operator of every node. Each graph is loaded once more to find them."""
        nodes = []
        for graph in self._limits:
            options = _options(self._folder)
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
            with self.exclusive():
                nodes += _placed_nodes(self._open(graph, options))
        return nodes

    def _bind(self, graph: str, inputs: Mapping[str, Any]) -> ort.IOBinding:
        if not self.close.alive:
            raise ModelError("this Matcher is closed; load the model again")
        binding = self._sessions[graph].io_binding()
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, np.ascontiguousarray(value))
            else:
                binding.bind_ortvalue_input(name, value)
        return binding

    def _run(self, graph: str, binding: ort.IOBinding) -> list[ort.OrtValue]:
        self._counts.graph_runs += 1
        # Copies to the device, and each session, have streams of their own.
        binding.synchronize_inputs()
        self._sessions[graph].run_with_iobinding(binding)
        binding.synchronize_outputs()
        return binding.get_outputs()

    def _open(self, graph: str, options: ort.SessionOptions) -> ort.InferenceSession:
        folder, device = self._folder, self._device
        if device.kind == "cpu":
            return _open_on_cpu(folder, graph, options)
        content, providers = folder.files[f"{graph}.onnx"], None
        if device.kind == "webgpu":
            webgpu.add_provider(options)
            content = webgpu.widened(content) if folder.manifest.precision == "fp32" else content
        else:
            limits = self._limits[graph]
            providers = [(PROVIDERS["cuda"], nvidia.cuda_options(device.index, limits))]
            if device.kind == "tensorrt":
                tensorrt = nvidia.tensorrt_options(device.index, limits, folder.manifest, graph)
                providers.insert(0, (PROVIDERS["tensorrt"], tensorrt))
        try:
            session = ort.InferenceSession(content, options, providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise device.failure(str(error).strip()) from error
        # A provider whose libraries do not load is dropped without an error.
        if session.get_providers()[0] != PROVIDERS[device.kind]:
            raise device.failure(
                f"ONNX Runtime could not load {PROVIDERS[device.kind]}, and has logged the library it lacks"
            )
        return session


def _options(folder: ModelFolder) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Both grow with each new batch size, in each of some twenty sessions, and never shrink.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    weights = folder.files[WEIGHTS]
    options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
    return options


def _open_on_cpu(folder: ModelFolder, graph: str, options: ort.SessionOptions) -> ort.InferenceSession:
    # Otherwise each session copies the table of embeddings, which is 190 MB for a multilingual encoder.
    options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
    try:
        return ort.InferenceSession(folder.files[f"{graph}.onnx"], options, [PROVIDERS["cpu"]], enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ModelError(
            f"ONNX Runtime {ort.__version__} cannot load {folder.path / graph}.onnx ({error}); "
            "upgrade it, or export the model again"
        ) from error


def _placed_nodes(session: ort.InferenceSession) -> list[tuple[str, str]]:
    parts = session.get_provider_graph_assignment_info()
    return [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]


def _free(holders: list[Any], lock: AbstractContextManager[object], process: int) -> None:
    if os.getpid() == process:  # in a forked child, the lock may be held by a thread that is gone
        with lock:
            for holder in holders:
                holder.clear()
