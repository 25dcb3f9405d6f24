"""The CUDA and TensorRT providers: their libraries and their options."""

import ctypes
import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime as ort

from matcher.runtime.folder import Manifest, checksum

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

# For each input of a graph: its least, usual and greatest shape.
Profile = dict[str, list[tuple[int, ...]]]


class Bounds(NamedTuple):
    """The sizes of one dynamic axis."""

    least: int
    usual: int
    greatest: int


class GraphLimits(NamedTuple):
    memory: int  # bytes; each session has an allocator of its own
    profile: Profile


def shape_profile(manifest: Manifest, graph: str, axes: Mapping[str, Bounds]) -> Profile:
    return {
        name: [tuple(axes[size][bound] if isinstance(size, str) else size for size in shape) for bound in range(3)]
        for name, shape in manifest.gpu_inputs[graph].items()
    }


def has_driver() -> bool:
    try:
        ctypes.CDLL(DRIVER)
    except OSError:
        return False
    return True


def load_libraries(tensorrt: bool) -> None:
    """Find the libraries that the extras install. A system's own need no help."""
    if tensorrt:
        # TensorRT rounds fp32 to TF32 unless told not to, and its provider has no option for that.
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    with redirect_stdout(sys.stderr):  # it prints what it cannot find
        ort.preload_dlls()
    if tensorrt:
        with suppress(ImportError):
            import_module("tensorrt_libs")


def cuda_options(index: int, limits: GraphLimits) -> dict[str, Any]:
    return {
        "device_id": index,
        "gpu_mem_limit": limits.memory,
        "arena_extend_strategy": "kSameAsRequested",
        "cudnn_conv_algo_search": "HEURISTIC",  # the exhaustive search stalls on each new shape
        "use_tf32": 0,  # TF32 would make a score depend on the device
    }


def tensorrt_options(index: int, limits: GraphLimits, manifest: Manifest, graph: str) -> dict[str, Any]:
    # The provider does not notice every change that outdates an engine, so each goes into the folder's name.
    built_from = manifest.files[f"{graph}.onnx"], limits, os.environ.get("NVIDIA_TF32_OVERRIDE")
    cache = _engine_cache() / f"{manifest.fingerprint}-{checksum(repr(built_from).encode())[:16]}"
    cache.mkdir(parents=True, exist_ok=True)
    options = {
        "device_id": index,
        "trt_max_workspace_size": limits.memory,
        "trt_fp16_enable": manifest.precision == "fp16",
        # An engine's output may not be its input, so CUDA's kernel writes the table in place.
        "trt_op_types_to_exclude": "ScatterND",
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(cache),
        "trt_timing_cache_enable": True,
        "trt_timing_cache_path": str(cache.parent),
    }
    for position, bound in enumerate(("min", "opt", "max")):
        shapes = (f"{name}:{'x'.join(map(str, bounds[position]))}" for name, bounds in limits.profile.items())
        options[f"trt_profile_{bound}_shapes"] = ",".join(shapes)
    return options


def _engine_cache() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "matcher" / "tensorrt"
    return Path(os.environ.get("MATCHER_ENGINE_CACHE") or default)
