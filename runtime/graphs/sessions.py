"""A model's graphs as ONNX Runtime sessions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime as ort

from matcher.runtime.errors import ModelError
from matcher.runtime.folder import WEIGHTS, ModelFolder
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.devices import PROVIDERS, Device


class Sessions:
    def __init__(self, folder: ModelFolder, device: Device, graphs: Iterable[str], counts: Counts) -> None:
        self.device, self._counts = device, counts
        self._sessions = {graph: open_session(folder, graph, device) for graph in graphs}

    def run(self, graph: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> list[Any]:
        self._counts.graph_runs += 1
        return self._sessions[graph].run(outputs, inputs)

    def run_on_device(self, graph: str, inputs: Mapping[str, Any], outputs: Sequence[str]) -> list[ort.OrtValue]:
        """Inputs may be arrays or earlier outputs. The outputs stay on the device."""
        self._counts.graph_runs += 1
        session = self._sessions[graph]
        binding = session.io_binding()
        for name, value in inputs.items():
            (binding.bind_cpu_input if isinstance(value, np.ndarray) else binding.bind_ortvalue_input)(name, value)
        for name in outputs:
            binding.bind_output(name, "cpu" if self.device.kind == "cpu" else "cuda", self.device.index)
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()  # the next graph runs on another stream
        return binding.get_outputs()

    def output_names(self, graph: str) -> list[str]:
        return [output.name for output in self._sessions[graph].get_outputs()]


def open_session(folder: ModelFolder, graph: str, device: Device, *, record: bool = False) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Both grow with each new batch size, in each of some twenty sessions, and never shrink.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    weights = folder.files[WEIGHTS]
    options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
    if record:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        session = ort.InferenceSession(
            folder.files[f"{graph}.onnx"], options, device.providers(folder.manifest, graph), enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors have no common base
        if device.kind != "cpu":
            raise device.failure(str(error)) from error
        raise ModelError(
            f"ONNX Runtime {ort.__version__} cannot load {folder.path / graph}.onnx ({error}); "
            "upgrade it, or export the model again"
        ) from error
    # A provider whose libraries do not load is dropped without an error.
    if session.get_providers()[0] != PROVIDERS[device.kind]:
        raise device.failure(
            f"ONNX Runtime could not load {PROVIDERS[device.kind]}, and has logged the library it lacks"
        )
    return session
