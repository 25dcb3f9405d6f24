"""Which execution provider a device means, and why one does not load."""

import ctypes
import os
import re
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import onnxruntime as ort

from matcher.runtime.errors import DeviceError
from matcher.runtime.folder import Manifest
from matcher.runtime.gpu.tiles import shape_profile

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
GPU_MEMORY_MB = 4096
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


@dataclass(frozen=True)
class Device:
    kind: str = "cpu"
    index: int = 0
    memory_mb: int = GPU_MEMORY_MB

    @classmethod
    def parse(cls, name: object, memory_mb: int = GPU_MEMORY_MB) -> "Device":
        parts = re.fullmatch(r"cpu|(cuda|tensorrt)(?::(\d+))?", name.lower()) if isinstance(name, str) else None
        if not parts:
            raise DeviceError(f"unknown device {name!r}; choose auto, cpu, cuda, cuda:N, tensorrt or tensorrt:N")
        return cls(parts[1] or "cpu", int(parts[2] or 0), memory_mb)

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}" if self.index else self.kind

    def providers(self, manifest: Manifest, graph: str) -> list[tuple[str, dict[str, Any]]]:
        if self.kind == "cpu":
            return [(PROVIDERS["cpu"], {})]
        share = self.memory_mb * 2**20 // len(manifest.gpu_inputs)  # each session has its own arena
        cuda = {
            "device_id": self.index,
            "gpu_mem_limit": share,
            "arena_extend_strategy": "kSameAsRequested",
            "cudnn_conv_algo_search": "HEURISTIC",  # the exhaustive search stalls on each new shape
            "use_tf32": 0,  # TF32 would make a score depend on the device
        }
        if self.kind == "cuda":
            return [(PROVIDERS["cuda"], cuda)]
        cache = _engine_cache() / f"{manifest.fingerprint}-{manifest.files[f'{graph}.onnx'][:16]}"
        cache.mkdir(parents=True, exist_ok=True)
        tensorrt = {
            "device_id": self.index,
            "trt_max_workspace_size": share,
            "trt_fp16_enable": manifest.precision == "fp16",
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(cache),
            "trt_timing_cache_enable": True,
            "trt_timing_cache_path": str(cache.parent),
        }
        profile = shape_profile(manifest, graph)
        for at, bound in enumerate(("min", "opt", "max")):
            shapes = (f"{name}:{'x'.join(map(str, bounds[at]))}" for name, bounds in profile.items())
            tensorrt[f"trt_profile_{bound}_shapes"] = ",".join(shapes)
        return [(PROVIDERS["tensorrt"], tensorrt), (PROVIDERS["cuda"], cuda)]

    def prepare(self) -> None:
        """Load the GPU's libraries, or say what is missing."""
        if not has_driver():
            raise self.failure(f"no NVIDIA driver was found ({_DRIVER} does not load)")
        if PROVIDERS[self.kind] not in ort.get_available_providers():
            raise self.failure(f"this build of ONNX Runtime has no {PROVIDERS[self.kind]}")
        with redirect_stdout(sys.stderr):  # it prints what it cannot find
            ort.preload_dlls()
        if self.kind == "tensorrt":
            with suppress(ImportError):  # importing it loads the wheel's libraries; a system's own need no help
                import_module("tensorrt_libs")

    def failure(self, reason: str) -> DeviceError:
        remedy = f"it needs an NVIDIA driver and the `{self.kind}` extra of reply-matcher; or choose the device cpu"
        return DeviceError(f"cannot run on {self}: {reason}; {package_conflict() or remedy}")


def has_driver() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def package_conflict() -> str | None:
    if installed_version("onnxruntime") and installed_version("onnxruntime-gpu"):
        return (
            "both onnxruntime and onnxruntime-gpu are installed, and they overwrite each other: "
            "uninstall both, then install one"
        )
    return None


def _engine_cache() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "matcher" / "tensorrt"
    return Path(os.environ.get("MATCHER_ENGINE_CACHE") or default)
