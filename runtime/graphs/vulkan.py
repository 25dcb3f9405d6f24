"""The adapters that Vulkan offers. WebGPU picks one of them on Linux, and ONNX Runtime does not say which."""

import ctypes
from typing import NamedTuple

LOADER = "libvulkan.so.1"
# VkPhysicalDeviceType, in the order in which WebGPU prefers them: discrete, integrated, virtual, other, CPU.
_PREFERENCE = (2, 1, 3, 0, 4)
_CPU = 4
_INSTANCE_CREATE_INFO = 1
_MOST_ADAPTERS = 64


class Adapter(NamedTuple):
    name: str
    software: bool  # it runs on the CPU


class _InstanceCreateInfo(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("unset", ctypes.c_void_p * 7))


class _DeviceProperties(ctypes.Structure):
    _fields_ = (
        ("versions_and_ids", ctypes.c_uint32 * 4),
        ("type", ctypes.c_int),
        ("name", ctypes.c_char * 256),
        ("limits", ctypes.c_uint64 * 256),  # more than the rest of the structure takes
    )


def adapters() -> list[Adapter]:
    """Every adapter, the preferred one first. Raises OSError if Vulkan's loader is not installed."""
    vulkan, instance = ctypes.CDLL(LOADER), ctypes.c_void_p()
    if vulkan.vkCreateInstance(ctypes.byref(_InstanceCreateInfo(_INSTANCE_CREATE_INFO)), None, ctypes.byref(instance)):
        return []  # it found no driver
    count, handles = ctypes.c_uint32(_MOST_ADAPTERS), (ctypes.c_void_p * _MOST_ADAPTERS)()
    failed = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0
    found = [_DeviceProperties() for _ in range(0 if failed else count.value)]
    for handle, properties in zip(handles, found, strict=False):
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), ctypes.byref(properties))
    vulkan.vkDestroyInstance(instance, None)
    found.sort(key=lambda properties: _PREFERENCE.index(properties.type))
    return [Adapter(properties.name.decode(errors="replace"), properties.type == _CPU) for properties in found]
