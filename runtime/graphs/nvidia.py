"""The CUDA and TensorRT providers: their libraries and their options."""

import ctypes
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime as ort

from ..folder import Manifest, checksum

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CUDNN = "cudnn64_9.dll" if sys.platform == "win32" else "libcudnn.so.9"

# For each input of a graph: its minimum, optimal and maximum shape.
Profile = dict[str, list[tuple[int, ...]]]


class FixedGraph(NamedTuple):
    """What one session on a GPU runs: a graph at one shape, since cuDNN keeps its plan for the last shape only."""

    graph: str
    sizes: dict[str, int]  # of its named axes
    memory: int  # bytes; each session has an allocator of its own

    def profile(self, manifest: Manifest) -> Profile:
        return shape_profile(manifest, self.graph, [self.sizes] * 3)


def shape_profile(manifest: Manifest, graph: str, bounds: Sequence[Mapping[str, int]]) -> Profile:
    """`bounds` holds the minimum, optimal and maximum sizes of the graph's named axes."""
    return {
        name: [tuple(sizes[size] if isinstance(size, str) else size for size in shape) for sizes in bounds]
        for name, shape in manifest.gpu_inputs[graph].items()
    }


def has_driver() -> bool:
    return loads(DRIVER)


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def load_libraries(tensorrt: bool) -> None:
    """Find the libraries that the extras install. System-wide ones load without this."""
    if tensorrt:
        # TensorRT rounds fp32 to TF32 unless told not to, and its provider has no option for that.
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    with redirect_stdout(sys.stderr):  # it prints what it cannot find
        ort.preload_dlls()
    if tensorrt:
        with suppress(ImportError):
            import_module("tensorrt_libs")


def cuda_options(index: int, memory: int) -> dict[str, Any]:
    return {
        "device_id": index,
        "gpu_mem_limit": memory,
        "arena_extend_strategy": "kSameAsRequested",
        "cudnn_conv_algo_search": "HEURISTIC",  # the exhaustive search stalls on each new shape
        "use_tf32": 0,  # TF32 would make a score depend on the device
    }


def tensorrt_options(index: int, fixed: FixedGraph, manifest: Manifest) -> dict[str, Any]:
    # The provider does not notice every change that outdates an engine, so each goes into the folder's name.
    built_from = manifest.files[f"{fixed.graph}.onnx"], fixed, os.environ.get("NVIDIA_TF32_OVERRIDE")
    cache = _engine_cache() / f"{manifest.fingerprint}-{checksum(repr(built_from).encode())[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    shapes = (f"{name}:{'x'.join(map(str, bounds[0]))}" for name, bounds in fixed.profile(manifest).items())
    profile = dict.fromkeys(
        ("trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes"), ",".join(shapes)
    )
    return profile | {
        "device_id": index,
        "trt_max_workspace_size": fixed.memory,
        "trt_fp16_enable": manifest.precision == "fp16",
        # An engine's output may not be its input, so CUDA's kernel writes the table in place.
        "trt_op_types_to_exclude": "ScatterND",
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(cache),
        "trt_timing_cache_enable": True,
        "trt_timing_cache_path": str(cache.parent),
    }


def _engine_cache() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "matcher" / "tensorrt"
    return Path(os.environ.get("MATCHER_ENGINE_CACHE") or default)
