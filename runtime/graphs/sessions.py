"""A model's graphs as ONNX Runtime sessions on the CPU."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime as ort

from ..errors import ModelError
from ..folder import WEIGHTS, ModelFolder
from .cache import Counts
from .devices import PROVIDERS


class Sessions:
    """Graphs on the CPU. Any number of threads may run them at once."""

    def __init__(self, folder: ModelFolder, graphs: Iterable[str], counts: Counts, with_arenas: bool = False) -> None:
        self._counts = counts
        self._sessions = {graph: open_on_cpu(folder, graph, session_options(folder, with_arenas)) for graph in graphs}
        self._weights = folder.files[WEIGHTS]  # the sessions read from it for as long as they live

    def __contains__(self, graph: str) -> bool:
        return graph in self._sessions

    def run(self, graph: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> list[Any]:
        self._counts.graph_runs += 1
        return self._sessions[graph].run(outputs, inputs)

    def output_names(self, graph: str) -> list[str]:
        return [output.name for output in self._sessions[graph].get_outputs()]


def session_options(folder: ModelFolder, with_arena: bool = False) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Both grow with each new batch size, in each of some twenty sessions, and never shrink.
    options.enable_cpu_mem_arena, options.enable_mem_pattern = with_arena, False
    weights = folder.files[WEIGHTS]
    options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
    return options


def open_on_cpu(folder: ModelFolder, graph: str, options: ort.SessionOptions) -> ort.InferenceSession:
    # Otherwise each session copies the table of embeddings, which is 190 MB for a multilingual encoder.
    options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
    try:
        return ort.InferenceSession(folder.files[f"{graph}.onnx"], options, [PROVIDERS["cpu"]], enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ModelError(
            f"ONNX Runtime {ort.__version__} cannot load {folder.path / graph}.onnx ({error}); "
            "upgrade it, or export the model again"
        ) from error


def small_session(graph: bytes) -> ort.InferenceSession:
    """For a graph that is too small to be worth a transfer: on one thread of the CPU, under every device."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level, options.enable_mem_pattern = 3, False
    return ort.InferenceSession(graph, options, ["CPUExecutionProvider"])
