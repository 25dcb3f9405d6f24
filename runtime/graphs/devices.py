"""Which execution provider a device means, and why one does not load."""

import re
from dataclasses import dataclass
from importlib import metadata

import onnxruntime as ort

from ..errors import DeviceError
from . import nvidia, webgpu

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
    "webgpu": webgpu.PROVIDER,
}
GPU_MEMORY_MB = 4096


@dataclass(frozen=True)
class Device:
    kind: str = "cpu"
    index: int = 0
    memory_mb: int = GPU_MEMORY_MB

    @classmethod
    def parse(cls, name: object, memory_mb: int = GPU_MEMORY_MB) -> "Device":
        """The device that a name such as "cuda:1" means. Raises DeviceError for any other value."""
        parts = re.fullmatch(r"cpu|webgpu|(?:cuda|tensorrt)(?::\d+)?", name.lower()) if isinstance(name, str) else None
        if not parts:
            raise DeviceError(
                f"unknown device {name!r}; choose auto, cpu, cuda, cuda:N, tensorrt, tensorrt:N or webgpu"
            )
        kind, _, index = parts[0].partition(":")
        return cls(kind, int(index or 0), memory_mb)

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}" if self.index else self.kind

    @property
    def memory_kind(self) -> str:
        """What ONNX Runtime calls the memory that this device's tensors live in."""
        return "cuda" if self.kind == "tensorrt" else self.kind

    def prepare(self) -> None:
        """Load a GPU's libraries, or raise a DeviceError that says what is missing."""
        if self.kind == "webgpu":
            webgpu.find_adapter()
        elif self.kind != "cpu":
            if not nvidia.has_driver():
                raise self.failure(f"no NVIDIA driver was found ({nvidia.DRIVER} does not load)")
            if PROVIDERS[self.kind] not in ort.get_available_providers():
                raise self.failure(f"this build of ONNX Runtime has no {PROVIDERS[self.kind]}")
            nvidia.load_libraries(tensorrt=self.kind == "tensorrt")
            # ONNX Runtime loads it only at the first convolution or GRU.
            if not nvidia.loads(nvidia.CUDNN):
                remedy = f"install the `{self.kind}` extra of reply-matcher, or put cuDNN 9 on the library path"
                raise self.failure(f"cuDNN was not found ({nvidia.CUDNN} does not load)", remedy)

    def is_emulated(self) -> bool:
        """Whether the CPU does its work."""
        return self.kind == "cpu" or (self.kind == "webgpu" and webgpu.find_adapter().software)

    def failure(self, reason: str, remedy: str | None = None) -> DeviceError:
        """The error to raise. The remedy that it gives by default is to complete the install."""
        driver = "your GPU's newest driver" if self.kind == "webgpu" else "an NVIDIA driver of version 580 or later"
        remedy = remedy or package_conflict() or f"it needs {driver} and the `{self.kind}` extra of reply-matcher"
        return DeviceError(f"cannot run on {self}: {reason}; {remedy}; or choose the device cpu")


def automatic_choices() -> list[str]:
    """The GPUs that "auto" tries, in order. A software adapter is never one: the CPU's own plan is far quicker."""
    choices = ["cuda"] if nvidia.has_driver() else []
    try:
        return choices if webgpu.find_adapter().software else [*choices, "webgpu"]
    except DeviceError:
        return choices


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
